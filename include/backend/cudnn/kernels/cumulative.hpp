#pragma once

#include "../../portable/cumulative.hpp"
#include "../device/grid.hpp"
#include "../device/packets.hpp"

namespace tenon::detail {

namespace gpu {

/// Running sums of dense rows. A warp takes a row, a few loads at a time.
template <class T>
struct sum_along_rows {
  using total_type = typename accumulate_chunks<T, 1>::total_type;
  static constexpr int few = 4;

  void bind(const buffers& data) {
    x = data.input<T>(0);
    y = data.output<T>();
  }

  __device__ void operator()(int64_t row, int64_t lane, int64_t /*end*/) const {
    const auto cell = [&](int64_t step) { return row * length + (reverse ? length - 1 - step : step); };
    total_type running = 0;
    for (int64_t first = lane; first - lane < length; first += few * warp_threads) {
      T terms[few]{};
      for_lanes<few>([&](int round) {
        if (first + round * warp_threads < length) terms[round] = x[cell(first + round * warp_threads)];
      });
      for_lanes<few>([&](int round) {
        const total_type own = running + lanes_up_to(static_cast<total_type>(terms[round]));
        if (first + round * warp_threads < length) y[cell(first + round * warp_threads)] = static_cast<T>(own);
        running = __shfl_sync(~0U, own, warp_threads - 1);
      });
    }
  }

  int64_t length;
  bool reverse;
  const T* x = nullptr;
  T* y = nullptr;
};

}  // namespace gpu

template <>
struct kernel<op::any_accumulation, backend::cudnn_t> : accumulation_kernel<backend::cudnn_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_accumulation& op, const problem& task) {
    const auto [outer, length, inner] = extents_of(op, task);
    if (task.in.size() > 1 || inner > 1 || length < 16 || length > 1024 + 4 * outer)
      return accumulation_kernel::prepare<X>(op, task);
    return make_portable<backend::cudnn_t>(task, gpu::sum_along_rows<element_t<X>>{length, op.reverse},
                                           {outer, gpu::warp_threads});
  }
};

}  // namespace tenon::detail
