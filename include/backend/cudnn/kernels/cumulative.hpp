#pragma once

#include "../../portable/cumulative.hpp"
#include "../device/grid.hpp"
#include "../device/packets.hpp"

namespace tenon::detail {

namespace gpu {

/// `accumulation` over dense rows. A warp takes a row, a few loads at a time.
template <class T>
struct accumulate_rows {
  using total_type = typename accumulate_chunks<T, 1>::total_type;
  static constexpr int few = 4;

  void bind(const buffers& data) {
    b = data.input<T>(0);
    a = has_factors ? data.input<T>(1) : nullptr;
    y = data.output<T>();
  }

  __device__ void operator()(int64_t row, int64_t lane, int64_t /*end*/) const {
    const auto cell = [&](int64_t step) { return row * length + (reverse ? length - 1 - step : step); };
    total_type running = 0;
    for (int64_t first = lane; first - lane < length; first += few * warp_threads) {
      T terms[few]{};
      T factors[few];
      for_lanes<few>([&](int round) {
        const int64_t step = first + round * warp_threads;
        if (step < length) terms[round] = b[cell(step)];
        factors[round] = has_factors && step > 0 && step < length ? a[cell(step) + (reverse ? 1 : 0)] : T(1);
      });
      for_lanes<few>([&](int round) {
        const auto term = static_cast<total_type>(terms[round]);
        const total_type own =
            has_factors ? after(running, static_cast<total_type>(factors[round]), term) : running + lanes_up_to(term);
        if (first + round * warp_threads < length) y[cell(first + round * warp_threads)] = static_cast<T>(own);
        running = __shfl_sync(~0U, own, warp_threads - 1);
      });
    }
  }

  /// Takes `running` through running * factor + term for each lane up to this one. The steps are composed first, unless
  /// the product of their factors might leave the range of a double.
  __device__ static total_type after(total_type running, total_type factor, total_type term) {
    bool is_tame = true;
    if constexpr (Floating<T>) is_tame = factor == 0 || (fabs(factor) > 0x1p-30 && fabs(factor) < 0x1p30);
    if (__all_sync(~0U, is_tame) == 0) {
      for (int lane = 0; lane < warp_threads; ++lane) {
        const total_type next = running * __shfl_sync(~0U, factor, lane) + __shfl_sync(~0U, term, lane);
        if (lane <= own_lane()) running = next;
      }
      return running;
    }
#pragma unroll
    for (int distance = 1; distance < warp_threads; distance *= 2) {
      const total_type earlier_factor = __shfl_up_sync(~0U, factor, distance);
      const total_type earlier_term = __shfl_up_sync(~0U, term, distance);
      if (own_lane() >= distance) term += factor * earlier_term, factor *= earlier_factor;
    }
    return running * factor + term;
  }

  int64_t length;
  bool reverse;
  bool has_factors;
  const T* b = nullptr;
  const T* a = nullptr;
  T* y = nullptr;
};

}  // namespace gpu

template <>
struct kernel<op::any_accumulation, backend::cudnn_t> : accumulation_kernel<backend::cudnn_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_accumulation& op, const problem& task) {
    const auto [outer, length, inner] = extents_of(op, task);
    const bool has_factors = task.in.size() > 1;
    if (inner > 1 || length < 16 || (!has_factors && length > 1024 + 4 * outer))
      return accumulation_kernel::prepare<X>(op, task);
    return make_portable<backend::cudnn_t>(task, gpu::accumulate_rows<element_t<X>>{length, op.reverse, has_factors},
                                           {outer, gpu::warp_threads});
  }
};

}  // namespace tenon::detail
