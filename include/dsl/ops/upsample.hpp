#pragma once

#include <cmath>

#include "pooling.hpp"
#include "resample.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(upsample_options, ==,
                  "upsample: its options are scale_factor, output_size, and for the linear form align_corners");
TENON_DETAIL_RULE(upsample_one_size, ==, "upsample: give one of scale_factor, output_size, and a tensor to match");
TENON_DETAIL_RULE(upsample_like, ==, "upsample: the tensor to match must have as many axes as the input");

template <bool Linear, class... Options>
struct upsample_rule {
  using given = option_set<Options...>;
  static constexpr const char* name = Linear ? "upsample_linear" : "upsample_nearest";
  static constexpr bool copies = !Linear;

  static constexpr int axis_count(int rank) { return rank - 2; }

  static constexpr axes shape(verdict& check, const axes& x, const std::same_as<axes> auto&... like) {
    constexpr int sizes = given::template count<scale_factor<1>> + given::template count<output_size<1>>;
    check.numbers<option_once>(given::most_repeats(), 1);
    check.numbers<upsample_options>(
        given::template unknown<scale_factor<1>, output_size<1>> - (Linear ? given::template count<align_corners> : 0),
        0);
    check.numbers<upsample_one_size>(sizes + static_cast<int>(sizeof...(like)), 1);
    (check.numbers<upsample_like>(like.rank, x.rank), ...);
    axes y = with_spatial_extents(
        check, x, given::template numbers<scale_factor<1>>(given::template numbers<output_size<1>>(axes_of(1))));
    if (check.failed()) return all_dynamic(x.rank);
    for (int axis = 2; axis < x.rank; ++axis) {
      if (given::template has<scale_factor<1>>) y[axis] = x[axis] == dynamic ? dynamic : x[axis] * y[axis];
      ((y[axis] = like[axis]), ...);
    }
    return y;
  }

  static cell_sources sources(const resampled_axis& axis, int64_t cell) {
    if constexpr (Linear) {
      const auto ratio = [](int64_t a, int64_t b) {
        return static_cast<double>(a) / static_cast<double>(greater(b, 1));
      };
      const double place = given::template has<align_corners>
                               ? ratio(cell * (axis.in - 1), axis.out - 1)
                               : ratio((2 * cell + 1) * axis.in - axis.out, 2 * axis.out);
      const auto below = static_cast<int64_t>(place);
      const double beyond = place - static_cast<double>(below);
      if (beyond <= 0 || below + 1 >= axis.in) return {{{below, 1}, {}}};
      return {{{below, 1, 1 - beyond}, {below + 1, 1, beyond}}};
    } else {
      if (given::template has<scale_factor<1>>) return {{{cell / (axis.out / axis.in), 1}, {}}};
      // PyTorch finds the cell in `float`, which at some sizes picks another than exact arithmetic would.
      const float place = static_cast<float>(cell) * (static_cast<float>(axis.in) / static_cast<float>(axis.out));
      return {{{lesser(static_cast<int64_t>(place), axis.in - 1), 1}, {}}};
    }
  }
};

}  // namespace detail

/// Repeats the cells of x [N, C, spatial...]. The new extents come from `scale_factor`, from `output_size`, or from the
/// spatial axes of `like`. They may be smaller too.
template <class... Options, Expression... Like>
requires(sizeof...(Like) <= 1) auto upsample_nearest(const Expression auto& x, const Like&... like) {
  return detail::apply(detail::op::resample<detail::upsample_rule<false, Options...>>{}, x, like...);
}

/// Likewise, interpolating: linear, bilinear or trilinear by the rank of x. It also takes `align_corners`.
template <class... Options, Expression... Like>
requires(sizeof...(Like) <= 1) auto upsample_linear(const Expression auto& x, const Like&... like) {
  return detail::apply(detail::op::resample<detail::upsample_rule<true, Options...>>{}, x, like...);
}

}  // namespace tenon
