#pragma once

#include "arithmetic.hpp"

namespace tenon {
namespace detail::functor {

enum class rounding { down, up, to_even, to_zero };

template <rounding Direction>
struct round : any_type {
  static constexpr const char* name = "round";
  using has_no_slope = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    if constexpr (std::is_integral_v<V>) {
      return x;
    } else {
      return Direction == rounding::down      ? math::floor(x)
             : Direction == rounding::up      ? math::ceil(x)
             : Direction == rounding::to_even ? math::rint(x)
                                              : math::trunc(x);
    }
  }
};

struct sign : any_type {
  static constexpr const char* name = "sign";
  using has_no_slope = void;

  template <class V>
  TENON_HOST_DEVICE auto operator()(V x) const {
    const V zero(0);
    if constexpr (std::is_unsigned_v<V>) {
      return math::truth<V>(zero < x);
    } else {
      return math::truth<V>(zero < x) - math::truth<V>(x < zero);
    }
  }
};

struct abs : any_type {
  static constexpr const char* name = "abs";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::select(x <= V(0), static_cast<V>(V(0) - x), x);
  }

  template <size_t>
  constexpr auto derivative(auto dy, auto /*y*/, auto x) const {
    return dy * formula::make<typename decltype(x)::type>(sign{}, x);
  }
};

}  // namespace detail::functor

template <Expression X>
auto floor(X&& x) {
  return detail::map(detail::functor::round<detail::functor::rounding::down>{}, std::forward<X>(x));
}

template <Expression X>
auto ceil(X&& x) {
  return detail::map(detail::functor::round<detail::functor::rounding::up>{}, std::forward<X>(x));
}

/// Ties go to the even number.
template <Expression X>
auto round(X&& x) {
  return detail::map(detail::functor::round<detail::functor::rounding::to_even>{}, std::forward<X>(x));
}

template <Expression X>
auto trunc(X&& x) {
  return detail::map(detail::functor::round<detail::functor::rounding::to_zero>{}, std::forward<X>(x));
}

/// -1, 0 or 1; 0 for NaN.
template <Expression X>
auto sign(X&& x) {
  return detail::map(detail::functor::sign{}, std::forward<X>(x));
}

/// The gradient at 0 is 0.
template <Expression X>
auto abs(X&& x) {
  return detail::map(detail::functor::abs{}, std::forward<X>(x));
}

}  // namespace tenon
