// MobileNetV2 on one image, with no library but Tenon, for scripts/bench-wasm. The first run leaves random weights, an
// image and its logits in the current folder, and later ones check theirs against those.

#include <chrono>
#include <dsl/io.hpp>

#include "../examples/models/mobilenet.hpp"

int main() try {
  using namespace tenon;
  using image = shape<1, 3, 224, 224>;
  models::mobilenet_v2<> model;
  auto run = inference(backend::eigen, [&](auto x) { return model(x); });
  if (!std::filesystem::exists("weights.safetensors")) {
    // With the default weights the image would have faded before the last layer.
    for (const auto& each : parameters(model)) each.rank() == 4 ? nn::init::kaiming_normal(each) : void();
    save_npy(randn<float, image>(), "image.npy");
    save_npy(run(load_npy<float, image>("image.npy")), "logits.npy");
    save(model, "weights.safetensors");
  }
  load(model, "weights.safetensors");
  const auto x = load_npy<float, image>("image.npy");
  const auto expected = load_npy<float, shape<1, 1000>>("logits.npy");
  tensor logits = run(x);
  float scale = 0;
  for (const float each : expected.span()) scale = std::max(scale, std::abs(each));
  for (int place = 0; place < 1000; ++place) {
    if (!(std::abs(logits(0, place) - expected(0, place)) <= 1e-3 * scale))
      throw std::runtime_error("the logits are wrong");
  }
  std::array<double, 41> times{};
  for (double& each : times) {
    const auto start = std::chrono::steady_clock::now();
    run.into(logits, x);
    each = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(times.begin(), times.end());
  std::printf("%.2f ms\n", times[times.size() / 2]);
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
