#pragma once

#include "../../core/elements.hpp"
#include "../../graph/expression.hpp"
#include "../elementwise/broadcast.hpp"
#include "../windows/sliding.hpp"

namespace tenon {

/// As the stop of a slice: past the last cell.
inline constexpr std::int64_t to_end = (std::numeric_limits<std::int64_t>::max)();

namespace detail {

TENON_DETAIL_RULE(slice_step, >=, "slice: the step must be at least 1");
TENON_DETAIL_RULE(slice_rank, >=, "slice, split and concat: the tensor must have at least one axis");
TENON_DETAIL_RULE(split_total, ==, "split: the sizes must add up to the extent of the axis");

namespace op {

/// The cells start, start + step, ... of an axis. A negative start counts from the end.
struct slicing {
  static constexpr int64_t within(int64_t place, int64_t extent) {
    return lesser(greater(from_front(place, extent), 0), extent);
  }

  [[nodiscard, TENON_COLD]] TENON_LINKED box part_of(const geometry& whole, const geometry& part) const {
    const int own = resolve_axis(axis, whole.rank());
    return box{whole}.narrowed(own, within(start, whole.extents[own]), part.extents[own], step);
  }

  int64_t axis;
  int64_t start;
  int64_t step = 1;
};

/// Puts input 0 among zeros, which are input 2, with the extents of input 1.
struct slice_gradient : slicing {
  static constexpr op_traits traits{.name = "slice_gradient", .shape_only = 0b10, .is_identity_if_same_extents = true};
  static void infer(span<const geometry> in, span<geometry> out) { out[0].extents = in[1].extents; }

  void list_moves(span<const geometry> in, span<const geometry> out, vector<box_move>& moves) const {
    moves.push_back(filling(2, out[0]));
    moves.push_back({0, {in[0]}, part_of(out[0], in[0])});
  }
};

struct sliced_view : slicing, op_defaults {
  static constexpr op_traits traits{
      .name = "slice", .shape_only = 0b10, .is_view = true, .is_identity_if_same_extents = true, .is_linear = true};
  static constexpr bool ignores_shapes = true;

  void list_moves(span<const geometry> in, span<const geometry> out, vector<box_move>& moves) const {
    moves.push_back({0, part_of(in[0], out[0]), {out[0]}});
  }

  [[TENON_COLD]] TENON_LINKED static void derive(const derivation& task) {
    task.found[0] = make_node(erased<void>(slice_gradient{task.self.op.as<slicing>()}),
                              {task.dy[0], task.input(0), make_literal(task.dy[0]->element, 0)});
  }
};

struct narrow_as : sliced_view, like_second {};

/// Unless `Total` is dynamic, it is a part of a split, and the axis has that extent.
template <int Axis, int64_t Start, int64_t Stop, int64_t Step, int64_t Total = dynamic>
struct slice : sliced_view {
  slice() : sliced_view{{Axis, Start, Step}, {}} {}

  static constexpr axes shape(verdict& check, axes x) {
    const int own = resolve_axis(check, Axis, x.rank);
    if (!check.numbers<slice_rank>(x.rank, 1) || !check.numbers<slice_step>(Step, 1)) return x;
    check.sizes<split_total>(Total, x[own]);
    const int64_t extent = !is_dynamic(Total) ? Total : x[own];
    if (is_named(extent) && (Start != 0 || Stop != to_end || Step != 1)) x[own] = dynamic;
    if (!is_dynamic(extent))
      x[own] = divide_up(greater(within(Stop, extent) - within(Start, extent), 0), greater(Step, 1));
    return x;
  }
};

}  // namespace op
}  // namespace detail

/// Python's x[Start:Stop:Step] along one axis: a negative place counts from the end, and one out of range is clipped.
template <int Axis, std::int64_t Start, std::int64_t Stop = to_end, std::int64_t Step = 1>
auto slice(const Expression auto& x) {
  return detail::apply(detail::op::slice<Axis, Start, Stop, Step>{}, x);
}

}  // namespace tenon
