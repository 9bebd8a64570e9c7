// Prints how the time and memory of planning grow with the graph, and the memory held over 100,000 training steps
// whose batch sizes keep changing.

#include <malloc.h>

#include <chrono>
#include <cstdio>
#include <memory>
#include <tenon.hpp>

namespace {

using namespace tenon;

double held_megabytes() {
  const auto heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / 1e6;
}

double gpu_megabytes() {
#ifdef TENON_CUDNN
  return static_cast<double>(detail::gpu::device_memory::held) / 1e6;
#else
  return 0;
#endif
}

struct block {
  TENON_MODULE(block, (nn::conv1d<8, 8, 3, padding<1>>, conv), (nn::batch_norm<8>, norm));
  auto operator()(auto x) const { return tanh(x + norm(conv(x))); }
};

template <std::size_t Depth>
struct trainer {
  [[nodiscard]] auto program() {
    return training(backend::best, [this](auto x) {
      value h = x;
      for (const block& each : blocks) h = each(h);
      const auto loss = mse_loss(h, x);
      sgd.minimize(loss);
      return loss;
    });
  }

  std::array<block, Depth> blocks;
  optim::sgd sgd{blocks, {.lr = 1e-2, .momentum = 0.9}};
};

auto batch_of(int count) { return randn<float, shape<dynamic, 8, 4>>(extents{count}); }

template <std::size_t Depth>
void plan() {
  const auto subject = std::make_unique<trainer<Depth>>();
  const auto x = batch_of(2);
  double best = 1e9;
  for (int round = 1; round <= 5; ++round) {
    const double before = held_megabytes();
    const auto start = std::chrono::steady_clock::now();
    auto step = subject->program();
    step.prepare(x);
    best = std::min(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    if (round < 5) continue;
    const double megabytes = held_megabytes() - before;
    if (!std::isfinite(step(x).item())) throw std::runtime_error("the loss is not finite");
    std::printf("%td steps planned in %.1f ms and %.2f MB\n", std::ranges::count(step.describe(), '\n') - 1, best,
                megabytes);
  }
}

/// It has more sizes than a program keeps plans. Two alternate, and one of them is replaced every 50 steps.
void endure() {
  trainer<2> subject;
  auto step = subject.program();
  const float first = step(batch_of(40)).item();
  for (int done = 1; done <= 100'000; ++done) {
    const float loss = step(batch_of(1 + (done / 50 + done % 2) * 7 % 40)).item();
    if (done != 1000 && done % 20'000 != 0) continue;
    if (!(loss < first)) throw std::runtime_error("the loss has not fallen");
    std::printf("after %d calls: %.3f MB on the host, %.3f MB on the GPU\n", done, held_megabytes(), gpu_megabytes());
  }
}

}  // namespace

int main() try {
  manual_seed(0);
  endure();
  plan<10>();
  plan<100>();
  plan<1000>();
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
