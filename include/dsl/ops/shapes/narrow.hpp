#pragma once

#include "../indexing/gather.hpp"
#include "ranges.hpp"
#include "slice.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(narrow_fits, <=, "narrow and select: the part must lie within the axis");
TENON_DETAIL_RULE(narrow_start_rank, ==, "narrow and select: a place that is data is one integer, with no axes");

inline constexpr index_wording narrow_wording{
    "narrow and select", "the place", ", and a negative one counts from the end of the axis", index_wording::start};

namespace op {

/// From (dy, x, the start).
struct narrow_gradient : like_second {
  static constexpr op_traits traits{.name = "slice_gradient", .shape_only = 0b110};

  [[TENON_COLD]] static void expand(const node& self, span<edge> out) {
    const slicing cells{self.op.as<narrow_gradient>().axis, self.inputs[2]->layout.size()};
    out[0] = make_node(erased<void>(slice_gradient{cells}),
                       {self.inputs[0], self.inputs[1], make_literal(self.outputs[0].element, 0)});
  }

  int64_t axis;
};

/// From x and two sizes. It becomes a slice once those are known.
template <int Axis>
struct narrow : op_defaults {
  static constexpr op_traits traits{.name = "narrow", .shape_only = 0b110, .is_linear = true};
  static constexpr bool ignores_shapes = true;

  static constexpr axes shape(verdict& check, axes x, const axes& start, const axes& length) {
    const int axis = resolve_axis(check, Axis, x.rank);
    if (!check.numbers<slice_rank>(x.rank, 1)) return x;
    check.sizes<narrow_fits>(greater(start[0], 0) + greater(length[0], 0), x[axis]);
    x[axis] = length[0];
    return x;
  }

  [[TENON_COLD]] static void expand(const node& self, span<edge> out) {
    out[0] = make_node(erased<void>(narrow_as{{{Axis, self.inputs[1]->layout.size()}, {}}, {}}),
                       {self.inputs[0], make_shape(self.outputs[0].layout.extents)});
  }

  [[TENON_COLD]] static void derive(const derivation& task) {
    task.found[0] =
        make_node(erased<void>(narrow_gradient{{}, Axis}), {task.dy[0], task.self.inputs[0], task.self.inputs[1]});
  }
};

}  // namespace op

/// The cells that come before the last `count`.
template <int Axis>
struct from_end_rule {
  static constexpr axes shape(verdict& check, const axes& x, const axes& count) {
    const int64_t extent = extent_rule<Axis>::shape(check, x)[0];
    check.sizes<narrow_fits>(count[0], extent);
    return axes_of(check.failed() || extent < 0 || count[0] < 0 ? dynamic : extent - count[0]);
  }
};

/// The number of places at which a part of this length can start.
template <int Axis>
struct starts_rule {
  static constexpr axes shape(verdict& check, const axes& x, const axes& length) {
    op::narrow<Axis>::shape(check, x, axes_of(0), length);
    const int64_t extent = x[resolve_axis(Axis, x.rank)];
    return axes_of(extent < 0 || length[0] < 0 ? dynamic : greater(extent - length[0] + 1, 0));
  }
};

}  // namespace detail

/// So many cells of an axis from `start` on; a negative start counts from the end. If that is a size, the result is a
/// view. It may also be an integer with no axes, such as a number that is an argument: one plan then serves all starts.
template <int Axis, Expression X, class Start>
requires Expression<Start> || detail::SizeLike<Start>
auto narrow(const X& x, const Start& start, const detail::SizeLike auto& length) {
  using namespace detail;
  if constexpr (Size<Start>) {
    return detail::apply(op::narrow<Axis>{}, x, carrier_of(start), carrier_of(length));
  } else if constexpr (Scalar<Start>) {
    const auto place = static_cast<int64_t>(start);
    const auto before = size_by<from_end_rule<Axis>>(x, carrier_of(greater(-place, 0)));
    return narrow<Axis>(x, before * int{place < 0} + greater(place, 0), length);
  } else {
    expect<narrow_start_rank, rank_of<Start>, 0>();
    const auto starts = size_by<starts_rule<Axis>>(x, carrier_of(length));
    const auto wrapped = start + extent_of<Axis>(x);
    const auto first =
        checked_along<0>(narrow_wording, where((start < 0) & (wrapped >= 0), wrapped, start), starts.carrier);
    return take<Axis>(x, arange(length) + flatten<0, -1>(first));
  }
}

/// One cell of an axis, without that axis: Python's x[index].
template <int Axis, class Index>
requires Expression<Index> || detail::SizeLike<Index>
auto select(const Expression auto& x, const Index& index) { return squeeze<Axis>(narrow<Axis>(x, index, known<1>)); }

}  // namespace tenon
