#pragma once

#include "../core/elements.hpp"
#include "boxes.hpp"
#include "sliding.hpp"

namespace tenon {

/// As the stop of a slice: past the last cell.
inline constexpr std::int64_t to_end = (std::numeric_limits<std::int64_t>::max)();

namespace detail {

TENON_DETAIL_RULE(slice_step, >=, "slice: the step must be at least 1");
TENON_DETAIL_RULE(slice_rank, >=, "slice, split and concat: the tensor must have at least one axis");
TENON_DETAIL_RULE(split_total, ==, "split: the sizes must add up to the extent of the axis");

namespace op {

/// Backward, it puts input 0 among zeros with the extents of input 1. Unless `Total` is dynamic, it is a part of a
/// split, and the axis has that extent.
template <int Axis, int64_t Start, int64_t Stop, int64_t Step, int64_t Total = dynamic, bool Backward = false>
struct slice : moves_boxes {
  static int64_t start_of(const geometry& whole, size_t /*output*/) {
    return Start * whole.strides[resolve_axis(Axis, whole.rank())];
  }

  // Only a split's parts stay in place. A lone slice would keep all the rest alive.
  static constexpr op_traits traits{.name = Backward ? "slice_gradient" : "slice",
                                    .shape_only = 0b10,
                                    .is_identity_if_same_extents = true,
                                    .part_start = Total == dynamic || Backward ? nullptr : &start_of};

  static constexpr axes shape(verdict& check, axes x) {
    const int axis = resolve_axis(check, Axis, x.rank);
    if (!check.numbers<slice_rank>(x.rank, 1) || !check.numbers<slice_step>(Step, 1)) return x;
    check.sizes<split_total>(Total, x[axis]);
    const int64_t extent = Total != dynamic ? Total : x[axis];
    if (extent != dynamic) {
      x[axis] = divide_up(greater(within(Stop, extent) - within(Start, extent), 0), greater(Step, 1));
    }
    return x;
  }

  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& x) { return x; }

  template <class T>
  void list(const problem& task, box_copies& copies) const {
    const box whole{Backward ? task.out[0] : task.in[0]};
    const box part{Backward ? task.in[0] : task.out[0]};
    const int axis = resolve_axis(Axis, whole.layout.rank());
    const box chosen = whole.narrowed(axis, within(Start, whole.layout.extents[axis]), part.layout.extents[axis], Step);
    const T zero{};
    if (Backward) copies.fill(whole.layout, &zero);
    copies.copy(0, Backward ? part : chosen, Backward ? chosen : part);
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x) const {
    return apply(slice<Axis, Start, Stop, Step, Total, true>{}, dy, x);
  }

 private:
  static constexpr int64_t within(int64_t place, int64_t extent) {
    return lesser(greater(from_front(place, extent), 0), extent);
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
