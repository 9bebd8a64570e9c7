#pragma once

#include "../../portable/rotary.hpp"
#include "../simd/some_lanes.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// 16-bit rows are widened and narrowed by vectors, and turned in `float`.
template <class T>
struct turn_short_pairs : turn_pairs<T> {
  static constexpr int64_t most_features = 512;

  [[gnu::flatten]] void operator()(int64_t /*outer*/, int64_t row, int64_t end) const {
    using V = lanes<float>;
    const int64_t features = 2 * this->pairs;
    float wide[most_features];
    for (; row < end; ++row) {
      for (int64_t first = 0; first < features; first += V::width)
        first_lanes<float>(features - first).load(this->x + row * features + first).store(wide + first);
      this->turn(wide, wide, this->angles_of(row), 0, this->pairs);
      for (int64_t first = 0; first < features; first += V::width)
        first_lanes<float>(features - first).store(V::load(wide + first), this->y + row * features + first);
    }
  }
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::rotary, backend::eigen_t> : rotary_kernel<backend::eigen_t> {
  template <class X>
  static launcher_ptr prepare(const op::rotary& op, const problem& task) {
    using T = element_t<X>;
    if constexpr (ShortFloat<T>) {
      const cpu::turn_short_pairs<T> body{body_for<T>(op, task)};
      if (2 * body.pairs <= body.most_features)
        return make_portable<backend::eigen_t>(task, body, {1, task.in[0].size() / (2 * body.pairs), 4 * body.pairs});
    }
    return rotary_kernel::prepare<X>(op, task);
  }
};

}  // namespace tenon::detail
