// The memory of a program that has served sixteen sequence lengths, beside that of the longest alone.

#include <cstdio>
#include <fstream>
#include <tenon.hpp>

namespace {

using namespace tenon;

constexpr std::int64_t width = 768;

struct encoder {
  TENON_MODULE(encoder, (std::array<nn::transformer_encoder_layer<width, 12, 4 * width>, 6>, layers));

  auto operator()(auto x) const {
    for (const auto& layer : layers) x = layer(x);
    return mean<1>(x);
  }
};

/// What is resident, or on the GPU all that the device has in use.
double megabytes() {
#ifdef TENON_CUDNN
  std::size_t free = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&free, &total);
  return static_cast<double>(total - free) / 1e6;
#else
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
#endif
}

}  // namespace

/// With any argument it serves only the longest.
int main(int count, char** /*arguments*/) try {
  constexpr bool on_gpu = std::is_same_v<backend::best_t, backend::cudnn_t>;
  using T = std::conditional_t<on_gpu, bfloat16, float>;
  const encoder model;
  const auto all = to(backend::best, randn<T, shape<width * 512 * (on_gpu ? 64 : 4)>>());
  auto serve = inference(backend::best, [&](auto x) { return model(x); });
  const double before = megabytes();
  for (std::int64_t length = count > 1 ? 512 : 32; length <= 512; length += 32) {
    serve(view<shape<dynamic, dynamic, width>>(backend::best, all.data(), extents{on_gpu ? 64 : 4, length}));
  }
  std::printf("%s: grew by %.0f MB\n", count > 1 ? "the longest alone" : "sixteen lengths", megabytes() - before);
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
