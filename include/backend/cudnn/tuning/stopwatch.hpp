#pragma once

#include <limits>

#include "../device/capture.hpp"
#include "scratch_operands.hpp"

namespace tenon::detail::gpu {

/// Times launchers on scratch memory. They are replayed as a graph if the program's steps are: launched one by one, a
/// small kernel shows only the host's time.
class stopwatch {
 public:
  explicit stopwatch(const problem& task) : device_(device_context::of(task)), operands_(task) {}

  /// The fastest of a few runs, in milliseconds; infinity if there is no memory for the workspace.
  float time(launcher& subject) {
    float best = std::numeric_limits<float>::infinity();
    buffers data{};
    try {
      data = operands_.ready_for(subject);
    } catch (const memory_error&) {
      return best;
    }
    // Those that are far behind are not worth more runs.
    for (const int runs : {1, 6}) {
      if (runs > 1 && best > 2 * record_ + idle_milliseconds) break;
      best = std::min(best, milliseconds_for(subject, data, runs) / static_cast<float>(runs));
    }
    record_ = std::min(record_, best);
    return best;
  }

 private:
  /// About what one replay of an empty graph takes.
  static constexpr float idle_milliseconds = 0.01F;

  /// The better of two rounds.
  [[nodiscard]] float milliseconds_for(launcher& subject, const buffers& data, int runs) const {
    const auto queue = [&](const auto&... /*recording*/) {
      for (int run = 0; run < runs; ++run) subject.run(data);
    };
    const cuda_graph recorded = device_.options.cuda_graph ? captured(device_, queue) : nullptr;
    const ready_graph replay = recorded ? instantiate(recorded) : nullptr;
    float elapsed[2]{};
    for (float& round : elapsed) {
      check(cudaEventRecord(start_.get(), device_.stream()), "cudaEventRecord");
      replay ? check(cudaGraphLaunch(replay.get(), device_.stream()), "cudaGraphLaunch") : queue();
      check(cudaEventRecord(stop_.get(), device_.stream()), "cudaEventRecord");
      check(cudaEventSynchronize(stop_.get()), "cudaEventSynchronize");
      check(cudaEventElapsedTime(&round, start_.get(), stop_.get()), "cudaEventElapsedTime");
    }
    return std::min(elapsed[0], elapsed[1]);
  }

  device_context& device_;
  scratch_operands operands_;
  event start_ = make_event(cudaEventDefault);
  event stop_ = make_event(cudaEventDefault);
  float record_ = std::numeric_limits<float>::infinity();
};

}  // namespace tenon::detail::gpu
