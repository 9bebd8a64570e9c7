#pragma once

#include "sliding.hpp"

namespace tenon::detail {

TENON_DETAIL_RULE(pool_has_window, ==, "pooling: it needs one window<...> option");
TENON_DETAIL_RULE(pool_padding, <=, "pooling: padding must be at most half the window");
TENON_DETAIL_RULE(pool_cells, <=, "pooling: a window has at most 2^24 cells");
TENON_DETAIL_RULE(resampled_not_empty, >=, "pooling and upsampling: a spatial axis must have at least one cell");

/// A pooling's options, which its two passes share.
template <class... Options>
struct pool_settings {
  using given = option_set<Options...>;

  static constexpr sliding read(verdict& check, int rank) {
    check.numbers<pool_has_window>(lesser(given::template count<window<1>>, 1), 1);
    const axes sizes = given::template numbers<window<1>>(axes_of(1));
    const sliding result = read_sliding<given>(check, rank - 2, sizes, sizes);
    for (const slide& along : result.along) {
      check.numbers<option_positive>(along.size, 1);
      check.numbers<pool_padding>(greater(along.before, along.after), along.size / 2);
    }
    check.numbers<pool_cells>(result.cells(), int64_t{1} << 24);
    return result;
  }

  static constexpr sliding of(int rank) {
    verdict unused;
    return read(unused, rank).in_three_axes();
  }

  static constexpr axes shape(verdict& check, const axes& x) {
    if (!has_spatial_axes(check, x.rank)) return all_dynamic(x.rank);
    const sliding how = read(check, x.rank);
    axes y = x;
    for (int axis = 0; axis < how.rank; ++axis) {
      check.sizes<resampled_not_empty>(x[axis + 2], 1);
      y[axis + 2] = how.along[axis].positions(check, x[axis + 2], given::template has<ceil_mode>);
    }
    return y;
  }
};

/// x with the spatial extents given, one for each axis or one for all.
constexpr axes with_spatial_extents(verdict& check, axes x, const axes& sizes) {
  if (!has_spatial_axes(check, x.rank)) return all_dynamic(x.rank);
  for (int axis = 2; axis < x.rank; ++axis) {
    check.sizes<resampled_not_empty>(x[axis], 1);
    x[axis] = number_for(check, sizes, axis - 2, x.rank - 2);
    if (!check.numbers<option_positive>(x[axis], 1)) x[axis] = dynamic;
  }
  return x;
}

/// The cells of `in` that cell `place` of `out` covers in an adaptive pooling, or the other way round.
struct covered {
  TENON_HOST_DEVICE covered(int64_t place, int64_t in, int64_t out)
      : first(place * in / out), end(divide_up((place + 1) * in, out)) {}

  int64_t first;
  int64_t end;
};

}  // namespace tenon::detail
