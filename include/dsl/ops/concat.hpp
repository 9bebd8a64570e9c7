#pragma once

#include "elementwise.hpp"
#include "reshape.hpp"
#include "slice.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(concat_rank, ==, "concat and stack: all parts must have the same number of axes");
TENON_DETAIL_RULE(concat_extent, ==, "concat and stack: the parts must have the same extents on all other axes");
TENON_DETAIL_RULE(concat_count, <=, "concat and stack: they take at most 63 parts at once");

namespace op {

/// The part of dy (input 0) that belongs to the last of the other inputs, which are the first parts of a concat.
template <int Axis>
struct concat_share : moves_boxes {
  static constexpr op_traits traits{
      .name = "slice", .shape_only = ~std::uint64_t{1}, .is_identity_if_same_extents = true};

  static constexpr axes shape(verdict& /*check*/, axes dy, const std::same_as<axes> auto&... parts) {
    ((dy = parts), ...);
    return dy;
  }

  template <class T>
  void list(const problem& task, box_copies& copies) const {
    const int axis = resolve_axis(Axis, task.out[0].rank());
    int64_t first = 0;
    for (size_t input = 1; input + 1 < task.in.size(); ++input) first += task.in[input].extents[axis];
    copies.copy(0, box{task.in[0]}.narrowed(axis, first, task.out[0].extents[axis]), {task.out[0]});
  }
};

template <int Axis>
struct concat : moves_boxes {
  static constexpr op_traits traits{.name = "concat"};

  static constexpr axes shape(verdict& check, axes y, const std::same_as<axes> auto&... rest) {
    const int joined = resolve_axis(check, Axis, y.rank);
    check.numbers<slice_rank>(y.rank, 1);
    check.numbers<concat_count>(1 + sizeof...(rest), 63);
    for (const axes& part : std::initializer_list<axes>{rest...}) {
      if (!check.numbers<concat_rank>(part.rank, y.rank)) break;
      for (int axis = 0; axis < y.rank; ++axis) {
        if (axis == joined) {
          y[axis] = y[axis] == dynamic || part[axis] == dynamic ? dynamic : y[axis] + part[axis];
        } else if (check.sizes<concat_extent>(part[axis], y[axis])) {
          y[axis] = greater(y[axis], part[axis]);
        }
      }
    }
    return y;
  }

  template <class T>
  void list(const problem& task, box_copies& copies) const {
    const int axis = resolve_axis(Axis, task.out[0].rank());
    int64_t first = 0;
    for (size_t input = 0; input < task.in.size(); first += task.in[input++].extents[axis]) {
      copies.copy(input, {task.in[input]}, box{task.out[0]}.narrowed(axis, first, task.in[input].extents[axis]));
    }
  }

  template <size_t Input>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto&... parts) const {
    return share_of(dy, pack_of(parts...), std::make_index_sequence<Input + 1>{});
  }

 private:
  template <size_t... Place>
  static auto share_of(const auto& dy, const auto& parts, std::index_sequence<Place...> /*so_far*/) {
    return apply(concat_share<Axis>{}, dy, item_at<Place>(parts)...);
  }
};

}  // namespace op
}  // namespace detail

/// Joins tensors along an axis that they have. Their types promote.
template <int Axis, Expression... X>
requires(sizeof...(X) > 0) auto concat(const X&... x) {
  return detail::apply(detail::op::concat<Axis>{}, detail::as_type<detail::promoted<detail::element_t<X>...>>(x)...);
}

/// Joins tensors of one shape along a new axis.
template <int Axis, Expression... X>
requires(sizeof...(X) > 0) auto stack(const X&... x) { return concat<Axis>(unsqueeze<Axis>(x)...); }

}  // namespace tenon
