#pragma once

#include "../../portable/cumulative.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {
namespace cpu {

/// An item is a row. Each step waits for the one before, so several rows go side by side.
template <class T>
struct accumulate_rows : accumulate_chunks<T, 1> {
  using total_type = typename accumulate_chunks<T, 1>::total_type;

  void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    for (; first + 4 <= end; first += 4) go_along<0, 1, 2, 3>(first);
    for (; first < end; ++first) go_along<0>(first);
  }

  template <int... Row>
  void go_along(int64_t first) const {
    const int64_t length = this->size.length;
    const int64_t pace = this->reverse ? -1 : 1;
    const T* const terms = this->b;
    const T* const factors = this->a != nullptr && this->reverse ? this->a + 1 : this->a;
    T* const out = this->y;
    total_type running[sizeof...(Row)]{};
    for (int64_t step = 0, place = first * length + (pace < 0 ? length - 1 : 0); step < length; ++step, place += pace) {
      if (factors != nullptr && step > 0)
        ((running[Row] *= static_cast<total_type>(factors[place + Row * length])), ...);
      ((running[Row] += static_cast<total_type>(terms[place + Row * length])), ...);
      ((out[place + Row * length] = static_cast<T>(running[Row])), ...);
    }
  }
};

}  // namespace cpu

template <>
struct kernel<op::any_accumulation, backend::eigen_t> : accumulation_kernel<backend::eigen_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_accumulation& op, const problem& task) {
    const reduction_extents size = extents_of(op, task);
    // The grid hands out 64 rows at a time, which would leave a few long ones to one thread.
    if (size.inner > 1 || size.outer < 128) return accumulation_kernel::prepare<X>(op, task);
    return make_portable<backend::eigen_t>(task,
                                           cpu::accumulate_rows<element_t<X>>{{size, op.reverse, task.in.size() > 1}},
                                           {1, size.outer, 2 * size.length});
  }
};

}  // namespace tenon::detail
