#pragma once

#include <vector>

#include "device_context.hpp"

namespace tenon::detail::gpu {

/// Queues tasks on a stream. A CUDA graph freezes addresses, so the tasks that work in the caller's memory are launched
/// one by one, and each stretch between them is a graph.
class queued_sequence final : public sequence {
 public:
  /// `fault_flag`, if there is one, is cleared before each run.
  queued_sequence(device_context& device, span<const task> tasks, void* fault_flag, bool as_graphs)
      : device_(device), fault_flag_(fault_flag) {
    for (size_t first = 0, end = 0; first < tasks.size(); first = end) {
      while (end < tasks.size() && manner_of(tasks[end]) == manner_of(tasks[first])) ++end;
      stretch& added = stretches_.emplace_back(stretch{{&tasks[first], end - first}, nullptr});
      if (!as_graphs || tasks[first].kernel->waits) continue;
      const graph recorded = capture(added);  // this also loads the kernels, which the first call would otherwise do
      if (tasks[first].borrows) continue;
      cudaGraphExec_t ready = nullptr;
      check(cudaGraphInstantiateWithFlags(&ready, recorded.get(), 0), "cudaGraphInstantiateWithFlags");
      added.replay.reset(ready);
    }
  }

  void run() override {
    for (const stretch& next : stretches_) {
      next.replay ? check(cudaGraphLaunch(next.replay.get(), device_.where.stream), "cudaGraphLaunch") : queue(next);
    }
  }

 private:
  using graph = owned<cudaGraph_t, &cudaGraphDestroy>;

  struct stretch {
    span<const task> tasks;
    owned<cudaGraphExec_t, &cudaGraphExecDestroy> replay;
  };

  static int manner_of(const task& own) { return own.kernel->waits ? 2 : own.borrows ? 1 : 0; }

  void queue(const stretch& part) const {
    if (fault_flag_ != nullptr && &part == stretches_.data()) {
      check(cudaMemsetAsync(fault_flag_, 0, sizeof(int), device_.stream()), "cudaMemsetAsync");
    }
    for (const task& next : part.tasks) next();
  }

  /// Records the tasks without running them. The default stream can't be captured, so a private one stands in.
  [[nodiscard]] graph capture(const stretch& part) const {
    cudaStream_t made = nullptr;
    check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    const owned<cudaStream_t, &cudaStreamDestroy> stream(made);
    cudaGraph_t recorded = nullptr;
    try {
      device_.use_stream(made);
      check(cudaStreamBeginCapture(made, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
      queue(part);
      check(cudaStreamEndCapture(made, &recorded), "cudaStreamEndCapture");
    } catch (...) {
      if (cudaStreamEndCapture(made, &recorded) == cudaSuccess) static_cast<void>(cudaGraphDestroy(recorded));
      static_cast<void>(cudaGetLastError());
      device_.use_stream(device_.where.stream);
      throw;
    }
    graph result(recorded);
    device_.use_stream(device_.where.stream);
    return result;
  }

  device_context& device_;
  void* fault_flag_;
  std::vector<stretch> stretches_;
};

}  // namespace tenon::detail::gpu
