#pragma once

#include "sizes.hpp"

// Ways to state a shape, so that a mistake shows on that line.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(expected_rank, ==, "expect: the value must have as many axes as the shape");
TENON_DETAIL_RULE(expected_extent, ==, "expect: the value must have the extents of the shape");
TENON_DETAIL_RULE(expected_order, <=, "expect_at_most: a size is outside the range that the model is for");
TENON_DETAIL_RULE(expected_equality, ==, "expect_equal: the sizes are not related as the model needs them");

namespace op {

/// Input 0, if Rule holds for the two sizes after it.
template <class Rule>
struct assuming : reshaping_by_others {
  static constexpr axes shape(verdict& check, const axes& x, const axes& left, const axes& right) {
    check.sizes<Rule>(left[0], right[0]);
    return x;
  }
};

template <int64_t... Extents>
struct expected : reshaping {
  static constexpr axes shape(verdict& check, axes x) {
    const axes wanted = axes_of(Extents...);
    if (!check.numbers<expected_rank>(x.rank, wanted.rank)) return wanted;
    for (int axis = 0; axis < x.rank; ++axis) {
      check.sizes<expected_extent>(x[axis], wanted[axis]);
      if (is_named(wanted[axis])) check.sizes<expected_extent>(x[axis], x[wanted.find(wanted[axis])]);
      x[axis] = surest(x[axis], wanted[axis]);
    }
    return x;
  }
};

}  // namespace op

template <class Shape>
struct expecting;
template <int64_t... Extents>
struct expecting<shape<Extents...>> {
  using type = op::expected<Extents...>;
};

template <class Shape, int64_t... Extents>
inline constexpr bool has_extents = is_mistaken<Shape> || !inferred<op::expected<Extents...>, Shape>::outcome.failed();

}  // namespace detail

/// An expression that the compiler can't tell from one with these extents: `auto f(Shaped<batch, 80> auto x)`.
template <class X, std::int64_t... Extents>
concept Shaped = Expression<X> && detail::has_extents<typename std::remove_cvref_t<X>::shape_type, Extents...>;

/// x, which must have this shape. Where its type says only `dynamic`, it takes the number or the name, and that is
/// checked at run time.
template <class Shape, Expression X>
auto expect(const X& x) {
  using namespace detail;
  TENON_DETAIL_REPORT(inferred<typename expecting<Shape>::type, shape_t<X>>);
  auto y = detail::apply(typename expecting<Shape>::type{}, x);
  if constexpr (has_names<Shape> && InProgram<context_t<X>> && decltype(y)::valid) {
    return bare(
        value_like<context_t<X>, decltype(y)>(access{}, name_axes(lower<context_t<X>>(y), Shape{}, shape_t<X>{}, -1)));
  } else {
    return y;
  }
}

/// x, provided that one size is at most another.
auto expect_at_most(const Expression auto& x, const detail::SizeLike auto& size, const detail::SizeLike auto& limit) {
  using namespace detail;
  return detail::apply(op::assuming<expected_order>{}, x, carrier_of(size), carrier_of(limit));
}

/// x, provided that two sizes are equal.
auto expect_equal(const Expression auto& x, const detail::SizeLike auto& left, const detail::SizeLike auto& right) {
  using namespace detail;
  return detail::apply(op::assuming<expected_equality>{}, x, carrier_of(left), carrier_of(right));
}

}  // namespace tenon
