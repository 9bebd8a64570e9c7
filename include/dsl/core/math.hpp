#pragma once

#include <cmath>

#include "element.hpp"
#include "pack.hpp"

/// What functors compute with. V is a number, on either processor, or a backend's vector of them.
namespace tenon::detail::math {

#define TENON_DETAIL_MATH(named) \
  template <class V> \
  TENON_HOST_DEVICE V named(V x) { \
    if constexpr (Scalar<V>) { \
      return std::named(x); \
    } else { \
      return x.named(); \
    } \
  }
TENON_DETAIL_MATH(cos)
TENON_DETAIL_MATH(erf)
TENON_DETAIL_MATH(erfc)
TENON_DETAIL_MATH(exp)
TENON_DETAIL_MATH(expm1)
TENON_DETAIL_MATH(log)
TENON_DETAIL_MATH(log1p)
TENON_DETAIL_MATH(sin)
TENON_DETAIL_MATH(sqrt)
TENON_DETAIL_MATH(tanh)
#undef TENON_DETAIL_MATH

template <class Condition, class V>
TENON_HOST_DEVICE V select(Condition condition, V yes, V no) {
  if constexpr (Scalar<V>) {
    return condition ? yes : no;
  } else {
    return condition.select(yes, no);
  }
}

/// 1 where a comparison holds, and else 0.
template <class V, class Condition>
TENON_HOST_DEVICE V truth(Condition condition) {
  return select(condition, V(1), V(0));
}

/// `no` where x is NaN.
template <class V>
TENON_HOST_DEVICE V unless_nan(V x, V yes, V no) {
  return select(x == x, yes, no);  // NOLINT(misc-redundant-expression)
}

/// The nearest number that T holds.
template <class T, class V>
TENON_HOST_DEVICE V rounded(V x) {
  if constexpr (Scalar<V>) {
    return static_cast<T>(x);
  } else {
    return x.template rounded<T>();
  }
}

template <class V>
TENON_HOST_DEVICE V sigmoid(V x) {
  return V(1) / (V(1) + exp(-x));
}

/// Whether `challenger` takes the place of `best` in a search for the largest, or the smallest. NaN beats any number,
/// and a tie doesn't.
template <bool Largest = true, Scalar T>
TENON_HOST_DEVICE bool beats(T challenger, T best) {
  return !(Largest ? challenger <= best : best <= challenger) &&
         best == best;  // NOLINT(misc-redundant-expression): false for NaN
}

}  // namespace tenon::detail::math
