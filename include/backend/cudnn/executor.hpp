#pragma once

#include "elementwise.hpp"

namespace tenon::detail {
namespace gpu {

template <class Word>
__global__ void put_word(Word* target, Word word) {
  *target = word;
}

/// Queues a program's work on one stream of one device.
class stream_executor final : public device_context {
 public:
  using device_context::device_context;

  void enter() override { scope_.emplace(where.device); }
  void leave() noexcept override { scope_.reset(); }

  launcher_ptr copier(const geometry& from, const geometry& to, int element_size, bool guarded) override {
    const geometry* layouts[] = {&to, &from};
    const int* skip = guarded ? faults().in_this_call : nullptr;
    if (element_size == 2) return copier_of<std::uint16_t>(layouts, skip);
    if (element_size == 4) return copier_of<std::uint32_t>(layouts, skip);
    return element_size == 8 ? copier_of<std::uint64_t>(layouts, skip) : copier_of<std::uint8_t>(layouts, skip);
  }

  shared<sequence> compile(span<const task> tasks, bool repeated) override {
    const shared<queued_sequence> steps = new queued_sequence(*this, tasks);
    if (repeated && options.cuda_graph && !tasks.empty()) steps->capture();
    return steps.get();
  }

  void transfer(void* target, const void* source, size_t bytes, const region& callers) override {
    if (bytes == 0) return;
    if (callers.owner && callers.owner->writer && callers.owner->writer != queued) {
      check(cudaStreamWaitEvent(where.stream, static_cast<stream_fence&>(*callers.owner->writer).event()),
            "cudaStreamWaitEvent");
    }
    if (callers.where.stream != nullptr && callers.where.stream != where.stream) {
      const device_scope scope(callers.where.device);
      check(cudaStreamSynchronize(callers.where.stream), "cudaStreamSynchronize");
    }
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, where.stream), "cudaMemcpyAsync");
  }

  [[nodiscard]] location current() const override { return {where.space, where.device, stream()}; }
  void check_launch(const char* op) const override { check(cudaGetLastError(), op); }
  void put(std::uint64_t* target, std::uint64_t word) override {
    launch(put_word<std::uint64_t>, {1, 1}, where.stream, target, word);
  }

  void submit() override { check(cudaEventRecord(fence_->event(), where.stream), "cudaEventRecord"); }

 private:
  class queued_sequence final : public sequence {
   public:
    queued_sequence(stream_executor& device, span<const task> tasks) : device_(device), tasks_(tasks) {}

    void run() override {
      if (graph_) return check(cudaGraphLaunch(graph_.get(), device_.where.stream), "cudaGraphLaunch");
      if (tasks_.empty()) return;
      if (device_.fault_flag_) {
        check(cudaMemsetAsync(device_.fault_flag_->data, 0, sizeof(int), device_.stream()), "cudaMemsetAsync");
      }
      for (const task& next : tasks_) next();
    }

    /// Records the tasks without running them. The default stream can't be captured, so a private one stands in.
    void capture() {
      cudaStream_t made = nullptr;
      check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
      const owned<cudaStream_t, &cudaStreamDestroy> stream(made);
      cudaGraph_t recorded = nullptr;
      try {
        device_.use_stream(made);
        check(cudaStreamBeginCapture(made, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
        run();
        check(cudaStreamEndCapture(made, &recorded), "cudaStreamEndCapture");
      } catch (...) {
        if (cudaStreamEndCapture(made, &recorded) == cudaSuccess) static_cast<void>(cudaGraphDestroy(recorded));
        static_cast<void>(cudaGetLastError());
        device_.use_stream(device_.where.stream);
        throw;
      }
      const owned<cudaGraph_t, &cudaGraphDestroy> graph(recorded);
      device_.use_stream(device_.where.stream);
      cudaGraphExec_t ready = nullptr;
      check(cudaGraphInstantiateWithFlags(&ready, recorded, 0), "cudaGraphInstantiateWithFlags");
      graph_.reset(ready);
    }

   private:
    stream_executor& device_;
    span<const task> tasks_;
    owned<cudaGraphExec_t, &cudaGraphExecDestroy> graph_;
  };

  template <class Bits>
  launcher_ptr copier_of(span<const geometry* const> layouts, const int* skip) {
    return new elementwise<formula::argument<0, Bits>, Bits>({}, layouts, *this, skip);
  }

  std::optional<device_scope> scope_;
};

}  // namespace gpu

template <>
struct executor_for<backend::cudnn_t> {
  static shared<executor> make(const location& where, const program_options& options) {
    return new gpu::stream_executor(where, options);
  }
};

}  // namespace tenon::detail
