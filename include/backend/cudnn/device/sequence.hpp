#pragma once

#include <algorithm>

#include "capture.hpp"

namespace tenon::detail::gpu {

/// Queues tasks on a stream, as far as possible as one CUDA graph, in which each follows only those that it must.
///
/// A graph freezes addresses. Tenon's own kernels are pointed at the caller's memory whenever that has moved. A
/// library's call that works there is launched by itself, and splits the graph.
class queued_sequence final : public sequence {
 public:
  /// `fault_flag`, if there is one, is cleared before each run.
  queued_sequence(device_context& device, span<const task> tasks, void* fault_flag, bool as_graphs)
      : device_(device), fault_flag_(fault_flag) {
    std::vector<bool> replays;
    for (const task& next : tasks) replays.push_back(as_graphs && can_replay(next));
    for (size_t first = 0, end = 0; first < tasks.size(); first = end) {
      while (end < tasks.size() && replays[end] == replays[first]) ++end;
      stretches_.push_back({{&tasks[first], end - first}, first == 0 && fault_flag != nullptr});
      if (replays[first]) record(stretches_.back());
    }
  }

  void run() override {
    for (stretch& next : stretches_) next.replay ? replay(next) : queue(next);
  }

 private:
  /// A task in a graph that works in the caller's memory.
  struct borrower {
    const task* subject;
    graph_nodes kernels;
    std::vector<void*> addresses;  ///< that they have now
  };

  struct stretch {
    span<const task> tasks;
    bool clears_faults;
    cuda_graph recorded{};
    ready_graph replay{};
    std::vector<borrower> borrowers{};
  };

  /// Trying it also loads its kernels, which the first call would otherwise do. A library checks its addresses even
  /// while it is captured, so it is tried only once, when the caller's memory is sure to be there.
  [[nodiscard]] bool can_replay(const task& subject) const {
    if (subject.kernel->waits || !subject.borrows) return !subject.kernel->waits;
    if (subject.kernel->is_launched_singly) return false;
    size_t own_count = 0;
    const cuda_graph trial = captured(device_, [&](const capture& recording) {
      subject();
      own_count = recording.own_kernels.size();
    });
    size_t count = 0;
    if (trial) check(cudaGraphGetNodes(trial.get(), nullptr, &count), "cudaGraphGetNodes");
    subject.kernel->is_launched_singly = !trial || count != own_count || subject.kernel->runs_alone;
    return !subject.kernel->is_launched_singly;
  }

  void clear_faults() const {
    check(cudaMemsetAsync(fault_flag_, 0, sizeof(int), device_.stream()), "cudaMemsetAsync");
  }

  void queue(const stretch& part) const {
    if (part.clears_faults) clear_faults();
    for (const task& next : part.tasks) next();
  }

  /// If no capture holds, the tasks are queued one by one on every run.
  void record(stretch& part) const {
    part.recorded = captured(device_, [&](capture& recording) { queue_as_branches(part, recording); });
    if (part.recorded) {
      part.replay = instantiate(part.recorded);
    } else {
      device_.remark(
          "some steps run without a CUDA graph, since captures kept being invalidated, as by another thread's "
          "cudaDeviceSynchronize");
    }
  }

  void queue_as_branches(stretch& part, capture& recording) const {
    part.borrowers.clear();
    if (part.clears_faults) clear_faults();
    const graph_nodes cleared = recording.ends();
    std::vector<graph_nodes> ends;
    for (const task& next : part.tasks) {
      graph_nodes before = next.heeds_faults ? cleared : graph_nodes{};
      for (size_t distance = 1; distance < 64 && distance <= ends.size(); ++distance) {
        if ((next.after >> distance & 1U) == 0) continue;
        for (cudaGraphNode_t node : ends[ends.size() - distance]) {
          if (std::find(before.begin(), before.end(), node) == before.end()) before.push_back(node);
        }
      }
      // cuDNN calls cuBLASLt too, with algorithms of its own choice, so with that fault each task follows the last.
      if (!device_.has_fault(fault::concurrent_product)) recording.go_on_from(std::move(before));
      recording.own_kernels.clear();
      next();
      ends.push_back(recording.ends());
      if (next.borrows)
        part.borrowers.push_back({&next, recording.own_kernels, {next.data.in, next.data.in + next.address_count}});
    }
  }

  void replay(stretch& part) const {
    for (borrower& next : part.borrowers) {
      if (std::equal(next.addresses.begin(), next.addresses.end(), next.subject->data.in)) continue;
      const redirection pointing(part.replay, next.kernels);
      (*next.subject)();
      std::copy_n(next.subject->data.in, next.addresses.size(), next.addresses.begin());
    }
    check(cudaGraphLaunch(part.replay.get(), device_.where.stream), "cudaGraphLaunch");
  }

  device_context& device_;
  void* fault_flag_;
  std::vector<stretch> stretches_;
};

}  // namespace tenon::detail::gpu
