#pragma once

#include "../elementwise/elementwise.hpp"
#include "reshape.hpp"
#include "slice.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(concat_rank, ==, "concat and stack: all parts must have the same number of axes");
TENON_DETAIL_RULE(concat_extent, ==, "concat and stack: the parts must have the same extents on all other axes");
TENON_DETAIL_RULE(concat_count, <=, "concat and stack: they take at most 63 parts at once");

namespace op {

struct joining {
  /// Of the part that is input `end`, where the parts start at input `first`.
  [[nodiscard, TENON_COLD]] TENON_LINKED box place_in(const geometry& whole, span<const geometry> in, size_t first,
                                                      size_t end) const {
    const int own = resolve_axis(axis, whole.rank());
    int64_t start = 0;
    for (; first < end; ++first) start += in[first].extents[own];
    return box{whole}.narrowed(own, start, in[end].extents[own]);
  }

  int64_t axis;
};

/// The part of dy (input 0) that belongs to the last of the other inputs, which are the first parts of a concat.
struct concat_gradient : joining {
  static constexpr op_traits traits{
      .name = "slice", .shape_only = ~std::uint64_t{1}, .is_view = true, .is_identity_if_same_extents = true};
  static void infer(span<const geometry> in, span<geometry> out) { out[0].extents = in[in.size() - 1].extents; }

  void list_moves(span<const geometry> in, span<const geometry> out, vector<box_move>& moves) const {
    moves.push_back({0, place_in(in[0], in, 1, in.size() - 1), {out[0]}});
  }
};

template <int Axis>
struct concat : joining, op_defaults {
  static constexpr op_traits traits{.name = "concat", .is_linear = true};
  static constexpr bool ignores_shapes = true;

  concat() : joining{Axis} {}

  static constexpr axes shape(verdict& check, axes y, const std::same_as<axes> auto&... rest) {
    const int joined = resolve_axis(check, Axis, y.rank);
    check.numbers<slice_rank>(y.rank, 1);
    check.numbers<concat_count>(1 + sizeof...(rest), 63);
    for (const axes& part : std::initializer_list<axes>{rest...}) {
      if (!check.numbers<concat_rank>(part.rank, y.rank)) break;
      for (int axis = 0; axis < y.rank; ++axis) {
        if (axis == joined) {
          y[axis] = is_dynamic(y[axis]) || is_dynamic(part[axis]) ? dynamic : y[axis] + part[axis];
        } else if (check.sizes<concat_extent>(part[axis], y[axis])) {
          y[axis] = surest(y[axis], part[axis]);
        }
      }
    }
    return y;
  }

  void list_moves(span<const geometry> in, span<const geometry> out, vector<box_move>& moves) const {
    for (size_t input = 0; input < in.size(); ++input)
      moves.push_back({input, {in[input]}, place_in(out[0], in, 0, input)});
  }

  [[TENON_COLD]] static void derive(const derivation& task) {
    vector<edge> inputs(task.dy.data(), 1);
    for (size_t part = 0; part < task.found.size(); ++part) {
      inputs.push_back(task.input(part));
      task.found[part] = make_node(erased<void>(concat_gradient{{Axis}}), inputs);
    }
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
