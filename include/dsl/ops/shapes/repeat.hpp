#pragma once

#include "../indexing/sort.hpp"
#include "../reductions/cumulative.hpp"
#include "expand.hpp"
#include "ranges.hpp"

// Ops that reorder or repeat the cells of an axis.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(repeat_rank, >=, "repeat: give a count for each axis");
TENON_DETAIL_RULE(repeat_counts, ==,
                  "repeat_interleave: the counts must be a vector with one for each cell of the axis");

inline constexpr index_wording repeat_count_wording{"repeat_interleave", "the count", ", the size that was given",
                                                    index_wording::start};
inline constexpr index_wording repeat_total_wording{"repeat_interleave", "the sum of the counts",
                                                    "must be the size that was given", index_wording::condition};

template <int Axis>
struct reversing : extent_rule<Axis> {
  static void fill(span<const geometry> /*in*/, span<int64_t> out) {
    tabulate(out, [&](int64_t place) { return static_cast<int64_t>(out.size()) - 1 - place; });
  }
};

namespace op {

/// It is its own opposite.
template <int Axis>
struct flip : gather<Axis, true> {
  static constexpr bool ignores_shapes = false;

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& /*x*/, const auto& places) const {
    return detail::apply(*this, dy, places);
  }
};

/// By `shift` plus the size of input 1, in the direction of `sign`.
template <int Axis>
struct roll : op_defaults {
  static constexpr op_traits traits{.name = "roll", .shape_only = 0b10};

  static constexpr axes shape(verdict& check, const axes& x, const axes& /*size*/) {
    extent_rule<Axis>::shape(check, x);
    return x;
  }

  void list_moves(span<const geometry> in, span<const geometry> out, vector<box_move>& moves) const {
    const int axis = resolve_axis(Axis, in[0].rank());
    const int64_t count = in[0].extents[axis];
    const int64_t leaving = count == 0 ? 0 : (sign * (shift % count + in[1].size() % count) + 2 * count) % count;
    const box from{in[0]};
    const box to{out[0]};
    moves.push_back({0, from.narrowed(axis, 0, count - leaving), to.narrowed(axis, leaving, count - leaving)});
    if (leaving > 0) moves.push_back({0, from.narrowed(axis, count - leaving, leaving), to.narrowed(axis, 0, leaving)});
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& /*x*/, const auto& size) const {
    return detail::apply(roll{{}, shift, -sign}, dy, size);
  }

  int64_t shift;
  int64_t sign = 1;
};

}  // namespace op

/// Repeats an axis as a whole, or else each of its cells.
template <int Axis, bool EachCell, class X, class Count>
auto repeated(const X& x, const Count& count) {
  if constexpr (std::is_same_v<Count, size_value<size_leaf<1>>>) {
    return hold<context_t<X>>(x);
  } else {
    constexpr int added = Axis + int{EachCell};
    return tenon::flatten<Axis, Axis + 1>(tenon::expand<added>(tenon::unsqueeze<added>(x), count));
  }
}

template <int Axis, class... Rest>
auto repeated_from(const auto& x, const auto& count, const Rest&... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return repeated<Axis, false>(x, count);
  } else {
    return repeated<Axis, false>(repeated_from<Axis + 1>(x, rest...), count);
  }
}

}  // namespace detail

/// Reverses the order along these axes.
template <int Axis, int... More>
auto flip(const Expression auto& x) {
  if constexpr (sizeof...(More) > 0) {
    return flip<More...>(flip<Axis>(x));
  } else {
    return detail::apply(detail::op::flip<Axis>{}, x, detail::table_of<std::int64_t>(detail::reversing<Axis>{}, x));
  }
}

/// Moves the cells of each of these axes towards its end, or with a negative shift towards its start. Those that leave
/// on one side come back on the other.
template <int Axis, int... More, detail::SizeLike Shift, detail::SizeLike... Shifts>
requires(sizeof...(More) == sizeof...(Shifts)) auto roll(const Expression auto& x, const Shift& shift,
                                                         const Shifts&... shifts) {
  using namespace detail;
  if constexpr (sizeof...(More) > 0) {
    return roll<More...>(roll<Axis>(x, shift), shifts...);
  } else if constexpr (Size<Shift>) {
    return detail::apply(op::roll<Axis>{{}, 0}, x, carrier_of(shift));
  } else {
    return detail::apply(op::roll<Axis>{{}, static_cast<int64_t>(shift)}, x, carrier_of(0));
  }
}

/// Copies of x, so many along each axis. More counts than axes add axes in front.
template <Expression X, detail::SizeLike First, detail::SizeLike... Rest>
auto repeat(const X& x, const First& first, const Rest&... rest) {
  constexpr int count = 1 + sizeof...(Rest);
  detail::expect<detail::repeat_rank, count, detail::rank_of<X>>();
  if constexpr (count > detail::rank_of<X>) {
    return repeat(unsqueeze<0>(x), first, rest...);
  } else {
    return detail::repeated_from<0>(x, first, rest...);
  }
}

template <std::int64_t... Counts>
auto repeat(const Expression auto& x) {
  return repeat(x, known<Counts>...);
}

/// Each cell of an axis so many times in a row.
template <int Axis, Expression X>
auto repeat_interleave(const X& x, const detail::SizeLike auto& count) {
  return detail::repeated<(Axis < 0 ? Axis + detail::rank_of<X> : Axis), true>(x, count);
}

/// Likewise with a vector of counts, which must add up to `total`.
template <int Axis>
auto repeat_interleave(const Expression auto& x, const Expression auto& counts, const detail::SizeLike auto& total) {
  using namespace detail;
  const auto size = size_by<same_rule>(carrier_of(total));
  const auto each = detail::apply(op::matching<repeat_counts>{}, counts, extent_of<Axis>(x).carrier);
  const auto checked = checked_along<0>(repeat_count_wording, each, (size + 1).carrier);
  const auto ends = provided(repeat_total_wording, sum(checked) == size, cumsum<0>(checked));
  return index_select<Axis>(x, searchsorted(ends, arange(total), {.right = true}));
}

}  // namespace tenon
