// Trains an LSTM to predict the next byte of a text, and then prints a sample of what it writes.
//
//     char_lstm TEXT_FILE [STEPS]

#include <charconv>
#include <filesystem>
#include <fstream>
#include <tenon.hpp>

using namespace tenon;

namespace {

constexpr std::int64_t units = 128;
constexpr std::int64_t batch = 32;
constexpr std::int64_t length = 64;
constexpr std::uintmax_t largest_text = 1'000'000'000;

/// Bytes rather than letters, so that any encoding will do.
struct language_model {
  TENON_MODULE(language_model, (nn::embedding<256, 32>, embed),
               (nn::lstm<32, units, layers<2>, nn::dropout<0.1>>, lstm), (nn::linear<units, 256>, head));

  /// The logits of the byte after each, and the last h and c.
  auto operator()(auto bytes, const auto&... states) const {
    auto [y, h, c] = lstm(embed(bytes), states...);
    return std::tuple(flatten<0, 1>(head(y)), h, c);
  }
};

std::vector<std::uint8_t> read_text(const std::filesystem::path& path) {
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure) throw std::runtime_error("can't read " + path.string() + ": " + failure.message());
  if (size <= length || size > largest_text) {
    throw std::runtime_error(path.string() + " must have from 65 bytes to 1 GB");
  }
  std::vector<std::uint8_t> text(size);
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(text.data()), std::ssize(text))) {
    throw std::runtime_error("can't read " + path.string());
  }
  return text;
}

void train(language_model& model, const std::vector<std::uint8_t>& text, int steps) {
  optim::adam adam{model, {.lr = 1e-2}};
  adam.clip_grad_norm(1);
  optim::cosine_lr schedule{adam, {.steps = steps}};
  auto step = training(backend::best, [&](auto passages) {
    auto logits = std::get<0>(model(slice<1, 0, length>(passages)));
    auto loss = cross_entropy(logits, flatten<0>(slice<1, 1>(passages)));
    adam.minimize(loss);
    schedule.step();
    return loss;
  });
  tensor<std::uint8_t, shape<batch, length + 1>> passages;
  for (int done = 1; done <= steps; ++done) {
    const auto starts = randint<std::int64_t, shape<batch>>(0, std::ssize(text) - length);
    for (int row = 0; row < batch; ++row) std::copy_n(text.begin() + starts(row), length + 1, &passages(row, 0));
    const float loss = step(passages).item();
    if (done % 100 == 0 || done == steps) {
      std::printf("step %d/%d: %.3f bits a byte\n", done, steps, loss / std::log(2));
    }
    static_cast<void>(std::fflush(stdout));
  }
}

/// It goes on from the text's first bytes, one at a time, with its memory in two states.
void sample(const language_model& model, const std::vector<std::uint8_t>& text) {
  constexpr std::size_t given = 16;
  constexpr double temperature = 0.7;
  state<float, shape<2, 1, units>> h;
  state<float, shape<2, 1, units>> c;
  auto next = inference(backend::best, [&](auto byte, auto chance) {
    auto [logits, next_h, next_c] = model(byte, h, c);
    assign(h, next_h);
    assign(c, next_c);
    return cast<std::uint8_t>(
        argmax<1>(logits / temperature - log(-log(chance))));  // Gumbel's way to draw from a softmax
  });
  std::uint8_t byte = 0;
  for (std::size_t place = 0; place < 400; ++place) {
    if (place < given) byte = text[place];
    std::putchar(byte < ' ' && byte != '\n' && byte != '\t' ? ' ' : byte);  // none may steer the terminal
    byte = next(view<shape<1, 1>>(&byte), rand<float, shape<1, 256>>()).item();
  }
  std::putchar('\n');
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2 && count != 3) throw std::runtime_error("usage: char_lstm TEXT_FILE [STEPS]");
  const std::string_view wanted = count == 3 ? arguments[2] : "1000";
  int steps = 0;
  if (std::from_chars(wanted.begin(), wanted.end(), steps).ptr != wanted.end() || steps < 1) {
    throw std::runtime_error("STEPS must be a whole number of at least 1, not " + std::string(wanted));
  }
  const std::vector<std::uint8_t> text = read_text(arguments[1]);
  manual_seed(0);
  language_model model;
  train(model, text, steps);
  sample(model, text);
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
