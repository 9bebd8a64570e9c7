#pragma once

#include "reduce.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(expanded_extent, ==, "expand: the axis must have extent 1");

namespace op {

template <int Axis, int LikeAxis>
struct expand : repeating {
  static constexpr axes shape(verdict& check, axes x, const axes& like) {
    const int axis = resolve_axis(check, Axis, x.rank);
    const int other = resolve_axis(check, LikeAxis, like.rank);
    if (check.numbers<axis_below_rank>(0, lesser(x.rank, like.rank))) check.sizes<expanded_extent>(x[axis], 1);
    x[axis] = like[other];
    return x;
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
