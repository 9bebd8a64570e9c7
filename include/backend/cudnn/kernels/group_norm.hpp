#pragma once

#include "../../portable/norm.hpp"
#include "../conv/epilogue.hpp"
#include "../device/line_team.hpp"
#include "moments.hpp"

namespace tenon::detail {

namespace gpu {

/// A block keeps one group of one sample in its registers.
template <class T>
struct normalise_group {
  using number = computed<T>;
  static constexpr int held = 16;

  void bind(const buffers& data) {
    x = data.input<T>(0);
    weight = is_affine ? data.input<number>(1) : nullptr;
    bias = is_affine ? data.input<number>(2) : nullptr;
    y = data.output<T>();
    mean = data.output<double>(1);
    variance = data.output<double>(2);
  }

  __device__ void run() const {
    int sample = static_cast<int>(blockIdx.x);
    const int channel = groups.peel(sample) * group.value;
    const int first = sample * pixels * channels + channel;
    const int count = pixels * group.value;
    const auto each = [&](auto function) {
      for_lanes<held>([&](int round) {
        int pixel = round * static_cast<int>(blockDim.x) + static_cast<int>(threadIdx.x);
        if (pixel >= count) return;
        const int inside = group.peel(pixel);
        function(round, first + pixel * channels + inside, channel + inside);
      });
    };
    const line_team team{static_cast<int>(blockDim.x)};
    const number origin = x[first];
    number cells[held];
    number sum = 0;
    number squares = 0;
    each([&](int round, int place, int /*channel*/) { cells[round] = x[place]; });
    each([&](int round, int /*place*/, int /*channel*/) { sum += cells[round] -= origin; });
    const number centre = team.sum(sum) / static_cast<number>(count);
    each([&](int round, int /*place*/, int /*channel*/) {
      cells[round] -= centre, squares += cells[round] * cells[round];
    });
    const number spread = team.sum(squares) / static_cast<number>(count);
    if (threadIdx.x == 0 && mean != nullptr) mean[blockIdx.x] = double{origin} + centre;
    if (threadIdx.x == 0 && variance != nullptr) variance[blockIdx.x] = spread;
    const number inverse = 1 / std::sqrt(spread + eps);
    each([&](int round, int place, int own) {
      y[place] = T(range.clamp(is_affine ? cells[round] * inverse * weight[own] + bias[own] : cells[round] * inverse));
    });
  }

  int pixels;
  int channels;
  divisor group;
  divisor groups;
  number eps;
  bool is_affine;
  bounds range;
  const T* x = nullptr;
  const number* weight = nullptr;
  const number* bias = nullptr;
  T* y = nullptr;
  double* mean = nullptr;
  double* variance = nullptr;
};

template <class T>
__global__ void __launch_bounds__(most_threads) normalise_groups(const __grid_constant__ normalise_group<T> job) {
  await_inputs();
  job.run();
}

template <class T>
class small_group_norm final : public launcher {
 public:
  small_group_norm(const normalise_group<T>& job, int64_t samples, const problem& task)
      : job_(job),
        shape_{samples * job.groups.value,
               std::max(power_covering(job.pixels * job.group.value / 4, most_threads), warp_threads)},
        device_(device_context::of(task)) {}

  void run(const buffers& data) override {
    job_.bind(data);
    launch(normalise_groups<T>, shape_, device_.stream(), job_);
  }

 private:
  normalise_group<T> job_;
  launch_shape shape_;
  device_context& device_;
};

}  // namespace gpu

/// In a small input the time goes into starting kernels, so it gets one in place of four.
template <>
struct kernel<op::any_norm<norm_span::sample, false>, backend::cudnn_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_norm<norm_span::sample, false>& op, const problem& task) {
    using T = element_t<X>;
    const auto [samples, pixels, channels] = op.how.extents_of(task.in[0].extents);
    const int64_t group = op.how.group_of(task.in[0].extents);
    if (task.in[0].size() == 0 || task.in[0].size() > 1 << 20 || task.fuses("factors") ||
        pixels * group > gpu::normalise_group<T>::held * gpu::most_threads)
      return new norm_launcher<T, backend::cudnn_t>(op.how, false, task);
    return new gpu::small_group_norm<T>(
        {static_cast<int>(pixels), static_cast<int>(channels), gpu::divisor(group), gpu::divisor(channels / group),
         static_cast<computed<T>>(op.how.eps), op.how.affine, gpu::bounds::of(task.epilogue)},
        samples, task);
  }
};

}  // namespace tenon::detail
