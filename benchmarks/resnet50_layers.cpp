// GFLOP/s of each kind of layer in ResNet-50 on one image, beside what the same cores reach on multiply-adds alone.
// The operations are counted as the direct method does them, so Winograd's may pass the peak.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <regex>
#include <sstream>
#include <thread>
#include <vector>

#include "../examples/models/resnet.hpp"

namespace {

using namespace tenon;
using vector_of_floats = detail::cpu::lanes<float>;

constexpr int chains = 12;
constexpr int links = 1 << 19;

template <int... Chain>
void multiply_and_add(std::integer_sequence<int, Chain...> /*chains*/) {
  volatile float unknown = 0.5F;
  const vector_of_floats half(float{unknown});
  vector_of_floats sums[] = {vector_of_floats(Chain)...};
  for (int link = 0; link < links; ++link) ((sums[Chain] = sums[Chain].times_plus(half, half)), ...);
  unknown = (sums[Chain] + ...).sum();
}

double peak_gflops(int cores) {
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> threads(static_cast<std::size_t>(cores));
    for (std::jthread& thread : threads) {
      thread = std::jthread([] {
        for (int round = 0; round < 16; ++round) multiply_and_add(std::make_integer_sequence<int, chains>{});
      });
    }
  }
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return 2.0 * cores * 16 * chains * links * vector_of_floats::width / time.count();
}

struct layer {
  std::string shapes;
  std::string method;
  double operations;
  std::vector<double> microseconds{};
};

/// Adds the convolutions of a measured plan to the layers with their shapes, but not the stem, whose step also pools.
void collect(const std::string& plan, std::vector<layer>& layers) {
  const std::regex step(R"(  conv [^[]*\[1, \d+, (\d+), \d+\] \[(\d+), (\d+), (\d+), \d+\].* -> \[1, \d+, (\d+), \d+\])"
                        R"(; [^;]*; ([^,]*),.* ([\d.]+) us)");
  std::istringstream lines(plan);
  std::smatch parts;
  for (std::string line; std::getline(lines, line);) {
    if (!std::regex_match(line, parts, step) || line.find("rows at a time") != std::string::npos) continue;
    const auto number = [&](std::size_t place) { return std::stod(parts[place]); };
    const std::string shapes = parts.format("$4 x $4, $3 to $2 channels, $1 to $5 pixels");
    auto same = std::ranges::find(layers, shapes, &layer::shapes);
    if (same == layers.end()) {
      same = layers.insert(same, {shapes, parts[6], 2 * number(2) * number(3) * std::pow(number(4) * number(5), 2)});
    }
    same->microseconds.push_back(number(7));
  }
}

}  // namespace

int main() try {
  constexpr std::size_t rounds = 15;
  const models::resnet50 model;
  const auto image = randn<float, shape<1, 3, 224, 224>>();
  auto run = inference(backend::eigen, [&](auto x) { return model(x); });
  std::vector<layer> layers;
  std::vector<double> peaks;
  for (std::size_t round = 0; round < rounds; ++round) {
    peaks.push_back(peak_gflops(detail::cpu::core_count()));
    collect(run.measure(image), layers);
  }
  const auto median = [](std::vector<double> all) { return std::ranges::sort(all), all[all.size() / 2]; };
  const double peak = median(peaks);
  std::printf("peak of %d cores: %.0f GFLOP/s\n", detail::cpu::core_count(), peak);
  for (const layer& each : layers) {
    const double gflops = each.operations / median(each.microseconds) / 1e3;
    std::printf("%zu of %-48s %-15s %6.0f us %5.0f GFLOP/s %4.0f%%\n", each.microseconds.size() / rounds,
                each.shapes.c_str(), each.method.c_str(), median(each.microseconds), gflops, 100 * gflops / peak);
  }
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
