#pragma once

#include "../../dsl/ops/norms/lrn.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Over channels-last data, with s = k + alpha * the mean of x^2 in the window:
///
///     y = x * s^-beta
///     dx = dy * s^-beta - 2 * alpha * beta / size * x * the sum of dy * y / s over the windows that hold x
///
/// The first pass writes y, or else the first term and, to the workspace, each dy * y / s. The second takes off the
/// rest.
template <class T, bool Second>
struct lrn_pass {
  void bind(const buffers& data) {
    x = data.input<T>(0);
    out = data.output<T>();
    shares = static_cast<T*>(data.workspace);
    if (shares == nullptr) return;
    y = data.input<T>(1);
    dy = data.input<T>(2);
  }

  TENON_HOST_DEVICE void operator()(int64_t pixel, int64_t first, int64_t end) const {
    const int64_t below = Second ? (size - 1) / 2 : size / 2;
    const auto alpha = static_cast<T>(options.alpha / static_cast<double>(size));
    const auto beta = static_cast<T>(options.beta);
    const int64_t start = pixel * channels;
    for (int64_t at = start + first; at < start + end; ++at) {
      T total = 0;
      for (int64_t other = greater(at - below, start); other < lesser(at - below + size, start + channels); ++other) {
        total += Second ? shares[other] : x[other] * x[other];
      }
      if constexpr (Second) {
        out[at] -= 2 * alpha * beta * x[at] * total;
      } else {
        const T scale = static_cast<T>(options.k) + alpha * total;
        out[at] = (shares != nullptr ? dy : x)[at] * std::pow(scale, -beta);
        if (shares != nullptr) shares[at] = dy[at] * y[at] / scale;
      }
    }
  }

  lrn_options options;
  int64_t size;
  int64_t channels;
  const T* x = nullptr;
  const T* y = nullptr;
  const T* dy = nullptr;
  T* out = nullptr;
  T* shares = nullptr;
};

template <class T, class Tag>
launcher_ptr portable_lrn(const lrn_options& options, int64_t size, const problem& task) {
  const int64_t channels = task.in[0].extents[1];
  const grid_extents work{task.in[0].size() / channels, channels, 16};
  launcher_ptr first = make_portable<Tag>(task, lrn_pass<T, false>{options, size, channels}, work);
  if (task.in.size() == 1) return first;
  return new in_turn(first, make_portable<Tag>(task, lrn_pass<T, true>{options, size, channels}, work),
                     static_cast<size_t>(task.in[0].size()) * sizeof(T));
}

}  // namespace tenon::detail
