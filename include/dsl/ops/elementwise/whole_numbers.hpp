#pragma once

#include <cmath>

#include "../indexing/indices.hpp"
#include "../shapes/sizes.hpp"

// Division with a remainder, as in Python, and the operations on bits.
namespace tenon {
namespace detail::functor {

struct on_whole_numbers : any_type {
  static constexpr bool scalar_only = true;
  using picks_an_operand = void;
};

struct floor_divide : on_whole_numbers {
  static constexpr const char* name = "floor_divide";
  using has_no_slope = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b) const {
    if constexpr (std::is_integral_v<V>) {
      const auto x = static_cast<int64_t>(+a);
      const auto y = static_cast<int64_t>(+b);
      if (y == 0 || y == -1) return static_cast<V>(y == 0 ? 0 : 0 - static_cast<std::uint64_t>(x));
      return static_cast<V>(x / y - (int{x % y != 0} & int{(x ^ y) < 0}));
    } else {
      // a / b may round up to a whole number that the true quotient is short of.
      const V rest = std::fmod(a, b);
      return b == 0 ? a / b : std::rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? V(1) : V(0));
    }
  }
};

struct remainder : on_whole_numbers {
  static constexpr const char* name = "remainder";

  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b) const {
    using number = std::conditional_t<std::is_integral_v<V>, int64_t, V>;
    const auto y = static_cast<number>(+b);
    number rest = 0;
    if constexpr (!std::is_integral_v<V>) {
      rest = std::fmod(a, b);
    } else if (y != 0 && y != -1) {
      rest = static_cast<number>(+a) % y;
    }
    // Whether it is 0 can't be foreseen, so that is asked last.
    return static_cast<V>((rest < 0) != (y < 0) && rest != 0 ? rest + y : rest);
  }

  template <size_t Input, class Y>
  constexpr auto derivative(auto dy, Y /*y*/, auto a, auto b) const {
    return item_at<Input>(pack_of(dy, -dy * formula::make<typename Y::type>(floor_divide{}, a, b)));
  }
};

/// A shift by a negative count, or by all bits or more, shifts everything out.
template <char Operator>
struct bitwise : on_whole_numbers {
  static constexpr const char* name = "bitwise";

  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b) const {
    const auto x = static_cast<int64_t>(+a);
    const auto y = static_cast<int64_t>(+b);
    const bool is_far = y < 0 || y >= int64_t{8 * sizeof(V)};
    if constexpr (Operator == '<') return static_cast<V>(is_far ? 0 : static_cast<std::uint64_t>(x) << y);
    if constexpr (Operator == '>') return static_cast<V>(x >> (is_far ? 63 : y));
    return static_cast<V>(Operator == '&' ? x & y : Operator == '|' ? x | y : x ^ y);
  }
};

}  // namespace detail::functor

namespace detail {

inline constexpr index_wording divisor_wording{"% and floor_divide", "the integer divisor", "must not be zero",
                                               index_wording::condition, true};

template <class Functor, class A, class B>
auto divided(Functor functor, A&& a, B&& b) {
  if constexpr (Floating<number_in<A>> || Floating<number_in<B>>) {
    return map(functor, std::forward<A>(a), std::forward<B>(b));
  } else if constexpr (Scalar<B>) {
    if (b == 0) fail<data_error>({"% and floor_divide: an integer can't be divided by zero"});
    return map(functor, std::forward<A>(a), b);
  } else {
    return map(functor, std::forward<A>(a), provided(divisor_wording, b != 0, b));
  }
}

/// Integers, or a mask and a number.
template <class A, class B>
concept Bits = std::integral<number_in<A>> && std::integral<number_in<B>> && !(Mask<A> && Mask<B>);

}  // namespace detail

// An integer that is divided by zero throws data_error.

/// What is left of a after floor(a / b) times b. It has the sign of b.
template <class A, detail::Mappable<A> B>
auto operator%(A&& a, B&& b) {
  return detail::divided(detail::functor::remainder{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
auto floor_divide(A&& a, B&& b) {
  return detail::divided(detail::functor::floor_divide{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Bits<A, B>
auto operator&(A&& a, B&& b) {
  return detail::map(detail::functor::bitwise<'&'>{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Bits<A, B>
auto operator|(A&& a, B&& b) {
  return detail::map(detail::functor::bitwise<'|'>{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Bits<A, B>
auto operator^(A&& a, B&& b) {
  return detail::map(detail::functor::bitwise<'^'>{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Bits<A, B>
auto operator<<(A&& a, B&& b) {
  return detail::map(detail::functor::bitwise<'<'>{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
requires detail::Bits<A, B>
auto operator>>(A&& a, B&& b) {
  return detail::map(detail::functor::bitwise<'>'>{}, std::forward<A>(a), std::forward<B>(b));
}

template <Expression X>
requires std::integral<detail::element_t<X>>
auto operator~(X&& x) {
  return detail::map(detail::functor::bitwise<'^'>{}, std::forward<X>(x), static_cast<detail::element_t<X>>(-1));
}

}  // namespace tenon
