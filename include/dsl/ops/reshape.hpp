#pragma once

#include "reduce.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(reshape_count, ==, "reshape: the number of elements must stay the same");
TENON_DETAIL_RULE(reshape_divides, ==, "reshape: dividing the elements by the given extents must leave no remainder");
TENON_DETAIL_RULE(reshape_open_axes, <=, "reshape: at most one extent may be left to infer");
TENON_DETAIL_RULE(reshape_not_negative, >=, "reshape: an extent is zero or more, or -1 to infer it");
TENON_DETAIL_RULE(reshape_determined, >=, "reshape: an extent can't be inferred beside one of zero");
TENON_DETAIL_RULE(reshape_rank, <=, "reshape: a tensor has at most 8 axes");
TENON_DETAIL_RULE(flatten_order, <=, "flatten: the first axis must not come after the last");

namespace op {

/// The same elements in row-major order under other extents.
struct reshaping : op_defaults {
  /// Adding or dropping axes of extent 1 works in any layout.
  static void view(geometry& in, geometry& out) {
    if (long_axes(in.extents) == long_axes(out.extents)) {
      carry_strides(in, {}, out, {});
    } else {
      in = laid_out<row_major>(in.extents);
    }
  }

 private:
  static axes long_axes(const axes& extents) {
    axes result;
    for (const int64_t extent : extents) {
      if (extent != 1) result.push_back(extent);
    }
    return result;
  }
};

/// Gives input 0 the extents of input 1.
struct reshape_as : reshaping {
  static constexpr step_traits traits{
      .name = "reshape", .shape_only = 0b10, .is_view = true, .is_identity_if_same_extents = true};
  static constexpr bool ignores_shapes = true;
  static constexpr axes shape(verdict& /*check*/, const axes& /*x*/, const axes& like) { return like; }
};

struct forward_reshaping : reshaping {
  static constexpr step_traits traits{.name = "reshape", .is_view = true, .is_identity_if_same_extents = true};
  static constexpr bool ignores_shapes = true;

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x) const {
    return apply(reshape_as{}, dy, x);
  }
};

template <int64_t... Extents>
struct reshape : forward_reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    check.numbers<reshape_rank>(sizeof...(Extents), max_rank);
    axes result = axes_of(Extents...);
    int open = 0;
    int64_t given = 1;
    for (int axis = 0; axis < result.rank; ++axis) {
      if (!check.numbers<reshape_not_negative>(result[axis], -1)) result[axis] = dynamic;
      open += result[axis] == dynamic ? 1 : 0;
      given *= result[axis] == dynamic ? 1 : result[axis];
    }
    const int64_t count = x.product();
    if (open == 0) check.sizes<reshape_count>(count, given);
    if (open == 0 || !check.numbers<reshape_open_axes>(open, 1) || !check.numbers<reshape_determined>(given, 1) ||
        count == dynamic || !check.numbers<reshape_divides>(count % given, 0)) {
      return result;
    }
    for (int axis = 0; axis < result.rank; ++axis) {
      result[axis] = result[axis] == dynamic ? count / given : result[axis];
    }
    return result;
  }
};

template <int First, int Last>
struct flatten : forward_reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    const int first = resolve_axis(check, First, x.rank);
    const int last = resolve_axis(check, Last, x.rank);
    if (x.rank == 0) return axes_of(1);
    if (!check.numbers<flatten_order>(first, last)) return x;
    axes result;
    for (int axis = 0; axis < x.rank; ++axis) {
      if (axis == first) result.push_back(x.product(first, last + 1));
      if (axis < first || axis > last) result.push_back(x[axis]);
    }
    return result;
  }
};

/// Makes a matrix of the last axis and all the others.
struct as_rows : forward_reshaping {
  static constexpr axes shape(verdict& /*check*/, const axes& x) {
    return x.rank == 0 ? axes_of(1, 1) : axes_of(x.product(0, x.rank - 1), x[x.rank - 1]);
  }
};

template <int A, int B>
struct transpose : op_defaults {
  static constexpr step_traits traits{.name = "transpose", .is_view = true};

  static constexpr axes shape(verdict& check, axes x) {
    const int a = resolve_axis(check, A, x.rank);
    std::swap(x[a], x[resolve_axis(check, B, x.rank)]);
    return x;
  }

  static void view(const geometry& in, geometry& out) {
    verdict unused;
    out.strides = shape(unused, in.strides);
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& /*x*/) const {
    return apply(*this, dy);
  }
};

struct detach : op_defaults {
  static constexpr step_traits traits{
      .name = "detach", .is_view = true, .is_identity_if_same_extents = true, .stops_gradient = true};
  static constexpr bool ignores_shapes = true;
  static constexpr axes shape(verdict& /*check*/, const axes& x) { return x; }
  static void view(const geometry& in, geometry& out) { out = in; }
};

}  // namespace op
}  // namespace detail

/// The same elements, in row-major order, under other extents. One of these may be -1 or `dynamic`, and is inferred.
template <std::int64_t... Extents>
auto reshape(const Expression auto& x) {
  return detail::apply(detail::op::reshape<Extents...>{}, x);
}

/// Joins the axes from `First` to `Last`. As in PyTorch's nn.Flatten, the default keeps the batch axis.
template <int First = 1, int Last = -1>
auto flatten(const Expression auto& x) {
  return detail::apply(detail::op::flatten<First, Last>{}, x);
}

/// Swaps two axes, by default the last two. Nothing is moved.
template <int A = -2, int B = -1>
auto transpose(const Expression auto& x) {
  return detail::apply(detail::op::transpose<A, B>{}, x);
}

/// x, through which no gradient flows.
auto detach(const Expression auto& x) { return detail::apply(detail::op::detach{}, x); }

}  // namespace tenon
