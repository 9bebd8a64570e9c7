#pragma once

#include "../../core/layout.hpp"
#include "../options.hpp"

namespace tenon::detail {

TENON_DETAIL_RULE(spatial_rank_low, >=, "conv and pooling: the input is [N, C, spatial...], with at least 3 axes");
TENON_DETAIL_RULE(spatial_rank_high, <=, "conv and pooling: the input is [N, C, spatial...], with at most 5 axes");
TENON_DETAIL_RULE(option_numbers, ==, "options: give one number for each spatial axis, or one for all");
TENON_DETAIL_RULE(option_positive, >=, "options: a size, factor, stride, dilation or group count must be at least 1");
TENON_DETAIL_RULE(padding_not_negative, >=, "options: padding must not be negative");
TENON_DETAIL_RULE(window_fits, >=, "conv and pooling: the padded input must be at least as long as the dilated window");

inline constexpr int max_spatial_rank = 3;

/// How a window moves along one axis.
struct slide {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  ///< padding
  int64_t after = 0;

  [[nodiscard]] constexpr int64_t reach() const { return (size - 1) * dilation + 1; }

  [[nodiscard]] constexpr bool keeps_extent() const { return stride == 1 && before + after + 1 == reach(); }

  /// The number of positions. In ceil mode the last one may stick out, but must start before the data ends.
  constexpr int64_t positions(verdict& check, int64_t extent, bool ceil) const {
    if (is_dynamic(size)) return dynamic;
    if (is_dynamic(extent)) return keeps_extent() ? extent : dynamic;
    const int64_t room = extent + before + after + (ceil ? stride - 1 : 0);
    if (check.failed() || !check.numbers<window_fits>(room, reach())) return dynamic;
    const int64_t count = (room - reach()) / stride + 1;
    return ceil && (count - 1) * stride >= extent + before ? count - 1 : count;
  }
};

/// A window over the spatial axes.
struct sliding {
  int rank = 0;
  slide along[max_spatial_rank]{slide{}, slide{}, slide{}};  // with plain {}, GCC 12 may zero the items

  [[nodiscard]] constexpr int64_t cells() const { return along[0].size * along[1].size * along[2].size; }

  [[nodiscard]] constexpr bool is_dilated() const {
    return along[0].dilation != 1 || along[1].dilation != 1 || along[2].dilation != 1;
  }

  /// The same window over three axes, the added ones leading. See `with_three_spatial_axes`.
  [[nodiscard]] constexpr sliding in_three_axes() const {
    sliding result{max_spatial_rank};
    for (int axis = 0; axis < rank; ++axis) result.along[max_spatial_rank - rank + axis] = along[axis];
    return result;
  }
};

struct convolution {
  sliding window;
  int64_t groups = 1;
  bool flip = false;
};

/// [A, B, spatial...] as [A, B, D, H, W], so that one kernel serves every rank.
constexpr geometry with_three_spatial_axes(const geometry& layout) {
  geometry result{axes_of(layout.extents[0], layout.extents[1], 1, 1, 1),
                  axes_of(layout.strides[0], layout.strides[1], 0, 0, 0)};
  for (int back = 1; back <= layout.rank() - 2; ++back) {
    result.extents[5 - back] = layout.extents[layout.rank() - back];
    result.strides[5 - back] = layout.strides[layout.rank() - back];
  }
  return result;
}

constexpr bool has_spatial_axes(verdict& check, int rank) {
  return check.numbers<spatial_rank_low>(rank, 3) && check.numbers<spatial_rank_high>(rank, 2 + max_spatial_rank);
}

/// What an option's numbers say of one of `rank` spatial axes.
constexpr int64_t number_for(verdict& check, const axes& numbers, int axis, int rank) {
  if (numbers.rank != 1) check.numbers<option_numbers>(numbers.rank, rank);
  return numbers[numbers.rank == 1 ? 0 : axis];
}

/// Reads the options of a window of `sizes` over `rank` spatial axes.
template <class Options>
constexpr sliding read_sliding(verdict& check, int rank, const axes& sizes, const axes& default_stride) {
  check.numbers<option_once>(Options::most_repeats(), 1);
  const auto pick = [&](const axes& numbers, int axis) { return number_for(check, numbers, axis, rank); };
  sliding result{rank};
  for (int axis = 0; axis < rank; ++axis) {
    slide& along = result.along[axis];
    along.size = pick(sizes, axis);
    along.stride = pick(Options::template numbers<stride<1>>(default_stride), axis);
    along.dilation = pick(Options::template numbers<dilation<1>>(axes_of(1)), axis);
    along.before = pick(Options::template numbers<padding<0>>(axes_of(0)), axis);
    along.after = pick(Options::template numbers<padding_end<0>>(axes_of(along.before)), axis);
    check.sizes<option_positive>(along.size, 1);
    check.numbers<option_positive>(along.stride, 1);
    check.numbers<option_positive>(along.dilation, 1);
    check.numbers<padding_not_negative>(lesser(along.before, along.after), 0);
  }
  return result;
}

}  // namespace tenon::detail
