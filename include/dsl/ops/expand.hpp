#pragma once

#include "reduce.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(expanded_extent, ==, "expand: the axis must have extent 1");

namespace op {

template <int Axis, int LikeAxis>
struct expand : op_defaults {
  static constexpr op_traits traits{
      .name = "expand", .shape_only = 0b10, .is_view = true, .is_identity_if_same_extents = true};

  static constexpr axes shape(verdict& check, axes x, const axes& like) {
    const int axis = resolve_axis(check, Axis, x.rank);
    const int other = resolve_axis(check, LikeAxis, like.rank);
    if (check.numbers<axis_below_rank>(0, lesser(x.rank, like.rank))) check.sizes<expanded_extent>(x[axis], 1);
    x[axis] = like[other];
    return x;
  }

  static void view(const geometry& in, geometry& out) {
    out.strides = in.strides;
    out.strides[resolve_axis(Axis, in.rank())] = 0;
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x, const auto& /*like*/) const {
    return apply(sum_to{}, dy, x);
  }
};

}  // namespace op
}  // namespace detail

/// Repeats x along `Axis`, whose extent is 1, as often as `like` is long along `LikeAxis`. Nothing is copied.
template <int Axis, int LikeAxis = 0>
auto expand(const Expression auto& x, const Expression auto& like) {
  return detail::apply(detail::op::expand<Axis, LikeAxis>{}, x, like);
}

}  // namespace tenon
