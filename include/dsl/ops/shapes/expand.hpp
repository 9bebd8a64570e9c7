#pragma once

#include "../reductions/reduce.hpp"
#include "sizes.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(expanded_extent, ==, "expand: the axis must have extent 1");
TENON_DETAIL_RULE(expanded_rank, <=, "expand: give a size for each axis");
TENON_DETAIL_RULE(expanded_size, ==, "expand: an axis must have its size already, or extent 1");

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

/// To the extents of input 1.
struct expand_to : repeating {
  static constexpr axes shape(verdict& check, const axes& x, axes like) {
    if (!check.numbers<expanded_rank>(x.rank, like.rank)) return like;
    for (int back = 1; back <= x.rank; ++back) {
      if (x[x.rank - back] != 1) check.sizes<expanded_size>(x[x.rank - back], like[like.rank - back]);
    }
    return like;
  }
};

}  // namespace op
}  // namespace detail

/// Repeats x along `Axis`, whose extent is 1, as often as `like` is long along `LikeAxis`, or as it says if it is a
/// size. Nothing is copied.
template <int Axis, int LikeAxis = 0, class Like>
requires Expression<Like> || detail::SizeLike<Like>
auto expand(const Expression auto& x, const Like& like) {
  if constexpr (detail::SizeLike<Like>) {
    return detail::apply(detail::op::expand<Axis, 0>{}, x, detail::carrier_of(like));
  } else {
    return detail::apply(detail::op::expand<Axis, LikeAxis>{}, x, like);
  }
}

/// Broadcasts x to these sizes.
template <Expression X, detail::SizeLike... Given>
auto expand(const X& x, const Given&... sizes) {
  return detail::apply(detail::op::expand_to{}, x, detail::with_extents(false, sizes...));
}

}  // namespace tenon
