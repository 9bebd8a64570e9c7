#pragma once

#include "../indexing/scatter.hpp"
#include "../shapes/permute.hpp"

// Sliding windows as tensors of their own.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(unfold_options, ==,
                  "unfold and fold: they need a window, and take stride, padding, padding_end and dilation; fold takes "
                  "output_size too");
TENON_DETAIL_RULE(fold_windows, ==, "fold: the input is [N, C * the cells of a window, the number of windows]");

/// For x [N, C, spatial...]: [the cells of a window, the windows], each a place among its pixels, or -1 in the padding.
template <bool Folds, class... Options>
struct window_cells {
  using given = option_set<Options...>;

  static constexpr sliding read(verdict& check, int rank) {
    const int others = given::template unknown<window<1>, stride<1>, padding<0>, padding_end<0>, dilation<1>>;
    check.numbers<unfold_options>(
        others - (Folds ? given::template count<output_size<1>> : 0) + (given::template has<window<1>> ? 0 : 1), 0);
    return read_sliding<given>(check, rank - 2, given::template numbers<window<1>>(axes_of(1)), axes_of(1));
  }

  static constexpr axes shape(verdict& check, const axes& x) {
    if (!has_spatial_axes(check, x.rank)) return all_dynamic(2);
    const sliding how = read(check, x.rank);
    int64_t count = 1;
    for (int axis = 0; axis < how.rank; ++axis)
      count = times(count, how.along[axis].positions(check, x[axis + 2], false));
    return axes_of(how.cells(), count);
  }

  static void fill(span<const geometry> in, span<int64_t> out) {
    verdict unused;
    const axes& x = in[0].extents;
    const sliding how = read(unused, x.rank);
    const int64_t count = shape(unused, x)[1];
    tabulate(out, [&](int64_t place) {
      int64_t pixel = 0;
      int64_t cell = place / count;
      int64_t position = place % count;
      for (int axis = how.rank; axis-- > 0;) {
        const slide& along = how.along[axis];
        const int64_t positions = along.positions(unused, x[axis + 2], false);
        const int64_t at = position % positions * along.stride - along.before + cell % along.size * along.dilation;
        if (at < 0 || at >= x[axis + 2]) return int64_t{-1};
        pixel += at * x.product(axis + 3, x.rank);
        cell /= along.size;
        position /= positions;
      }
      return pixel;
    });
  }
};

/// [the windows, their cells], as places along an axis.
template <int Axis, int64_t Length, int64_t Step>
struct frame_cells {
  static constexpr axes shape(verdict& check, const axes& x) {
    const int64_t extent = extent_rule<Axis>::shape(check, x)[0];
    check.numbers<option_positive>(lesser(Length, Step), 1);
    return axes_of(slide{Length, Step}.positions(check, extent, false), greater(Length, 1));
  }

  static void fill(span<const geometry> /*in*/, span<int64_t> out) {
    tabulate(out, [](int64_t place) { return place / Length * Step + place % Length; });
  }
};

namespace op {

/// [N, C * cells, windows] as [N, C, cells, windows], by a table of `window_cells`.
struct by_window_cells : reshaping {
  static constexpr axes shape(verdict& check, const axes& x, const axes& cells) {
    if (!check.numbers<fold_windows>(x.rank, 3)) return all_dynamic(4);
    if (x[1] >= 0) check.numbers<fold_windows>(x[1], x[1] / cells[0] * cells[0]);
    check.sizes<fold_windows>(x[2], cells[1]);
    return axes_of(x[0], x[1] < 0 ? dynamic : x[1] / cells[0], cells[0], x[2]);
  }
};

}  // namespace op
}  // namespace detail

/// Each window of x [N, C, spatial...] as a column: [N, C * the cells of a window, the number of windows].
template <class... Options>
auto unfold(const Expression auto& x) {
  using namespace detail;
  const auto cells = table_of<int64_t>(window_cells<false, Options...>{}, x);
  if constexpr (decltype(cells)::valid) {
    return flatten<1, 2>(take<2>(flatten<2>(x), cells));
  } else {
    return unsqueeze<0>(cast<element_t<decltype(x)>>(cells));
  }
}

/// The windows of one axis, as PyTorch's Tensor.unfold: that axis counts them, and a new last one has their cells.
template <int Axis, std::int64_t Length, std::int64_t Step, Expression X>
auto unfold(const X& x) {
  using namespace detail;
  return movedim<resolve_axis(Axis, rank_of<X>) + 1, -1>(
      take<Axis>(x, table_of<int64_t>(frame_cells<Axis, Length, Step>{}, x)));
}

/// The opposite of `unfold`, which adds where windows overlap. It takes a size for each spatial axis of the result, or
/// the option `output_size`, in which one number stands for two axes.
template <class... Options, Expression X, detail::SizeLike... Given>
auto fold(const X& x, const Given&... sizes) {
  using namespace detail;
  if constexpr (sizeof...(Given) == 0) {
    constexpr axes wanted = option_set<Options...>::template numbers<output_size<1>>({});
    static_assert(wanted.rank > 0, "fold: give the result's spatial sizes, or the option output_size");
    if constexpr (wanted.rank == 3) {
      return fold<Options...>(x, known<wanted[0]>, known<wanted[1]>, known<wanted[2]>);
    } else if constexpr (wanted.rank > 0) {
      return fold<Options...>(x, known<wanted[0]>, known<wanted[wanted.rank - 1]>);
    } else {
      return detach(x);
    }
  } else {
    const auto cells = table_of<int64_t>(window_cells<true, Options...>{}, with_extents(false, 1, 1, sizes...));
    const auto terms = detail::apply(op::by_window_cells{}, x, cells);
    const auto image = with_extents(false, extent_of<0>(terms), extent_of<1>(terms), sizes...);
    const auto pixels = summed_into({2, true}, terms, cells, flatten<2>(image));
    return cast<element_t<X>>(detail::apply(op::reshape_like<-1>{{}, -1}, pixels, image));
  }
}

}  // namespace tenon
