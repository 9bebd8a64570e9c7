#pragma once

#include "../shapes/matching.hpp"
#include "../shapes/table.hpp"
#include "gather.hpp"

// The opposites of `gather` and `index_select`, which are their gradients.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(scatter_source, ==,
                  "scatter and index_add: the source must have one element for each cell that the indices name");
TENON_DETAIL_RULE(mask_extent, ==, "masked_fill: the mask must broadcast to the input");

inline constexpr index_wording scatter_wording{"scatter", "index", "cells"};
inline constexpr index_wording index_add_wording{"index_add", "index", "cells"};

namespace op {

/// A gather whose indices may be longer than x on any axis, since they are -1 there.
template <int Axis>
struct gather_some : gather<Axis> {
  static constexpr axes shape(verdict& /*check*/, const axes& /*x*/, const axes& indices) { return indices; }
};

struct mask_for : reshaping {
  static constexpr axes shape(verdict& check, const axes& mask, const axes& x) {
    if (mask.rank > x.rank) check.numbers<mask_extent>(mask.rank, x.rank);
    for (int back = 1; back <= lesser(mask.rank, x.rank); ++back) {
      if (mask[mask.rank - back] != 1) check.sizes<mask_extent>(mask[mask.rank - back], x[x.rank - back]);
    }
    return mask;
  }
};

}  // namespace op

/// A number or a tensor, with the element type of x and the extents of what these indices would gather from it.
template <int Axis, bool Whole, class X, class Source>
auto source_for(const X& x, const auto& indices, const Source& source) {
  const auto cells = detail::apply(op::gather<Axis, Whole>{}, x, indices);
  if constexpr (Scalar<Source>) {
    check_fits<element_t<X>>("scatter and index_add", source);
    return filled_like(static_cast<element_t<X>>(source), cells);
  } else {
    return detail::apply(op::matching<scatter_source>{}, as_type<element_t<X>>(source), cells);
  }
}

/// The extents of `like`, with the sum of the terms that the indices send to each cell. -1 sends one nowhere.
template <class Terms>
auto summed_into(const gathering& how, const Terms& terms, const auto& indices, const auto& like) {
  using T = element_t<Terms>;
  return detail::apply(op::gather_gradient<false>{{}, how},
                       as_type<std::conditional_t<Floating<T>, computed<T>, int64_t>>(terms), indices, like);
}

template <int Axis, bool Whole, class X>
auto added_at(const index_wording& wording, const X& x, const auto& indices, const auto& source) {
  const auto checked = checked_along<Axis>(wording, indices, x);
  return tenon::cast<element_t<X>>(x +
                                   summed_into({Axis, Whole}, source_for<Axis, Whole>(x, checked, source), checked, x));
}

}  // namespace detail

// An index out of range throws data_error. The source may be a number.

/// For axis 1: x, with source[i][j][k] added to x[i][indices[i][j][k]][k].
template <int Axis, Expression X, detail::Mappable<X> Source>
auto scatter_add(const X& x, const Expression auto& indices, const Source& source) {
  return detail::added_at<Axis, false>(detail::scatter_wording, x, indices, source);
}

/// For axis 1: x, with source[i][j][k] added to x[i][indices[j]][k].
template <int Axis, Expression X, detail::Mappable<X> Source>
auto index_add(const X& x, const Expression auto& indices, const Source& source) {
  return detail::added_at<Axis, true>(detail::index_add_wording, x, indices, source);
}

/// As `scatter_add`, but it replaces. Of several elements for one cell the last wins, and it alone gets the gradient.
template <int Axis, Expression X, detail::Mappable<X> Source>
auto scatter(const X& x, const Expression auto& indices, const Source& source) {
  using namespace detail;
  const auto checked = checked_along<Axis>(scatter_wording, indices, x);
  const auto given = source_for<Axis, false>(x, checked, source);
  const auto ranks = filled_like(int64_t{1}, given) + places_along<Axis>(given);
  const auto winner = summed_into({.axis = Axis, .whole = false, .keeps_largest = true}, ranks, checked, x) - 1;
  return where(winner < 0, x, detail::apply(op::gather_some<Axis>{}, given, winner));
}

/// x, with `number` where the mask is true. That may also be an expression with no axes.
template <Expression X, detail::Mappable<X> Number>
auto masked_fill(const X& x, const Expression auto& mask, const Number& number) {
  using namespace detail;
  check_fits<element_t<X>>("masked_fill", number);
  return cast<element_t<X>>(where(detail::apply(op::mask_for{}, mask, x), number, x));
}

}  // namespace tenon
