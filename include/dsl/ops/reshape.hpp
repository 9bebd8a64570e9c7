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
TENON_DETAIL_RULE(squeezed_extent, ==, "squeeze: the axis must have extent 1");
TENON_DETAIL_RULE(channel_vector, ==, "weights for each channel must be a vector, with one axis");
TENON_DETAIL_RULE(flatten_order, <=, "flatten: the first axis must not come after the last");

namespace op {

template <int64_t... Extents>
struct reshape : reshaping {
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
struct flatten : reshaping {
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

template <int Axis, int64_t... Extents>
struct unflatten : reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    const int axis = resolve_axis(check, Axis, x.rank);
    const axes parts = reshape<Extents...>::shape(check, axes_of(x.rank > 0 ? x[axis] : 1));
    if (!check.numbers<reshape_rank>(x.rank + parts.rank - 1, max_rank)) return x;
    axes result;
    for (int place = 0; place < axis; ++place) result.push_back(x[place]);
    for (const int64_t part : parts) result.push_back(part);
    for (int place = axis + 1; place < x.rank; ++place) result.push_back(x[place]);
    return result;
  }
};

template <int... Axes>
struct squeeze : reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    const axis_mask gone = reduce<reducer::sum, Axes...>::listed(check, x.rank);
    axes result;
    for (int axis = 0; axis < x.rank; ++axis) {
      gone.has(axis) ? void(check.sizes<squeezed_extent>(x[axis], 1)) : result.push_back(x[axis]);
    }
    return result;
  }
};

template <int Axis>
struct unsqueeze : reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    if (!check.numbers<reshape_rank>(x.rank + 1, max_rank)) return x;
    const int added = resolve_axis(check, Axis, x.rank + 1);
    axes result;
    for (int axis = 0; axis <= x.rank; ++axis) result.push_back(axis == added ? 1 : x[axis < added ? axis : axis - 1]);
    return result;
  }
};

/// [C] as [C, 1, ...], so that it broadcasts along axis 1 of a tensor of this rank.
template <int Rank>
struct along_channels : reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    check.numbers<channel_vector>(x.rank, 1);
    if (Rank < 2) check.sizes<reshape_count>(x.product(), 1);
    return Rank < 2 ? axes{} : padded_with(axes_of(x.product()), Rank - 1, 1);
  }
};

/// Makes a matrix of the last axis and all the others.
struct as_rows : reshaping {
  static constexpr axes shape(verdict& /*check*/, const axes& x) {
    return x.rank == 0 ? axes_of(1, 1) : axes_of(x.product(0, x.rank - 1), x[x.rank - 1]);
  }
};

struct detach : op_defaults {
  static constexpr op_traits traits{
      .name = "detach", .no_gradient = 1, .is_view = true, .is_identity_if_same_extents = true};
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

/// Cuts one axis into several, one of whose extents may be -1.
template <int Axis, std::int64_t... Extents>
auto unflatten(const Expression auto& x) {
  return detail::apply(detail::op::unflatten<Axis, Extents...>{}, x);
}

/// Drops axes, which must have extent 1.
template <int Axis, int... More>
auto squeeze(const Expression auto& x) {
  return detail::apply(detail::op::squeeze<Axis, More...>{}, x);
}

/// Adds an axis of extent 1, which is axis `Axis` of the result.
template <int Axis>
auto unsqueeze(const Expression auto& x) {
  return detail::apply(detail::op::unsqueeze<Axis>{}, x);
}

/// x, through which no gradient flows.
auto detach(const Expression auto& x) { return detail::apply(detail::op::detach{}, x); }

}  // namespace tenon
