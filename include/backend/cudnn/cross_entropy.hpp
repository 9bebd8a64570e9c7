#pragma once

#include "../../dsl/core/math.hpp"
#include "../../dsl/ops/cross_entropy.hpp"
#include "launch.hpp"

namespace tenon::detail {
namespace gpu {

inline constexpr int warp_threads = 32;
inline constexpr int most_threads = 1024;

/// Combines the numbers of `width` neighbouring lanes, and gives each of them the result.
template <class T, class Combine>
__device__ T across_lanes(T own, int width, Combine combine) {
  for (int distance = width / 2; distance > 0; distance /= 2) own = combine(own, __shfl_xor_sync(~0U, own, distance));
  return own;
}

template <class T, class Label>
struct cross_entropy_job {
  const T* logits;
  const Label* labels;
  T* slope;   ///< or null
  T* losses;  ///< one for each sample
  T* mean;
  T* divisor;  ///< or null
  int64_t samples;
  int64_t classes;
  int64_t ignored;
  int lanes;  ///< that share a sample
  fault_site faults;
};

/// One block: averages the losses, and reports the first label out of range.
template <class T, class Label>
__device__ void average_losses(const cross_entropy_job<T, Label>& job) {
  __shared__ double warp_totals[most_threads / warp_threads];
  __shared__ unsigned long long counted;
  __shared__ unsigned long long first_bad;
  if (threadIdx.x == 0) counted = 0, first_bad = ~0ULL;
  __syncthreads();
  double total = 0;
  unsigned long long count = 0;
  for (int64_t sample = threadIdx.x; sample < job.samples; sample += blockDim.x) {
    const int64_t label = job.labels[sample];
    if (label == job.ignored) continue;
    if (label < 0 || label >= job.classes) atomicMin(&first_bad, sample);
    total += job.losses[sample];
    ++count;
  }
  const auto plus = [](auto a, auto b) { return a + b; };
  total = across_lanes(total, warp_threads, plus);
  count = across_lanes(count, warp_threads, plus);
  if (threadIdx.x % warp_threads == 0) {
    warp_totals[threadIdx.x / warp_threads] = total;
    if (count > 0) atomicAdd(&counted, count);
  }
  __syncthreads();
  if (threadIdx.x >= warp_threads) return;
  total = across_lanes(warp_totals[threadIdx.x], warp_threads, plus);
  if (threadIdx.x > 0) return;
  *job.mean = static_cast<T>(total / static_cast<double>(counted));
  if (job.divisor != nullptr) *job.divisor = static_cast<T>(counted > 0 ? counted : 1);
  if (first_bad == ~0ULL) return;
  *job.faults.in_this_call = 1;
  volatile fault_record& record = *job.faults.record;
  if (record.filled != 0) return;
  record.label = job.labels[first_bad];
  record.position = static_cast<int64_t>(first_bad);
  record.classes = job.classes;
  __threadfence_system();
  record.filled = 1;
}

template <class T, class Label>
__global__ void __launch_bounds__(most_threads) finish_cross_entropy(cross_entropy_job<T, Label> job) {
  average_losses(job);
}

/// A few lanes take each sample. If there is only one block, it goes on to average.
template <class T, class Label>
__global__ void __launch_bounds__(most_threads) start_cross_entropy(cross_entropy_job<T, Label> job) {
  const int lane = static_cast<int>(threadIdx.x) % job.lanes;
  const int64_t per_block = blockDim.x / job.lanes;
  // Whole warps stay in the loop, as their shuffles require.
  for (int64_t first = blockIdx.x * per_block; first < job.samples; first += gridDim.x * per_block) {
    const int64_t sample = first + threadIdx.x / job.lanes;
    const int64_t classes = sample < job.samples ? job.classes : 0;
    const T* x = job.logits + sample * classes;
    T peak = -static_cast<T>(INFINITY);
    for (int64_t index = lane; index < classes; index += job.lanes) peak = fmax(peak, x[index]);
    peak = across_lanes(peak, job.lanes, [](T a, T b) { return fmax(a, b); });
    T total = 0;
    for (int64_t index = lane; index < classes; index += job.lanes) total += math::exp(x[index] - peak);
    total = across_lanes(total, job.lanes, [](T a, T b) { return a + b; });
    if (classes == 0) continue;
    const int64_t label = job.labels[sample];
    const bool counts = label != job.ignored && label >= 0 && label < classes;
    if (lane == 0) job.losses[sample] = counts ? math::log(total) - (x[label] - peak) : static_cast<T>(NAN);
    for (int64_t index = lane; job.slope != nullptr && index < classes; index += job.lanes) {
      job.slope[sample * classes + index] =
          counts ? math::exp(x[index] - peak) / total - static_cast<T>(index == label) : 0;
    }
  }
  if (gridDim.x == 1) average_losses(job);
}

template <class T, class Label>
class cross_entropy final : public launcher {
 public:
  cross_entropy(int64_t ignored, const problem& task) : device_(device_context::of(task)) {
    job_.samples = task.in[1].size();
    job_.classes = task.in[0].extents[1];
    job_.ignored = ignored;
    job_.lanes = static_cast<int>(
        lesser(static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(job_.classes))), warp_threads));
    job_.faults = device_.faults();
    workspace_bytes = static_cast<size_t>(job_.samples) * sizeof(T);
  }

  void run(const buffers& data) override {
    job_.logits = data.input<T>(0);
    job_.labels = data.input<Label>(1);
    job_.losses = static_cast<T*>(data.workspace);
    job_.mean = data.output<T>(0);
    job_.slope = data.output<T>(1);
    job_.divisor = data.output<T>(2);
    const int64_t blocks = blocks_for(job_.samples * job_.lanes, most_threads);
    launch(start_cross_entropy<T, Label>, {blocks, most_threads}, device_.stream(), job_);
    if (blocks > 1) launch(finish_cross_entropy<T, Label>, {1, most_threads}, device_.stream(), job_);
  }

 private:
  device_context& device_;
  cross_entropy_job<T, Label> job_{};
};

}  // namespace gpu

template <>
struct kernel<op::cross_entropy, backend::cudnn_t> : cross_entropy_arrangement {
  template <class Logits, class Labels>
  static launcher_ptr prepare(const op::cross_entropy& op, const problem& task) {
    return new gpu::cross_entropy<element_t<Logits>, element_t<Labels>>(op.options.ignore_index, task);
  }
};

}  // namespace tenon::detail
