#pragma once

#include "../elementwise/rounding.hpp"
#include "../shapes/narrow.hpp"
#include "../shapes/permute.hpp"
#include "gather.hpp"

namespace tenon {

// The options of `grid_sample`, besides `align_corners`. By default it interpolates, and takes zeros outside the image.
struct nearest_cell {};
struct border_padding {};
struct reflection_padding {};

namespace detail {

TENON_DETAIL_RULE(
    grid_options, ==,
    "grid_sample: its options are align_corners, nearest_cell, and one of border_padding and reflection_padding");
TENON_DETAIL_RULE(grid_shape, ==, "grid_sample: the input is [N, C, H, W], and the grid [N, height, width, 2]");
TENON_DETAIL_RULE(affine_shape, ==, "affine_grid: the matrices are [N, 2, 3]");

namespace op {

template <class... Options>
struct grid_for : reshaping {
  static constexpr axes shape(verdict& check, const axes& grid, const axes& x) {
    using given = option_set<Options...>;
    const int paddings = given::template count<border_padding> + given::template count<reflection_padding>;
    check.numbers<grid_options>(given::template unknown<align_corners, nearest_cell> - lesser(paddings, 1), 0);
    if (!check.numbers<grid_shape>(x.rank, 4) || !check.numbers<grid_shape>(grid.rank, 4)) return all_dynamic(4);
    check.sizes<grid_shape>(grid[0], x[0]);
    check.sizes<grid_shape>(grid[3], 2);
    return axes_of(surest(grid[0], x[0]), grid[1], grid[2], 2);
  }
};

struct affine_matrices : reshaping {
  static constexpr axes shape(verdict& check, const axes& theta) {
    if (!check.numbers<affine_shape>(theta.rank, 3)) return all_dynamic(4);
    check.sizes<affine_shape>(theta[1], 2);
    check.sizes<affine_shape>(theta[2], 3);
    return axes_of(theta[0], 1, 1, 2, 3);
  }
};

}  // namespace op

/// From -1 to 1 across an axis, to a place among its cells.
template <class Given>
auto place_in_image(const auto& across, const auto& extent) {
  constexpr bool aligns = Given::template has<align_corners>;
  constexpr double edge = aligns ? 0 : -0.5;
  const auto length = extent - int{aligns};
  const auto from_edge = (across + 1) / 2 * length;
  if constexpr (Given::template has<reflection_padding>) {
    const auto period = 2 * tenon::maximum(length, 1);
    const auto within = from_edge - period * tenon::floor(from_edge / period);
    return tenon::clamp(tenon::minimum(within, period - within) + edge, 0, extent - 1);
  } else if constexpr (Given::template has<border_padding>) {
    return tenon::clamp(from_edge + edge, 0, extent - 1);
  } else {
    return from_edge + edge;
  }
}

/// For places [..., 1]: the cells that each reads along a last axis, or -1 outside, and their weights.
template <class Given, class X>
auto cells_around(const X& place, const auto& extent) {
  const auto inside = [&](const auto& cell) {
    return tenon::cast<int64_t>(tenon::where((cell >= 0) & (cell < extent), cell, -1));
  };
  if constexpr (Given::template has<nearest_cell>) {
    return std::pair(inside(tenon::round(place)), tenon::full_like(place, 1));
  } else {
    const auto tap = tenon::arange<element_t<X>>(known<2>);
    const auto below = tenon::floor(place);
    return std::pair(inside(below + tap), tenon::where(tap == 0, 1 - (place - below), place - below));
  }
}

template <bool Aligns>
struct cell_centres : same_rule {
  static void fill(span<const geometry> /*in*/, auto out) {
    const auto count = static_cast<double>(out.size());
    tabulate(out,
             [&](int64_t cell) { return (2 * static_cast<double>(cell) + 1 - count) / std::fmax(count - Aligns, 1); });
  }
};

}  // namespace detail

/// Reads x [N, C, H, W] at the points of grid [N, height, width, 2] -> [N, C, height, width]. A point is (across,
/// down), from (-1, -1) at the top left to (1, 1).
template <class... Options, Expression X>
auto grid_sample(const X& x, const Expression auto& grid) {
  using namespace detail;
  using given = option_set<Options...>;
  using wide = computed<element_t<X>>;
  const auto checked = detail::apply(op::grid_for<Options...>{}, grid, x);
  if constexpr (decltype(checked)::valid) {
    const auto points = cast<wide>(checked);
    const auto along = [&](const auto& across, const auto& size) {
      const auto extent = cast<wide>(size);
      return cells_around<given>(place_in_image<given>(across, extent), extent);
    };
    const auto [rows, row_weights] = along(slice<3, 1, 2>(points), extent_of<2>(x));
    const auto [columns, column_weights] = along(slice<3, 0, 1>(points), extent_of<3>(x));
    const auto row = unsqueeze<4>(rows);
    const auto column = unsqueeze<3>(columns);
    const auto pixel = (places_along<0>(row) * extent_of<2>(x) + row) * extent_of<3>(x) + column;
    const auto cells = take<0>(flatten<0, 2>(permute<0, 2, 3, 1>(x)), where((row < 0) | (column < 0), -1, pixel));
    const auto weights = unsqueeze<5>(unsqueeze<4>(row_weights) * unsqueeze<3>(column_weights));
    return cast<element_t<X>>(permute<0, 3, 1, 2>(sum<3, 4>(as_type<wide>(cells) * weights)));
  } else {
    return unknown_like<4>(x);
  }
}

/// The grid [N, height, width, 2] of matrices [N, 2, 3] times (across, down, 1). Its one option is `align_corners`.
template <std::same_as<align_corners>... Aligned, Expression X>
auto affine_grid(const X& theta, const detail::SizeLike auto& height, const detail::SizeLike auto& width) {
  using namespace detail;
  using wide = computed<element_t<X>>;
  const auto matrices = cast<wide>(detail::apply(op::affine_matrices{}, theta));
  const auto centres = [](const auto& size) {
    return unsqueeze<1>(table_of<wide>(cell_centres<(sizeof...(Aligned) > 0)>{}, carrier_of(size)));
  };
  return cast<element_t<X>>(centres(width) * select<-1>(matrices, known<0>) +
                            unsqueeze<2>(centres(height)) * select<-1>(matrices, known<1>) +
                            select<-1>(matrices, known<2>));
}

}  // namespace tenon
