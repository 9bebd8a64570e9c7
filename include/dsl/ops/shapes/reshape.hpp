#pragma once

#include <tuple>

#include "../reductions/reduce.hpp"
#include "signature.hpp"
#include "sizes.hpp"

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

/// The extents `wanted` for the elements of x. That at `open` is inferred, unless that is negative.
constexpr axes reshaped(verdict& check, axes x, axes wanted, int64_t open) {
  int64_t given = 1;
  for (int axis = 0; axis < wanted.rank; ++axis) {
    // A name on both sides cancels.
    if (is_named(wanted[axis]) && x.find(wanted[axis]) >= 0) {
      x[x.find(wanted[axis])] = 1;
    } else if (axis != open) {
      given = times(given, greater(wanted[axis], dynamic));
    }
  }
  if (open < 0) return check.sizes<reshape_count>(x.product(), given), wanted;
  int64_t numbers = 1;
  int64_t others = 1;
  for (const int64_t extent : x) (extent < 0 ? others : numbers) = times(extent < 0 ? others : numbers, extent);
  int64_t& inferred = wanted[static_cast<int>(open)] = dynamic;
  if (given == dynamic || !check.numbers<reshape_determined>(given, 1)) return wanted;
  if (others == 1 ? check.numbers<reshape_divides>(numbers % given, 0) : numbers == given)
    inferred = times(others, numbers / given);
  return wanted;
}

namespace op {

template <int64_t... Extents>
struct reshape : reshaping {
  static constexpr int64_t most_unplanned = most_unplanned_elements;

  static constexpr axes shape(verdict& check, const axes& x) {
    check.numbers<reshape_rank>(sizeof...(Extents), max_rank);
    (check.numbers<reshape_not_negative>(is_named(Extents) ? 0 : Extents, -1), ...);
    const axes wanted = axes_of(greater(Extents, dynamic)...);
    check.numbers<reshape_open_axes>((0 + ... + int{Extents < 0}), 1);
    return check.failed() ? wanted : reshaped(check, x, wanted, wanted.find(dynamic));
  }
};

/// To the extents of input 1, but for one that is inferred. The compiler knows which only if it is `Open`.
template <int Open>
struct reshape_like : reshaping {
  static constexpr axes shape(verdict& check, const axes& x, const axes& like) {
    return reshaped(check, x, like, Open);
  }

  void infer(span<const geometry> in, span<geometry> out) const {
    verdict check;
    out[0].extents = reshaped(check, in[0].extents, in[1].extents, open);
    axes asked = in[1].extents;
    if (open >= 0) asked[static_cast<int>(open)] = dynamic;
    if (check.failed()) check.raise({" (reshaping ", in[0].extents, " to ", asked, ")"});
  }

  int64_t open;
};

template <int First, int Last>
struct flatten : reshaping {
  static constexpr int64_t most_unplanned = most_unplanned_elements;

  static constexpr axes shape(verdict& check, const axes& x) {
    const int first = resolve_axis(check, First, x.rank);
    const int last = resolve_axis(check, Last, x.rank);
    if (x.rank == 0) return axes_of(1);
    if (!check.numbers<flatten_order>(first, last)) return x;
    axes result;
    for (int axis = 0; axis < x.rank; ++axis) {
      if (axis <= first || axis > last) {
        result.push_back(x[axis]);
      } else {
        result[first] = times(result[first], x[axis]);
      }
    }
    return result;
  }
};

template <int Axis, int64_t... Extents>
struct unflatten : reshaping {
  static constexpr int64_t most_unplanned = most_unplanned_elements;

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
  static constexpr int64_t most_unplanned = most_unplanned_elements;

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
  static constexpr int64_t most_unplanned = most_unplanned_elements;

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

template <class Given>
inline constexpr bool is_left_open = std::is_same_v<Given, size_value<size_leaf<dynamic>>>;

/// The size that an extent of `reshape<...>` stands for.
template <int64_t Extent, class X>
auto size_in(const X& x) {
  constexpr int axis = is_named(Extent) ? named_extents<shape_t<X>>.find(Extent) : -1;
  if constexpr (axis >= 0) {
    return tenon::extent_of<axis>(x);
  } else {
    return known<greater(Extent, dynamic)>;
  }
}

}  // namespace detail

/// The same elements, in row-major order, under other extents. One of these may be -1 or `known<dynamic>`, and is
/// inferred.
template <Expression X, detail::SizeLike First, detail::SizeLike... Rest>
auto reshape(const X& x, const First& first, const Rest&... rest) {
  using namespace detail;
  constexpr axes is_open = axes_of(is_left_open<First>, is_left_open<Rest>...);
  expect<reshape_open_axes, (int{is_left_open<First>} + ... + int{is_left_open<Rest>}), 1>();
  int64_t open = -1;
  int64_t axis = 0;
  const auto placed = [&]<class Given>(const Given& size) {
    bool infers = is_left_open<Given>;
    if constexpr (std::signed_integral<Given>) infers = size == -1;
    verdict check;
    if (infers && !check.numbers<reshape_open_axes>(std::exchange(open, axis) < 0 ? 1 : 2, 1)) check.raise();
    ++axis;
    if constexpr (Size<Given> && !is_left_open<Given>) {
      return size;
    } else if constexpr (Size<Given>) {
      return 1;
    } else {
      return infers ? Given{1} : size;
    }
  };
  const std::tuple<decltype(placed(first)), decltype(placed(rest))...> sizes{placed(first), placed(rest)...};
  return detail::apply(op::reshape_like<is_open.find(1)>{{}, open}, x,
                       std::apply([](const auto&... each) { return with_extents(false, each...); }, sizes));
}

/// Likewise with static extents. A name stands for the axis of x that has it, or else is inferred.
template <std::int64_t... Extents>
auto reshape(const Expression auto& x) {
  if constexpr ((detail::is_named(Extents) || ...)) {
    return tenon::expect<shape<Extents...>>(reshape(x, detail::size_in<Extents>(x)...));
  } else {
    return detail::apply(detail::op::reshape<Extents...>{}, x);
  }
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
