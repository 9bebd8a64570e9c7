#pragma once

#include "powers.hpp"
#include "reduce.hpp"

namespace tenon {
namespace detail {
namespace op {

struct any_softmax {
  [[nodiscard]] reduction_extents extents_of(const geometry& x) const {
    return split_at(x, {1U << resolve_axis(axis, x.rank())});
  }

  int axis;
  bool logarithm;
};

template <int Axis, bool Logarithm>
struct softmax : floating_op {
  static constexpr op_traits traits{.name = Logarithm ? "log_softmax" : "softmax"};

  static constexpr axes shape(verdict& check, const axes& x) {
    resolve_axis(check, Axis, x.rank);
    return x;
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& y, const auto& /*x*/) const {
    if constexpr (Logarithm) {
      return dy - tenon::exp(y) * tenon::sum<Axis, keep_dims>(dy);
    } else {
      return y * (dy - tenon::sum<Axis, keep_dims>(dy * y));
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
