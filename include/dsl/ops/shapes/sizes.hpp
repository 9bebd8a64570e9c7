#pragma once

#include "../elementwise/compare.hpp"
#include "../options.hpp"

// A size is known only when a plan is made, and shape rules are what runs then. So a size is carried by a vector that
// has that many elements, which nothing reads, and its arithmetic is shape rules.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(size_not_negative, >=, "sizes: a difference must not be negative");
TENON_DETAIL_RULE(size_divisor, >=, "sizes: a divisor must be at least 1");
TENON_DETAIL_RULE(size_count, <=, "sizes: a tensor has at most 8 axes");

namespace op {

/// Input 0, repeated to the extents that Rule makes of the other inputs'.
template <class Rule>
struct filled : repeating {
  static constexpr axes shape(verdict& check, const axes& /*filler*/, const std::same_as<axes> auto&... in) {
    return Rule::shape(check, in...);
  }
};

/// The number that a carrier stands for.
struct size_number : op_defaults {
  static constexpr op_traits traits{.name = "size", .shape_only = 0b1};
  static constexpr bool ignores_shapes = true;
  template <class>
  using result = int64_t;

  static constexpr axes shape(verdict& /*check*/, const axes& /*carrier*/) { return {}; }

  [[TENON_COLD]] TENON_LINKED static void expand(const node& self, span<edge> out) {
    out[0] = make_literal(kind_of<int64_t>, bits_of(self.inputs[0]->layout.size()));
  }
};

}  // namespace op

template <int Axis>
struct extent_rule {
  static constexpr axes shape(verdict& check, const axes& x) {
    check.numbers<axis_below_rank>(0, x.rank);
    return axes_of(x[resolve_axis(check, Axis, x.rank)]);
  }
};

template <char Operator>
struct size_rule {
  static constexpr axes shape(verdict& check, const axes& left, const axes& right) {
    const int64_t a = left[0];
    const int64_t b = right[0];
    if (Operator == '*') return axes_of(a > 0 && b > max_elements / a ? max_elements + 1 : times(a, b));
    if (Operator == '-') check.sizes<size_not_negative>(a, b);
    if (Operator == '/' || Operator == '%') check.sizes<size_divisor>(b, 1);
    if (check.failed() || a < 0 || b < 0) return axes_of(dynamic);
    if (Operator == '<' || Operator == '>') return axes_of(Operator == '<' ? lesser(a, b) : greater(a, b));
    return axes_of(Operator == '+' ? a + b : Operator == '-' ? a - b : Operator == '/' ? a / b : a % b);
  }
};

struct listing_rule {
  static constexpr axes shape(verdict& check, const std::same_as<axes> auto&... carriers) {
    check.numbers<size_count>(sizeof...(carriers), max_rank);
    return axes_of(carriers[0]...);
  }
};

/// Beside tensors it is an int64 with no axes.
template <class Carrier>
struct size_value {
  using value_type = int64_t;
  using shape_type = shape<>;
  using context_type = context_t<Carrier>;

  [[nodiscard]] auto as_number() const { return detail::apply(op::size_number{}, carrier); }

  /// It doesn't compile inside a program.
  [[nodiscard]] int64_t item() const { return item_of(*this); }

  Carrier carrier;
};

template <class X>
concept Size = requires {
  &std::remove_cvref_t<X>::carrier;
};

/// What an op takes for a size.
template <class X>
concept SizeLike = Size<X> ||(std::integral<std::remove_cvref_t<X>> && !std::same_as<std::remove_cvref_t<X>, bool>);

template <class A, class B>
concept Sizes = SizeLike<A> && SizeLike<B>;

template <SizeLike X>
auto carrier_of(const X& size) {
  if constexpr (Size<X>) {
    return size.carrier;
  } else {
    const auto count = static_cast<int64_t>(size);
    if (count < 0) fail<shape_error>({"sizes: a size can't be negative, but got ", count});
    return size_leaf<dynamic>{count};
  }
}

template <class T>
number_leaf<T> leaf_of(T number) {
  return {bits_of(number)};
}

template <class Rule, class... X>
auto size_by(const X&... x) {
  const auto carrier = detail::apply(op::filled<Rule>{}, leaf_of(false), x...);
  using held = decltype(hold<context_t<decltype(carrier)>>(carrier));
  return size_value<held>{hold<context_t<decltype(carrier)>>(carrier)};
}

/// One number over and over, with these sizes for its extents. No memory holds it.
template <class T, class... Given>
auto with_extents(T number, const Given&... sizes) {
  return detail::apply(op::filled<listing_rule>{}, leaf_of(number), carrier_of(sizes)...);
}

struct same_rule {
  static constexpr axes shape(verdict& /*check*/, const axes& x) { return x; }
};

/// Likewise with the extents of x.
template <class T>
auto filled_like(T number, const auto& x) {
  return detail::apply(op::filled<same_rule>{}, leaf_of(number), x);
}

}  // namespace detail

/// A size that the compiler knows, so that it gives a static extent.
template <std::int64_t Count>
requires(Count >= dynamic) inline constexpr detail::size_value<detail::size_leaf<Count>> known{{Count}};

/// The extent of an axis, as a size. It is static, named or dynamic as the axis is.
template <int Axis>
auto extent_of(const Expression auto& x) {
  return detail::size_by<detail::extent_rule<Axis>>(x);
}

// Sizes and whole numbers give sizes. Division rounds down.

template <class A, detail::Mappable<A> B>
requires detail::Sizes<A, B>
auto operator+(A&& a, B&& b) {
  return detail::size_by<detail::size_rule<'+'>>(detail::carrier_of(a), detail::carrier_of(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Sizes<A, B>
auto operator-(A&& a, B&& b) {
  return detail::size_by<detail::size_rule<'-'>>(detail::carrier_of(a), detail::carrier_of(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Sizes<A, B>
auto operator*(A&& a, B&& b) {
  return detail::size_by<detail::size_rule<'*'>>(detail::carrier_of(a), detail::carrier_of(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Sizes<A, B>
auto operator/(A&& a, B&& b) {
  return detail::size_by<detail::size_rule<'/'>>(detail::carrier_of(a), detail::carrier_of(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Sizes<A, B>
auto operator%(A&& a, B&& b) {
  return detail::size_by<detail::size_rule<'%'>>(detail::carrier_of(a), detail::carrier_of(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Sizes<A, B>
auto minimum(A&& a, B&& b) {
  return detail::size_by<detail::size_rule<'<'>>(detail::carrier_of(a), detail::carrier_of(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Sizes<A, B>
auto maximum(A&& a, B&& b) {
  return detail::size_by<detail::size_rule<'>'>>(detail::carrier_of(a), detail::carrier_of(b));
}

}  // namespace tenon
