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

/// Over row-major data. An item is one window of a plane, and vectors go along its rows.
template <class T>
struct choose_in_planes : choose_adaptively<T> {
  using V = lanes<T>;
  using choose_adaptively<T>::windows;

  [[gnu::flatten]] void operator()(int64_t plane, int64_t first, int64_t end) const {
    for (int64_t pixel = plane * windows.own.product(2, 5) + first; first < end; ++first, ++pixel) {
      const V lowest(-std::numeric_limits<T>::infinity());
      V best = lowest;
      V sum(0);
      windows.visit_rows(pixel, [&](int64_t source, int64_t row_end) {
        for (; source < row_end; source += V::width) {
          const first_lanes<T> part(row_end - source);
          const V own = part.load(this->x + source);
          best = best.at_least(part.only(own, lowest));
          sum = sum + own;
        }
      });
      const T largest = this->y[pixel] = best.largest();
      int64_t found = -1;
      if (sum.is_nan().any()) {
        choose_adaptively<T>::operator()(pixel, 0, 1);
      } else if (this->chosen != nullptr) {
        windows.visit_rows(pixel, [&](int64_t source, int64_t row_end) {
          while (source + V::width <= row_end && found < 0 && !(V::load(this->x + source) == V(largest)).any())
            source += V::width;
          for (; source < row_end && found < 0; ++source) found = this->x[source] == largest ? source : -1;
        });
        this->chosen[pixel] = found;
      }
      // Pixels are counted through the images, not the planes.
      if (this->chosen != nullptr) this->chosen[pixel] -= (plane - plane / channels) * windows.other.product(2, 5);
    }
  }

  int64_t channels;
};

/// An item is an image, or a plane of row-major data.
template <class T>
struct scatter_adaptively : gather_adaptively<T> {
  void operator()(int64_t image, int64_t /*first*/, int64_t /*end*/) const {
    const int64_t channels = this->windows.own[1];
    const int64_t size = this->windows.own.product(1, 5);
    const int64_t pooled = this->windows.other.product(1, 5);
    T* const counted_from = this->dx + (image - image / planes) * size;
    std::fill_n(this->dx + image * size, size, T{0});
    for (int64_t start = image * pooled; start < (image + 1) * pooled; start += channels) {
      for (int64_t channel = 0; channel < channels; ++channel)
        counted_from[this->chosen[start + channel] * channels + channel] += this->dy[start + channel];
    }
  }

  int64_t planes;  ///< of an image
};

/// Row-major data stays so, and its planes count as images of one channel.
template <size_t Pooled>
struct adaptive_arrangement {
  [[TENON_COLD]] static void arrange(span<geometry> in, span<geometry> out) {
    in[Pooled].is_row_major() && in[Pooled].extents[in[Pooled].rank() - 1] >= 16
        ? arranged<row_major>::arrange(in, out)
        : arranged<channels_last>::arrange(in, out);
  }

  /// Gives the planes of an image, which is 1 for channels-last data.
  [[TENON_COLD]] static int64_t split_planes(const geometry& x, adaptive_windows& windows) {
    if (x.addresses_like(laid_out<channels_last>(x.extents))) return 1;
    for (axes* size : {&windows.own, &windows.other}) (*size)[0] *= std::exchange((*size)[1], 1);
    return x.extents[1];
  }
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::any_adaptive_max_pool, backend::eigen_t> : cpu::adaptive_arrangement<0> {
  template <class X>
  static launcher_ptr prepare(const op::any_adaptive_max_pool& /*op*/, const problem& task) {
    adaptive_windows windows(task.out[0], task.in[0]);
    const int64_t planes = split_planes(task.in[0], windows);
    if (planes == 1)
      return make_portable<backend::eigen_t>(task, cpu::choose_by_vectors<element_t<X>>{{windows}}, windows.work());
    return make_portable<backend::eigen_t>(task, cpu::choose_in_planes<element_t<X>>{{windows}, planes},
                                           {windows.own[0], windows.own.product(2, 5), windows.work().cost});
  }
};

template <>
struct kernel<op::adaptive_max_pool_gradient, backend::eigen_t> : cpu::adaptive_arrangement<2> {
  template <class Gradient>
  static launcher_ptr prepare(const op::adaptive_max_pool_gradient& /*op*/, const problem& task) {
    adaptive_windows windows(task.out[0], task.in[0]);
    const int64_t planes = split_planes(task.out[0], windows);
    return make_portable<backend::eigen_t>(task, cpu::scatter_adaptively<element_t<Gradient>>{{windows}, planes},
                                           {windows.own[0], 1, windows.own.product(1, 5)});
  }
};

}  // namespace tenon::detail
