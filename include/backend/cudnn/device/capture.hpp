#pragma once

#include <chrono>
#include <vector>

#include "../versions/cuda_traits.hpp"
#include "launch.hpp"

namespace tenon::detail::gpu {

using cuda_graph = owned<cudaGraph_t, &cudaGraphDestroy>;
using ready_graph = owned<cudaGraphExec_t, &cudaGraphExecDestroy>;
using graph_nodes = std::vector<cudaGraphNode_t>;

/// While it lives, what launchers queue is recorded and not run. The default stream can't be captured, so a private one
/// stands in.
class capture final : public launch_diverter {
 public:
  explicit capture(device_context& device) : device_(device) {
    cudaStream_t made = nullptr;
    check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    stream_.reset(made);
    check(cudaStreamBeginCapture(made, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
    device_.use_stream(made);
  }
  ~capture() override {
    cudaGraph_t unfinished = nullptr;
    if (!ending_ && cudaStreamEndCapture(stream_.get(), &unfinished) == cudaSuccess) cuda_graph{unfinished}.reset();
    static_cast<void>(cudaGetLastError());  // cuDNN would take it for its next launch's
    device_.use_stream(device_.where.stream);
  }

  /// The nodes that the next one would follow.
  [[nodiscard]] graph_nodes ends() const {
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* nodes = nullptr;
    const cudaGraphEdgeData* edges = nullptr;
    size_t count = 0;
    check(cuda_header_traits::capture_info(stream_.get(), &status, nullptr, nullptr, &nodes, &edges, &count),
          "cudaStreamGetCaptureInfo");
    if (status != cudaStreamCaptureStatusActive) check(cudaErrorStreamCaptureInvalidated, "cudaStreamGetCaptureInfo");
    return {nodes, nodes + count};
  }

  /// Whether CUDA has given the capture up, as it does when any thread waits for the whole device.
  [[nodiscard]] bool is_invalidated() const {
    if (ending_) return *ending_ != cudaSuccess;
    cudaStreamCaptureStatus status{};
    return cudaStreamIsCapturing(stream_.get(), &status) != cudaSuccess || status != cudaStreamCaptureStatusActive;
  }

  void go_on_from(graph_nodes nodes) const {
    check(cuda_header_traits::update_capture_dependencies(stream_.get(), nodes.data(), nullptr, nodes.size(),
                                                          cudaStreamSetCaptureDependencies),
          "cudaStreamUpdateCaptureDependencies");
  }

  cuda_graph finish() {
    cudaGraph_t recorded = nullptr;
    ending_ = cudaStreamEndCapture(stream_.get(), &recorded);
    check(*ending_, "cudaStreamEndCapture");
    return cuda_graph(recorded);
  }

  /// A kernel may start while those before it still run, if it was compiled with the wait in `await_inputs`.
  void divert(const cudaKernelNodeParams& kernel) override {
    const graph_nodes before = ends();
    bool overlaps = architecture_of(kernel.func) >= first_with_waiting && !before.empty();
    for (cudaGraphNode_t node : before) {
      cudaGraphNodeType type{};
      check(cudaGraphNodeGetType(node, &type), "cudaGraphNodeGetType");
      overlaps &= type == cudaGraphNodeTypeKernel;
    }
    start(kernel, stream_.get(), overlaps);
    own_kernels.push_back(ends().at(0));
  }

  /// The nodes that came from `launch`, in order.
  graph_nodes own_kernels;

 private:
  device_context& device_;
  owned<cudaStream_t, &cudaStreamDestroy> stream_;
  std::optional<cudaError_t> ending_;
};

/// A thread that keeps waiting for the whole device has each of those waits fail that meets a capture, and now and then
/// the driver crashes in one. So after two invalidations in a short time, no program captures for a while.
class capture_pause {
 public:
  [[nodiscard]] static bool is_on() { return clock::now() < end_.load(); }

  static void note_invalidation() {
    const clock::time_point now = clock::now();
    if (now < last_.exchange(now) + short_time) end_ = now + length;
  }

  static void reset() { last_ = end_ = clock::time_point::min(); }

 private:
  using clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds short_time{10};
  static constexpr std::chrono::seconds length{60};
  static inline std::atomic<clock::time_point> last_ = clock::time_point::min();
  static inline std::atomic<clock::time_point> end_ = clock::time_point::min();
};

/// The graph of what `queue(capture&)` launches, which it may call twice. Null if no capture holds.
template <class Queue>
cuda_graph captured(device_context& device, const Queue& queue) {
  for (const bool is_last : {false, true}) {
    if (capture_pause::is_on()) break;
    capture recording(device);
    try {
      queue(recording);
      return recording.finish();
    } catch (const device_error&) {
      // A launch may fail before the capture's status shows why, so only a second failure is put down to the launch.
      if (is_last && !recording.is_invalidated()) throw;
      if (recording.is_invalidated()) capture_pause::note_invalidation();
    }
  }
  return nullptr;
}

inline ready_graph instantiate(const cuda_graph& recorded) {
  cudaGraphExec_t ready = nullptr;
  check(cudaGraphInstantiateWithFlags(&ready, recorded.get(), 0), "cudaGraphInstantiateWithFlags");
  return ready_graph(ready);
}

/// While it lives, launches don't run, but give their arguments to these nodes of a graph, in turn.
class redirection final : public launch_diverter {
 public:
  redirection(const ready_graph& graph, const graph_nodes& nodes) : graph_(graph), nodes_(nodes) {}

  void divert(const cudaKernelNodeParams& kernel) override {
    check(cudaGraphExecKernelNodeSetParams(graph_.get(), nodes_.at(done_++), &kernel),
          "cudaGraphExecKernelNodeSetParams");
  }

 private:
  const ready_graph& graph_;
  const graph_nodes& nodes_;
  size_t done_ = 0;
};

}  // namespace tenon::detail::gpu
