#pragma once

#include <cmath>

#include "../shapes/sizes.hpp"
#include "pooling.hpp"
#include "resample.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(upsample_options, ==,
                  "upsample: its options are scale_factor, output_size, and unless it is the nearest form "
                  "align_corners and antialias");
TENON_DETAIL_RULE(
    upsample_one_size, ==,
    "upsample: give one of scale_factor, output_size, and a tensor to match or a size for each spatial axis");
TENON_DETAIL_RULE(upsample_like, ==, "upsample: the tensor to match must have as many axes as the input");

/// `Taps` cells of an axis make one of the result: 1 for the nearest, 2 for linear and 4 for cubic.
template <int Taps, class... Options>
struct upsample_rule {
  using given = option_set<Options...>;
  static constexpr const char* name = Taps == 1   ? "upsample_nearest"
                                      : Taps == 2 ? "upsample_linear"
                                                  : "upsample_bicubic";
  static constexpr bool copies = Taps == 1;

  static constexpr int axis_count(int rank) { return rank - 2; }

  static constexpr axes shape(verdict& check, const axes& x, const std::same_as<axes> auto&... like) {
    constexpr int sizes = given::template count<scale_factor<1>> + given::template count<output_size<1>>;
    constexpr int filters = given::template count<align_corners> + given::template count<antialias>;
    check.numbers<option_once>(given::most_repeats(), 1);
    check.numbers<upsample_options>(given::template unknown<scale_factor<1>, output_size<1>> - (Taps > 1 ? filters : 0),
                                    0);
    check.numbers<upsample_one_size>(sizes + static_cast<int>(sizeof...(like)), 1);
    (check.numbers<upsample_like>(like.rank, x.rank), ...);
    axes y = with_spatial_extents(check, x, given::template numbers<output_size<1>>(axes_of(1)));
    for (int axis = 2; axis < x.rank && !check.failed(); ++axis) {
      ((y[axis] = like[axis]), ...);
      if (!is_scaled) continue;
      const double factor = factor_for(check, axis, x.rank);
      check.numbers<option_positive>(factor > 0 ? 1 : 0, 1);
      y[axis] = x[axis] < 0 && factor != 1 ? dynamic : static_cast<int64_t>(static_cast<double>(x[axis]) * factor);
      check.sizes<resampled_not_empty>(y[axis], 1);
    }
    return check.failed() ? all_dynamic(x.rank) : y;
  }

  static cell_sources sources(const resampled_axis& axis, int64_t cell) {
    verdict unused;
    const double factor = is_scaled ? factor_for(unused, axis.rank - 1 - axis.from_back, axis.rank) : 0;
    if (axis.in == axis.out && Taps < 4 && !given::template has<antialias>) return one_run({cell, 1});
    if constexpr (Taps == 1) {
      if (axis.out == 2 * axis.in || (is_scaled && factor == std::floor(factor)))
        return one_run({cell / (axis.out / axis.in), 1});
      // PyTorch finds the cell in `float`, which at some sizes picks another than exact arithmetic would.
      const float step =
          is_scaled ? static_cast<float>(1 / factor) : static_cast<float>(axis.in) / static_cast<float>(axis.out);
      return one_run({lesser(static_cast<int64_t>(static_cast<float>(cell) * step), axis.in - 1), 1});
    } else {
      // A step of the result is `cells / steps` cells. Dividing last keeps a place exact where it is a whole number.
      constexpr int64_t ends = given::template has<align_corners> ? 1 : 0;
      const bool by_factor = is_scaled && ends == 0;
      const double cells = by_factor ? 1 : static_cast<double>(axis.out > ends ? axis.in - ends : 0);
      const double steps = by_factor ? factor : static_cast<double>(greater(axis.out - ends, 1));
      const double centre = (static_cast<double>(cell) + 0.5) * cells / steps;
      if (given::template has<antialias>) return smoothed(axis.in, centre, std::fmax(cells / steps, 1));
      return interpolated(axis.in, ends == 1 ? static_cast<double>(cell) * cells / steps : centre - 0.5);
    }
  }

 private:
  static constexpr bool is_scaled = given::template has<scale_factor<1>>;

  static constexpr double factor_for(verdict& check, int axis, int rank) {
    return same_bits<double>(
        number_for(check, given::template numbers<scale_factor<1>>(axes_of(0)), axis - 2, rank - 2));
  }

  /// A triangle, or Keys's cubic with this slope at a distance of 1.
  static double weight_at(double offset, double slope) {
    const double d = std::fabs(offset);
    if (2 * d >= Taps) return 0;
    return Taps == 2 ? 1 - d
           : d < 1   ? ((slope + 2) * d - (slope + 3)) * d * d + 1
                     : (((d - 5) * d + 8) * d - 4) * slope;
  }

  /// Past an edge, the cell at the edge stands in.
  static cell_sources interpolated(int64_t extent, double place) {
    if (Taps == 2) place = std::fmin(std::fmax(place, 0), static_cast<double>(extent - 1));
    cell_sources runs;
    const int64_t first = static_cast<int64_t>(std::floor(place)) + 1 - Taps / 2;
    for (int64_t source = first; source < first + Taps; ++source) {
      const double weight = weight_at(static_cast<double>(source) - place, -0.75);
      if (weight != 0) runs.push_back({lesser(greater(source, 0), extent - 1), 1, weight});
    }
    return runs;
  }

  /// Pillow's filter: it is so many times as wide, and ends at the edges.
  static cell_sources smoothed(int64_t extent, double centre, double width) {
    cell_sources runs;
    double total = 0;
    const int64_t end = lesser(std::llround(centre + Taps * width / 2), extent);
    for (int64_t source = greater(std::llround(centre - Taps * width / 2), 0); source < end; ++source) {
      const double weight = weight_at((static_cast<double>(source) + 0.5 - centre) / width, -0.5);
      if (weight != 0) total += runs.push_back({source, 1, weight}).weight;
    }
    for (cell_run& run : runs) run.weight /= total;
    return runs;
  }
};

template <int Taps, class... Options, class... Like>
auto upsampled(const auto& x, const Like&... like) {
  const op::resample<upsample_rule<Taps, Options...>> resizing;
  if constexpr (sizeof...(Like) > 0 && (SizeLike<Like> && ...)) {
    return detail::apply(resizing, x, with_extents(false, 1, 1, like...));
  } else {
    return detail::apply(resizing, x, like...);
  }
}

/// Nothing, a tensor to match, or a size for each spatial axis.
template <class... Like>
concept NewExtents = (SizeLike<Like> && ...) || (sizeof...(Like) == 1 && (Expression<Like> && ...));

}  // namespace detail

/// Repeats the cells of x [N, C, spatial...]. The new extents come from `scale_factor`, from `output_size`, from sizes,
/// or from the spatial axes of a tensor. They may be smaller too.
template <class... Options, class... Like>
requires detail::NewExtents<Like...>
auto upsample_nearest(const Expression auto& x, const Like&... like) {
  return detail::upsampled<1, Options...>(x, like...);
}

/// Likewise, interpolating: linear, bilinear or trilinear by the rank of x. It also takes `align_corners` and
/// `antialias`.
template <class... Options, class... Like>
requires detail::NewExtents<Like...>
auto upsample_linear(const Expression auto& x, const Like&... like) {
  return detail::upsampled<2, Options...>(x, like...);
}

/// Likewise, by cubics.
template <class... Options, class... Like>
requires detail::NewExtents<Like...>
auto upsample_bicubic(const Expression auto& x, const Like&... like) {
  return detail::upsampled<4, Options...>(x, like...);
}

}  // namespace tenon
