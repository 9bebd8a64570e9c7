#pragma once

#include "../../dsl/core/math.hpp"
#include "../../dsl/ops/cross_entropy.hpp"
#include "indices.hpp"

namespace tenon::detail {
namespace gpu {

inline constexpr int most_threads = 1024;

template <class T, class Label>
struct cross_entropy_job {
  classification how;
  const T* x;
  const Label* labels;
  const T* weights;  ///< or null
  T* slope;          ///< or null
  T* losses;         ///< one for each sample
  T* total;
  T* divisor;  ///< or null
  int64_t samples;
  int lanes;  ///< that share a sample
  fault_site faults;
};

/// One block: adds up the losses, and reports the first label out of range.
template <class T, class Label>
__device__ void add_losses(const cross_entropy_job<T, Label>& job) {
  __shared__ unsigned long long first_bad;
  if (threadIdx.x == 0) first_bad = ~0ULL;
  __syncthreads();
  double total = 0;
  double present = 0;
  for (int64_t sample = threadIdx.x; sample < job.samples; sample += blockDim.x) {
    const int64_t label = job.labels[sample];
    if (label == job.how.ignored) continue;
    if (!job.how.labels.holds(label)) atomicMin(&first_bad, sample);
    total += job.losses[sample];
    present += job.weights != nullptr && job.how.labels.holds(label) ? job.weights[label] : 1;
  }
  total = block_sum(total);
  present = block_sum(present);
  if (threadIdx.x > 0) return;
  if (job.how.terms != reduction::none) job.how.conclude(total, present, job.total, job.divisor);
  if (first_bad != ~0ULL) {
    report_index(job.faults, job.how.labels, job.labels[first_bad], static_cast<int64_t>(first_bad));
  }
}

template <class T, class Label>
__global__ void __launch_bounds__(most_threads) finish_cross_entropy(cross_entropy_job<T, Label> job) {
  await_inputs();
  add_losses(job);
}

/// A few lanes take each sample. If there is only one block, it goes on to add up.
template <class T, class Label>
__global__ void __launch_bounds__(most_threads) start_cross_entropy(cross_entropy_job<T, Label> job) {
  await_inputs();
  const classification& how = job.how;
  const int lane = static_cast<int>(threadIdx.x) % job.lanes;
  const int64_t per_block = blockDim.x / job.lanes;
  // Whole warps stay in the loop, as their shuffles require.
  for (int64_t first = blockIdx.x * per_block; first < job.samples; first += gridDim.x * per_block) {
    const int64_t sample = first + threadIdx.x / job.lanes;
    const int64_t classes = sample < job.samples ? how.labels.bound : 0;
    const int64_t label = classes > 0 ? job.labels[sample] : 0;
    const T* x = job.x + sample * classes;
    T peak = 0;
    T total = 1;
    if (how.from_logits) {
      peak = -static_cast<T>(INFINITY);
      for (int64_t index = lane; index < classes; index += job.lanes) peak = fmax(peak, x[index]);
      peak = across_lanes(peak, job.lanes, [](T a, T b) { return fmax(a, b); });
      total = 0;
      for (int64_t index = lane; index < classes; index += job.lanes) total += math::exp(x[index] - peak);
      total = lane_sum(total, job.lanes);
    }
    const bool counts = classes > 0 && label != how.ignored && how.labels.holds(label);
    // Without smoothing the other classes are left out, since one of them may be -inf.
    const bool smooth = how.spread_share > 0;
    const T shift = math::log(total);
    T loss = 0;
    T mass = 0;
    for (int64_t index = smooth ? lane : label; counts && index < (smooth ? classes : label + 1); index += job.lanes) {
      mass += how.target(job.weights, index, label);
      loss += how.target(job.weights, index, label) * (shift - (x[index] - peak));
    }
    if (smooth) mass = lane_sum(mass, job.lanes), loss = lane_sum(loss, job.lanes);
    if (lane == 0 && classes > 0) job.losses[sample] = counts || label == how.ignored ? loss : static_cast<T>(NAN);
    for (int64_t index = lane; job.slope != nullptr && index < classes; index += job.lanes) {
      const T probability = how.from_logits ? math::exp(x[index] - peak) / total : 0;
      job.slope[sample * classes + index] = counts ? mass * probability - how.target(job.weights, index, label) : 0;
    }
  }
  if (gridDim.x == 1) add_losses(job);
}

template <class T, class Label>
class cross_entropy final : public launcher {
 public:
  cross_entropy(const classification& how, const problem& task)
      : device_(device_context::of(task)), weighted_(task.in.size() > 2) {
    job_.how = how;
    job_.samples = task.in[1].size();
    job_.lanes = static_cast<int>(
        lesser(static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(how.labels.bound))), warp_threads));
    job_.faults = device_.faults();
    workspace_bytes = static_cast<size_t>(job_.samples) * sizeof(T);
  }

  void run(const buffers& data) override {
    job_.x = data.input<T>(0);
    job_.labels = data.input<Label>(1);
    job_.weights = weighted_ ? data.input<T>(2) : nullptr;
    job_.total = data.output<T>(0);
    job_.losses = job_.how.terms == reduction::none ? job_.total : static_cast<T*>(data.workspace);
    job_.slope = data.output<T>(1);
    job_.divisor = data.output<T>(2);
    const int64_t blocks = blocks_for(job_.samples * job_.lanes, most_threads);
    launch(start_cross_entropy<T, Label>, {blocks, most_threads}, device_.stream(), job_);
    if (blocks > 1) launch(finish_cross_entropy<T, Label>, {1, most_threads}, device_.stream(), job_);
  }

 private:
  device_context& device_;
  bool weighted_;
  cross_entropy_job<T, Label> job_{};
};

}  // namespace gpu

template <reduction Terms>
struct kernel<op::cross_entropy<Terms>, backend::cudnn_t> : cross_entropy_arrangement {
  template <class Logits, class Labels, class... Weights>
  static launcher_ptr prepare(const op::cross_entropy<Terms>& op, const problem& task) {
    return new gpu::cross_entropy<element_t<Logits>, element_t<Labels>>(op.for_problem(task), task);
  }
};

}  // namespace tenon::detail
