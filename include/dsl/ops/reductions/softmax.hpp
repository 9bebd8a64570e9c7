#pragma once

#include "../elementwise/powers.hpp"
#include "../shapes/reshape.hpp"
#include "extremes.hpp"

namespace tenon {
namespace detail {
namespace op {

struct any_softmax {
  static constexpr short_floats takes = short_floats::on_tensor_cores;

  [[nodiscard]] reduction_extents extents_of(const geometry& x) const {
    return split_at(x, {1U << resolve_axis(axis, x.rank())});
  }

  int axis;
  bool logarithm;
};

template <int Axis, bool Logarithm>
struct softmax : floating_op {
  static constexpr op_traits traits{.name = Logarithm ? "log_softmax" : "softmax"};
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr int64_t most_unplanned = 1024;

  static constexpr axes shape(verdict& check, const axes& x) {
    resolve_axis(check, Axis, x.rank);
    return x;
  }

  template <size_t, class Y>
  [[nodiscard]] auto derivative(const Y& dy, const Y& y, const auto& x) const {
    using T = element_t<Y>;
    const auto& slope = as_type<computed<T>>(dy);
    if constexpr (!Logarithm) {
      const auto& weights = as_type<computed<T>>(y);
      return tenon::cast<T>(weights * (slope - tenon::sum<Axis, keep_dims>(slope * weights)));
    } else if constexpr (ShortFloat<T>) {
      // The exponential of a logarithm in 16 bits would have too few digits.
      const auto powers =
          tenon::exp(tenon::cast<float>(x) - tenon::cast<float>(tenon::detach(tenon::amax<Axis, keep_dims>(x))));
      return tenon::cast<T>(slope -
                            powers * (tenon::sum<Axis, keep_dims>(slope) / tenon::sum<Axis, keep_dims>(powers)));
    } else {
      return dy - tenon::exp(y) * tenon::sum<Axis, keep_dims>(dy);
    }
  }

  static auto general() { return any_softmax{Axis, Logarithm}; }
};

}  // namespace op

/// Any dense layout is [outer, length, inner] around the axis.
struct softmax_arrangement {
  static void arrange(span<geometry> in, span<geometry> out) { out[0] = in[0] = packed(in[0].extents, in[0].order()); }
};

}  // namespace detail

/// exp(x) / sum(exp(x)) along an axis.
template <int Axis>
auto softmax(const Expression auto& x) {
  return detail::apply(detail::op::softmax<Axis, false>{}, x);
}

/// x - log(sum(exp(x))) along an axis. It stays accurate for huge x.
template <int Axis>
auto log_softmax(const Expression auto& x) {
  return detail::apply(detail::op::softmax<Axis, true>{}, x);
}

}  // namespace tenon
