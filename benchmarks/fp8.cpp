// Trains GPT-2 on the bytes of a text for 300 steps, in bfloat16 and then in fp8, and prints the losses.

#include <cstdio>
#include <fstream>
#include <iterator>

#include "autocast_gpt2.hpp"

namespace {

using namespace tenon;

constexpr std::int64_t batch = 16, length = 1024;
constexpr int steps = 300, averaged = 20;

/// The mean over the last steps.
double final_loss(const std::string& text, bool fp8) {
  auto model = fresh_gpt2<models::gpt2<12, 50304>>();
  optim::adamw optimizer{model, {.lr = 3e-4}};
  auto step = training(backend::best,
                       [&](auto bytes) {
                         const auto loss = autocast_loss<bfloat16>{}(model, slice<1, 0, length>(bytes),
                                                                     flatten<0, 1>(slice<1, 1>(bytes)));
                         optimizer.minimize(loss);
                         return loss;
                       },
                       {.fp8 = fp8});
  double total = 0;
  for (int count = 0; count < steps; ++count) {
    // Both runs see the same pieces.
    tensor<std::int32_t, shape<batch, length + 1>> bytes;
    for (std::int64_t row = 0; row < batch; ++row) {
      const auto start = static_cast<std::size_t>(count * batch + row) * 104729 % (text.size() - length);
      for (std::int64_t place = 0; place <= length; ++place)
        bytes(row, place) = static_cast<unsigned char>(text[start + static_cast<std::size_t>(place)]);
    }
    const float loss = step(bytes).item();
    if (count >= steps - averaged) total += loss;
  }
  return total / averaged;
}

}  // namespace

int main(int count, char** arguments) try {
  std::ifstream file(count == 2 ? arguments[1] : "", std::ios::binary);
  const std::string text{std::istreambuf_iterator<char>(file), {}};
  if (text.size() <= length) throw std::runtime_error("give the name of a text file of more than 1,024 bytes");
  for (const bool fp8 : {false, true}) std::printf("%s: loss %.4f\n", fp8 ? "fp8" : "bfloat16", final_loss(text, fp8));
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
