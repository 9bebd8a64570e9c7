#pragma once

#include <cmath>

#include "../../dsl/ops/windows/adaptive_max_pool.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Walks channels-last data: for each pixel of `own`, the pixels of `other` that it overlaps.
struct adaptive_windows {
  adaptive_windows(const geometry& walked, const geometry& covering)
      : own(with_three_spatial_axes(walked).extents), other(with_three_spatial_axes(covering).extents) {}

  [[nodiscard]] grid_extents work() const {
    return {own.product() / own[1], own[1], divide_up(other.product(2, 5), own.product(2, 5))};
  }

  /// Pixels are counted through all images.
  template <class Function>
  TENON_HOST_DEVICE void visit(int64_t pixel, Function function) const {
    visit_rows(pixel, [&](int64_t first, int64_t end) {
      for (; first < end; ++first) function(first);
    });
  }

  template <class Function>
  TENON_HOST_DEVICE void visit_rows(int64_t pixel, Function function) const {
    const covered wide(pixel % own[4], other[4], own[4]);
    const covered high(pixel / own[4] % own[3], other[3], own[3]);
    const covered deep(pixel / own[4] / own[3] % own[2], other[2], own[2]);
    const int64_t image = pixel / own[4] / own[3] / own[2];
    for (int64_t z = deep.first; z < deep.end; ++z) {
      for (int64_t y = high.first; y < high.end; ++y) {
        const int64_t row = ((image * other[2] + z) * other[3] + y) * other[4];
        function(row + wide.first, row + wide.end);
      }
    }
  }

  axes own;
  axes other;
};

template <class T>
struct choose_adaptively {
  void bind(const buffers& data) {
    x = data.input<T>(0);
    y = data.output<T>();
    chosen = data.output<int64_t>(1);
  }

  TENON_HOST_DEVICE void operator()(int64_t pixel, int64_t first, int64_t end) const {
    const int64_t channels = windows.own[1];
    for (; first < end; ++first) {
      T best{};
      int64_t place = -1;
      windows.visit(pixel, [&](int64_t source) {
        const T item = x[source * channels + first];
        if (place < 0 || item > best || std::isnan(item)) best = item, place = source;
      });
      y[pixel * channels + first] = best;
      if (chosen != nullptr) chosen[pixel * channels + first] = place;
    }
  }

  adaptive_windows windows;
  const T* x = nullptr;
  T* y = nullptr;
  int64_t* chosen = nullptr;
};

template <class T>
struct gather_adaptively {
  void bind(const buffers& data) {
    dy = data.input<T>(0);
    chosen = data.input<int64_t>(1);
    dx = data.output<T>();
  }

  TENON_HOST_DEVICE void operator()(int64_t pixel, int64_t first, int64_t end) const {
    const int64_t channels = windows.own[1];
    for (int64_t channel = first; channel < end; ++channel) dx[pixel * channels + channel] = 0;
    windows.visit(pixel, [&](int64_t window) {
      for (int64_t channel = first; channel < end; ++channel) {
        if (chosen[window * channels + channel] == pixel) {
          dx[pixel * channels + channel] += dy[window * channels + channel];
        }
      }
    });
  }

  adaptive_windows windows;
  const T* dy = nullptr;
  const int64_t* chosen = nullptr;
  T* dx = nullptr;
};

template <class Tag>
struct kernel<op::any_adaptive_max_pool, Tag> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_adaptive_max_pool& /*op*/, const problem& task) {
    const adaptive_windows windows(task.out[0], task.in[0]);
    return make_portable<Tag>(task, choose_adaptively<element_t<X>>{windows}, windows.work());
  }
};

template <class Tag>
struct kernel<op::adaptive_max_pool_gradient, Tag> : arranged<channels_last> {
  template <class Gradient>
  static launcher_ptr prepare(const op::adaptive_max_pool_gradient& /*op*/, const problem& task) {
    const adaptive_windows windows(task.out[0], task.in[0]);
    return make_portable<Tag>(task, gather_adaptively<element_t<Gradient>>{windows}, windows.work());
  }
};

}  // namespace tenon::detail
