#pragma once

#include <algorithm>

#include "../../portable/adaptive_max_pool.hpp"
#include "../simd/some_lanes.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// It finds the maxima of a vector of channels, and then, if they are wanted, where they first are.
template <class T>
struct choose_by_vectors : choose_adaptively<T> {
  using V = lanes<T>;
  using choose_adaptively<T>::windows;

  [[gnu::flatten]] void operator()(int64_t pixel, int64_t first, int64_t end) const {
    const int64_t channels = windows.own[1];
    for (; first < end; first += V::width) {
      const first_lanes<T> part(end - first);
      const T* const own_x = this->x + first;
      V best(-std::numeric_limits<T>::infinity());
      V sum(0);
      windows.visit(pixel, [&](int64_t source) {
        const V own = part.load(own_x + source * channels);
        best = best.at_least(own);
        sum = sum + own;
      });
      if (sum.is_nan().any()) {
        choose_adaptively<T>::operator()(pixel, first, lesser(first + V::width, end));
        continue;
      }
      part.store(best, this->y + pixel * channels + first);
      if (this->chosen == nullptr) continue;
      // A lane that has been found becomes NaN, which nothing equals.
      const V found(std::numeric_limits<T>::quiet_NaN());
      best = part.only(best, found);
      windows.visit(pixel, [&](int64_t source) {
        const V equal = part.load(own_x + source * channels) == best;
        if (!equal.any()) return;
        best = equal.select(found, best);
        T marks[V::width];
        math::truth<V>(equal).store(marks);
        int64_t* const places = this->chosen + pixel * channels + first;
        for (int64_t lane = 0; lane < lesser(V::width, end - first); ++lane)
          places[lane] = marks[lane] != 0 ? source : places[lane];
      });
    }
  }
};

/// An item is an image.
template <class T>
struct scatter_adaptively : gather_adaptively<T> {
  void operator()(int64_t image, int64_t /*first*/, int64_t /*end*/) const {
    const int64_t channels = this->windows.own[1];
    const int64_t size = this->windows.own.product(1, 5);
    const int64_t pooled = this->windows.other.product(1, 5);
    std::fill_n(this->dx + image * size, size, T{0});
    for (int64_t start = image * pooled; start < (image + 1) * pooled; start += channels) {
      for (int64_t channel = 0; channel < channels; ++channel)
        this->dx[this->chosen[start + channel] * channels + channel] += this->dy[start + channel];
    }
  }
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::any_adaptive_max_pool, backend::eigen_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_adaptive_max_pool& /*op*/, const problem& task) {
    const adaptive_windows windows(task.out[0], task.in[0]);
    return make_portable<backend::eigen_t>(task, cpu::choose_by_vectors<element_t<X>>{{windows}}, windows.work());
  }
};

template <>
struct kernel<op::adaptive_max_pool_gradient, backend::eigen_t> : arranged<channels_last> {
  template <class Gradient>
  static launcher_ptr prepare(const op::adaptive_max_pool_gradient& /*op*/, const problem& task) {
    const adaptive_windows windows(task.out[0], task.in[0]);
    return make_portable<backend::eigen_t>(task, cpu::scatter_adaptively<element_t<Gradient>>{{windows}},
                                           {windows.own[0], 1, windows.own.product(1, 5)});
  }
};

}  // namespace tenon::detail
