#pragma once

#include "../../portable/adaptive_max_pool.hpp"
#include "../../portable/clearing.hpp"
#include "../device/grid.hpp"
#include "../device/line_team.hpp"

namespace tenon::detail {
namespace gpu {

/// A block takes some channels of one window, and a team shares each row of that.
template <class T>
__global__ void __launch_bounds__(most_threads)
    choose_in_teams(const __grid_constant__ choose_adaptively<T> job, line_team team, int64_t tiles) {
  constexpr int64_t nowhere = ~std::uint64_t{0} >> 1;
  int64_t pixel = blockIdx.x;
  const int64_t channels = job.windows.own[1];
  const int64_t channel = peel(pixel, tiles) * team.spacing + threadIdx.x % team.spacing;
  T best = -static_cast<T>(INFINITY);
  int64_t place = nowhere;
  await_inputs();
  job.windows.visit_rows(pixel, [&](int64_t first, int64_t end) {
#pragma unroll 4
    for (first += threadIdx.x / team.spacing; first < end; first += team.lanes) {
      const T item = job.x[first * channels + lesser(channel, channels - 1)];
      if (place == nowhere || item > best || std::isnan(item)) best = item, place = first;
    }
  });
  // The first of equals wins, but the last NaN.
  const T top = team.combined(best, [](T a, T b) { return b > a || std::isnan(b) ? b : a; });
  const int64_t rank = std::isnan(best) ? -place : best == top ? place : nowhere;
  const int64_t winner = team.combined(rank, [](int64_t a, int64_t b) { return lesser(a, b); });
  if (channel >= channels || rank != winner) return;
  job.y[pixel * channels + channel] = best;
  if (job.chosen != nullptr) job.chosen[pixel * channels + channel] = place;
}

template <class T>
class adaptive_maxima final : public launcher {
 public:
  adaptive_maxima(const adaptive_windows& windows, int64_t row, const problem& task)
      : job_{windows}, device_(device_context::of(task)) {
    team_.spacing = power_covering(windows.own[1], warp_threads);
    team_.lanes = std::max(power_covering(row, most_threads / team_.spacing), warp_threads / team_.spacing);
  }

  void run(const buffers& data) override {
    job_.bind(data);
    const grid_extents work = job_.windows.work();
    const int64_t tiles = divide_up(work.inner, team_.spacing);
    launch(choose_in_teams<T>, {work.outer * tiles, team_.lanes * team_.spacing}, device_.stream(), job_, team_, tiles);
  }

 private:
  choose_adaptively<T> job_;
  line_team team_{};
  device_context& device_;
};

/// An item is a cell of dy. Where windows overlap, the order of the sums varies.
template <class T>
struct return_to_chosen : gather_adaptively<T> {
  __device__ void operator()(int64_t window, int64_t channel, int64_t /*end*/) const {
    const int64_t channels = this->windows.own[1];
    add_to(this->dx[this->chosen[window * channels + channel] * channels + channel],
           this->dy[window * channels + channel], true);
  }
};

}  // namespace gpu

template <>
struct kernel<op::any_adaptive_max_pool, backend::cudnn_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_adaptive_max_pool& /*op*/, const problem& task) {
    const adaptive_windows windows(task.out[0], task.in[0]);
    const int64_t row = windows.other[4] / windows.own[4];
    if (row >= 8 && task.out[0].size() < 1 << 16) return new gpu::adaptive_maxima<element_t<X>>(windows, row, task);
    return make_portable<backend::cudnn_t>(task, choose_adaptively<element_t<X>>{windows}, windows.work());
  }
};

template <>
struct kernel<op::adaptive_max_pool_gradient, backend::cudnn_t> : arranged<channels_last> {
  template <class Gradient>
  static launcher_ptr prepare(const op::adaptive_max_pool_gradient& /*op*/, const problem& task) {
    const gather_adaptively<element_t<Gradient>> body{{task.out[0], task.in[0]}};
    if (task.options.deterministic) return make_portable<backend::cudnn_t>(task, body, body.windows.work());
    const int64_t channels = task.in[0].extents[1];
    return new in_turn(plan_clearing<backend::cudnn_t>(task),
                       make_portable<backend::cudnn_t>(task, gpu::return_to_chosen<element_t<Gradient>>{body},
                                                       {task.in[0].size() / channels, channels}));
  }
};

}  // namespace tenon::detail
