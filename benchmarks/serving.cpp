// What it costs to load and serve ResNet-50: serving FOLDER, where it may write a file of 100 MB.

#include <sys/resource.h>
#include <chrono>
#include <dsl/io.hpp>
#include <tenon.hpp>

#include "../examples/models/resnet.hpp"

namespace {

using namespace tenon;

double milliseconds_for(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// The most host memory that the process has had so far.
double peak_megabytes() {
  rusage used{};
  getrusage(RUSAGE_SELF, &used);
  return static_cast<double>(used.ru_maxrss) * 1024 / 1e6;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("usage: serving FOLDER");
  const std::filesystem::path path = std::filesystem::path(arguments[1]) / "resnet50-benchmark.safetensors";
  models::resnet50 model;
  save(model, path);
  std::printf("model: peak %.0f MB\n", peak_megabytes());
  const double loading = milliseconds_for([&] { load(model, path); });
  std::printf("load: %.0f ms, peak %.0f MB\n", loading, peak_megabytes());
  save<float16>(model, path);
  std::printf("load from float16: %.0f ms\n", milliseconds_for([&] { load(model, path); }));
  std::filesystem::remove(path);

  auto predict = inference(backend::best, [&](auto images) { return model(images); }, {.max_plans = 4});
  const auto images = to(backend::best, randn<float, shape<8, 3, 224, 224>>());
  const auto first = [&](int batch) {
    return view<shape<dynamic, 3, 224, 224>>(backend::best, images.data(), extents{batch});
  };
  std::vector<float> logits(1000);
  std::printf("prepare: %.0f ms\n", milliseconds_for([&] { predict.prepare(first(1)); }));
  for (const char* call : {"first", "second", "third"}) {
    std::printf("%s call: %.2f ms\n", call, milliseconds_for([&] { predict.into(logits, first(1)); }));
  }
  for (int round = 1; round <= 4; ++round) {
    for (int batch = 1; batch <= 8; ++batch) predict(first(batch));
    std::printf("batches of 1 to 8, round %d: peak %.0f MB\n", round, peak_megabytes());
  }
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
