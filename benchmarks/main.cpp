// Times the workloads named on the command line, or all, and prints `NAME tenon MILLISECONDS ms` for each.
// With --describe it also prints their steps, and with --autotune it times cuDNN's engines. With --legacy the GPU takes
// cuDNN's legacy calls, and --rnn=NAME pins a recurrent algorithm. --unchecked leaves out the large networks' checks,
// whose memory would count towards the peak. --once takes a single step, and prints the GPU memory that Tenon holds.
// Google Benchmark's own flags work too.

#include <cstdio>
#include <map>

#include "timing.hpp"

namespace {

std::map<std::string, timing::workload (*)()>& registry() {
  static std::map<std::string, timing::workload (*)()> all;
  return all;
}

class median_reporter final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.aggregate_name == "median") {
        std::printf("%s tenon %.6f ms\n", run.run_name.function_name.c_str(), run.GetAdjustedRealTime());
      }
    }
  }
};

std::size_t gpu_bytes() {
#ifdef TENON_CUDNN
  return tenon::detail::gpu::device_memory::held;
#else
  return 0;
#endif
}

void enlist(const std::string& name, const timing::workload& subject) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps it
  benchmark::RegisterBenchmark(name.c_str(),
                               [subject](benchmark::State& state) {
                                 for (benchmark::IterationCount left = state.max_iterations; state.KeepRunning();) {
                                   subject.step();
                                   if (--left == 0) subject.wait();
                                 }
                               })
      ->UseRealTime()
      ->Unit(benchmark::kMillisecond)
      ->MinTime(0.2)
      ->Repetitions(7);
}

}  // namespace

bool timing::add(const char* name, workload (*make)()) { return registry().emplace(name, make).second; }

int main(int count, char** arguments) try {
  benchmark::Initialize(&count, arguments);
  std::vector<std::string> names(arguments + 1, arguments + count);
  const bool describes = std::erase(names, "--describe") > 0;
  const bool once = std::erase(names, "--once") > 0;
  timing::options.autotune = std::erase(names, "--autotune") > 0;
  timing::checks = std::erase(names, "--unchecked") == 0;
  if (std::erase(names, "--legacy") > 0) timing::options.conv.path = tenon::cudnn::conv_path::legacy;
  for (int number = 0; number < static_cast<int>(tenon::cudnn::rnn_algorithm::automatic); ++number) {
    const auto algorithm = static_cast<tenon::cudnn::rnn_algorithm>(number);
    if (std::erase(names, std::string("--rnn=") + name_of(algorithm)) > 0) timing::options.rnn = algorithm;
  }
  std::string known;
  for (const auto& entry : registry()) known += " " + entry.first;
  for (const std::string& name : names) {
    if (!registry().contains(name)) {
      throw std::runtime_error(std::string("no workload ").append(name).append("; there are:").append(known));
    }
  }
  for (const auto& [name, make] : registry()) {
    if (!names.empty() && std::find(names.begin(), names.end(), name) == names.end()) continue;
    const timing::workload subject = make();
    if (describes) std::printf("%s", subject.describe().c_str());
    if (once) {
      subject.step();
      subject.wait();
      std::printf("%s tenon %zu MiB\n", name.c_str(), gpu_bytes() >> 20);
      continue;
    }
    enlist(name, subject);
    median_reporter reporter;
    benchmark::RunSpecifiedBenchmarks(&reporter);
    benchmark::ClearRegisteredBenchmarks();
  }
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
