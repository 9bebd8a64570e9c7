#pragma once

#include <limits>
#include <memory>
#include <optional>

#include "../../dsl/plan/arena.hpp"
#include "capture.hpp"

namespace tenon::detail::gpu {

/// Times launchers on scratch memory of a problem's sizes. They are replayed as a graph, as in a program: launched one
/// by one, a small kernel would show only the host's time.
class stopwatch {
 public:
  explicit stopwatch(const problem& task)
      : device_(device_context::of(task)),
        start_(make_event(cudaEventDefault)),
        stop_(make_event(cudaEventDefault)),
        inputs_(task.in.size()) {
    for (const span<const geometry> layouts : {task.in, task.out}) {
      for (const geometry& layout : layouts) {
        const auto bytes = static_cast<size_t>(layout.reach() * task.elements[blocks_.size()].size);
        addresses_.push_back(fill(*blocks_.emplace_back(std::make_unique<block>(bytes, device_.where))));
      }
    }
  }

  /// The fastest of a few runs, in milliseconds; infinity if there is no memory for the workspace.
  float time(launcher& subject) {
    float best = std::numeric_limits<float>::infinity();
    const auto workspace =
        static_cast<size_t>(round_up(static_cast<int64_t>(subject.workspace_bytes), arena_alignment));
    try {
      if (!spare_ || spare_->bytes < workspace + subject.packed_bytes)
        spare_.emplace(workspace + subject.packed_bytes, device_.where);
    } catch (const memory_error&) {
      return best;
    }
    std::vector<void*> addresses = addresses_;
    if (subject.packed_input >= 0) {
      void* const packed = static_cast<std::byte*>(spare_->data) + workspace;
      subject.pack({&addresses[static_cast<size_t>(subject.packed_input)], &packed, nullptr});
      addresses[static_cast<size_t>(subject.packed_input)] = packed;
    }
    const buffers data{addresses.data(), addresses.data() + inputs_, spare_->data};
    // Those that are far behind are not worth more runs.
    for (const int runs : {1, 6}) {
      if (runs > 1 && best > 2 * record_ + idle_milliseconds) break;
      const ready_graph replay = repeating(subject, data, runs);
      for (int round = 0; round < 2; ++round)
        best = std::min(best, milliseconds_for(replay) / static_cast<float>(runs));
    }
    record_ = std::min(record_, best);
    return best;
  }

 private:
  /// About what one replay of an empty graph takes.
  static constexpr float idle_milliseconds = 0.01F;

  /// Small ordinary numbers in every floating type: zeros draw less power, and run faster than real data.
  [[nodiscard]] void* fill(const block& scratch) const {
    check(cudaMemsetAsync(scratch.data, 0x3b, scratch.bytes, device_.stream()), "cudaMemsetAsync");
    return scratch.data;
  }

  [[nodiscard]] ready_graph repeating(launcher& subject, const buffers& data, int runs) const {
    capture recording(device_);
    for (int run = 0; run < runs; ++run) subject.run(data);
    return instantiate(recording.finish());
  }

  [[nodiscard]] float milliseconds_for(const ready_graph& replay) const {
    float elapsed = 0;
    check(cudaEventRecord(start_.get(), device_.stream()), "cudaEventRecord");
    check(cudaGraphLaunch(replay.get(), device_.stream()), "cudaGraphLaunch");
    check(cudaEventRecord(stop_.get(), device_.stream()), "cudaEventRecord");
    check(cudaEventSynchronize(stop_.get()), "cudaEventSynchronize");
    check(cudaEventElapsedTime(&elapsed, start_.get(), stop_.get()), "cudaEventElapsedTime");
    return elapsed;
  }

  device_context& device_;
  event start_;
  event stop_;
  size_t inputs_;
  std::vector<std::unique_ptr<block>> blocks_;
  std::vector<void*> addresses_;
  std::optional<block> spare_;  ///< for the workspace and the packed weights
  float record_ = std::numeric_limits<float>::infinity();
};

}  // namespace tenon::detail::gpu
