#pragma once

#include "device/chores.hpp"
#include "device/compiled_kernels.hpp"
#include "device/sequence.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/transpose.hpp"
#include "passes/passes.hpp"

namespace tenon::detail {
namespace gpu {

template <class Word>
__global__ void put_word(Word* target, Word word) {
  await_inputs();
  *target = word;
}

template <class Flag>
__global__ void find_nonfinite(const void* data, int64_t count, element_kind element, Flag* found) {
  await_inputs();
  bool any = false;
  for (int64_t place = grid_position(); place < count; place += grid_size()) any |= is_nonfinite(data, place, element);
  if (__syncthreads_or(any) != 0 && threadIdx.x == 0) *found = 1;
}

template <class Cycles>
__global__ void keep_busy(Cycles cycles) {
  await_inputs();
  for (const Cycles start = clock64(); clock64() - start < cycles;) {
  }
}

/// Queues a program's work on one stream of one device.
class stream_executor final : public device_context {
 public:
  stream_executor(const location& place, const program_options& settings) : device_context(place, settings) {
    passes = gpu::passes;
    runs_branches = true;
    const device_scope scope(place.device);
    check_compiled_kernels(*this);
  }

  void enter() override { scope_.emplace(where.device); }
  void leave() noexcept override { scope_.reset(); }

  launcher_ptr copier(const geometry& from, const geometry& to, int element_size, bool guarded) override {
    const geometry* layouts[] = {&to, &from};
    const int* skip = guarded ? faults().in_this_call : nullptr;
    launcher_ptr made = element_size == 2   ? copier_of<std::uint16_t>(layouts, skip)
                        : element_size == 4 ? copier_of<std::uint32_t>(layouts, skip)
                        : element_size == 8 ? copier_of<std::uint64_t>(layouts, skip)
                                            : copier_of<std::uint8_t>(layouts, skip);
    if (from.is_row_major() && to.is_row_major() && from.extents == to.extents)
      made->chore = chore::of(guarded ? chore::guarded_copy : chore::copy, to.size() * element_size);
    return made;
  }

  launcher_ptr joint_copier(span<const box_move> moves, int element_size) override {
    for (const box_move& next : moves) {
      const geometry* layouts[] = {&next.to.layout, &next.from.layout};
      if (!are_small(layouts) || transposer<char>::suits({layouts, element_size})) return nullptr;
    }
    return new box_copier(moves, element_size, *this, nullptr);
  }

  launcher_ptr restorer(const geometry& flat, int element_size) override {
    return new gpu::restorer(*this, flat.size() * element_size);
  }

  launcher_ptr joined(span<const chore> chores) override { return new joined_chores(chores, *this); }

  shared<sequence> compile(span<const task> tasks, bool repeated) override {
    return new queued_sequence(*this, tasks, fault_flag_ ? fault_flag_->data : nullptr, repeated && options.cuda_graph);
  }

  void follow(const region& callers) override {
    if (callers.owner && callers.owner->writer && callers.owner->writer != queued) {
      check(cudaStreamWaitEvent(where.stream, static_cast<stream_fence&>(*callers.owner->writer).event()),
            "cudaStreamWaitEvent");
    }
    if (callers.where.stream != nullptr && callers.where.stream != where.stream) {
      const device_scope scope(callers.where.device);
      check(cudaStreamSynchronize(callers.where.stream), "cudaStreamSynchronize");
    }
  }

  void transfer(void* target, const void* source, size_t bytes, const location& /*callers*/) override {
    if (bytes > 0) check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, where.stream), "cudaMemcpyAsync");
  }

  bool finds_nonfinite(const void* data, size_t bytes, element_kind element) override {
    if (!nonfinite_) nonfinite_ = mapped_to_devices<int>();
    *nonfinite_ = 0;
    const int64_t count = static_cast<int64_t>(bytes) / element.size;
    launch(find_nonfinite<int>, {blocks_for(count, 16 * block_threads)}, where.stream, data, count, element,
           nonfinite_.get());
    submit();
    fence_->wait();  // a bad label, if there was one, is the cause
    return *nonfinite_ != 0;
  }

  double seconds_for(const task& timed) override {
    const event start = make_event(cudaEventDefault);
    const event end = make_event(cudaEventDefault);
    launch(keep_busy<int64_t>, {1, 1}, where.stream, head_start_cycles);
    check(cudaEventRecord(start.get(), where.stream), "cudaEventRecord");
    timed();
    check(cudaEventRecord(end.get(), where.stream), "cudaEventRecord");
    check(cudaEventSynchronize(end.get()), "cudaEventSynchronize");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "cudaEventElapsedTime");
    return milliseconds / 1e3;
  }

  [[nodiscard]] location current() const override { return {where.space, where.device, stream()}; }
  void check_launch(const char* op) const override { check(cudaGetLastError(), op); }
  void clear(void* target, size_t bytes) override {
    check(cudaMemsetAsync(target, 0, bytes, where.stream), "cudaMemsetAsync");
  }
  void put(std::uint64_t* target, std::uint64_t word) override {
    launch(put_word<std::uint64_t>, {1, 1}, where.stream, target, word);
  }

  void submit() override { check(cudaEventRecord(fence_->event(), where.stream), "cudaEventRecord"); }

 private:
  /// The GPU idles this long before a timed task, so that the host's time to launch it is not counted.
  static constexpr int64_t head_start_cycles = 200'000;

  static bool are_small(span<const geometry* const> layouts) {
    return strided_move<2>::fits(*layouts[0]) && strided_move<2>::fits(*layouts[1]);
  }

  template <class Bits>
  launcher_ptr copier_of(span<const geometry* const> layouts, const int* skip) {
    if (are_small(layouts) && layouts[0]->size() > 0) {
      const strided_move<2> move(layouts, sizeof(Bits));
      if (transposer<Bits>::suits(move)) return new transposer<Bits>(move, *this, skip);
      const box_move whole{0, {*layouts[1]}, {*layouts[0]}};
      return new box_copier({&whole, 1}, sizeof(Bits), *this, skip);
    }
    return new elementwise<formula::argument<0, Bits>, Bits>({}, layouts, *this, skip);
  }

  std::optional<device_scope> scope_;
  mapped<int> nonfinite_;
};

}  // namespace gpu

template <>
struct executor_for<backend::cudnn_t> {
  static shared<executor> make(const location& where, const program_options& options) {
    return new gpu::stream_executor(where, options);
  }
};

}  // namespace tenon::detail
