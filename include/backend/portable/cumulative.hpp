#pragma once

#include <cmath>

#include "../../dsl/ops/cumulative.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Over [outer, length, inner]. An item is one chunk of a line, and goes through `Width` neighbouring lines at a time.
/// With several chunks, a first pass finds their totals.
template <class T, int Width>
struct accumulate_chunks {
  using total_type = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

  void bind(const buffers& data) {
    b = data.input<T>(0);
    a = has_factors ? data.input<T>(1) : nullptr;
    y = data.output<T>();
    totals = static_cast<total_type*>(data.workspace);
  }

  TENON_HOST_DEVICE void operator()(int64_t item, int64_t first, int64_t end) const {
    const int64_t chunk = item % chunks;
    for (; first < end; first += Width) {
      const int64_t count = lesser(Width, end - first);
      total_type running[Width]{};
      for (int64_t earlier = item - chunk; earlier < item && !finds_totals; ++earlier) {
        for (int lane = 0; lane < count; ++lane) running[lane] += totals[earlier * size.inner + first + lane];
      }
      for (int64_t step = chunk * span; step < lesser((chunk + 1) * span, size.length); ++step) {
        const int64_t place =
            (item / chunks * size.length + (reverse ? size.length - 1 - step : step)) * size.inner + first;
        for (int lane = 0; lane < count; ++lane) {
          if (a != nullptr && step > 0)
            running[lane] *= static_cast<total_type>(a[place + lane + (reverse ? size.inner : 0)]);
          running[lane] += static_cast<total_type>(b[place + lane]);
          if (!finds_totals) y[place + lane] = static_cast<T>(running[lane]);
        }
      }
      for (int lane = 0; lane < count && finds_totals; ++lane) totals[item * size.inner + first + lane] = running[lane];
    }
  }

  reduction_extents size;
  int64_t chunks;
  int64_t span;  ///< of a chunk
  bool reverse;
  bool has_factors;
  bool finds_totals = false;
  const T* b = nullptr;
  const T* a = nullptr;
  T* y = nullptr;
  total_type* totals = nullptr;
};

template <class Tag>
struct kernel<op::any_accumulation, Tag> {
  /// Products go in one chunk, since that of a chunk alone could overflow where the running one doesn't.
  template <class X>
  static launcher_ptr prepare(const op::any_accumulation& op, const problem& task) {
    const reduction_extents size = split_at(task.in[0], {1U << resolve_axis(op.axis, task.in[0].rank())});
    const bool has_factors = task.in.size() > 1;
    const auto most = static_cast<int64_t>(std::sqrt(static_cast<double>(size.length)));
    const int64_t chunks =
        has_factors ? 1 : greater(lesser(grid<Tag>::filling_items / (size.outer * size.inner), most), 1);
    accumulate_chunks<element_t<X>, grid<Tag>::is_device ? 1 : 32> body{size, chunks, divide_up(size.length, chunks),
                                                                        op.reverse, has_factors};
    const grid_extents work{size.outer * chunks, size.inner, 2 * body.span};
    launcher_ptr whole = make_portable<Tag>(task, body, work);
    if (chunks == 1) return whole;
    body.finds_totals = true;
    return new in_turn(make_portable<Tag>(task, body, work), whole,
                       static_cast<size_t>(work.outer * work.inner) * sizeof(double));
  }
};

}  // namespace tenon::detail
