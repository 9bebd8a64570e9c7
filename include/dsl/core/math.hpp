#pragma once

#include <cmath>

#include "element.hpp"
#include "pack.hpp"

/// What functors compute with. V is a number, on either processor, or a backend's vector of them.
namespace tenon::detail::math {

template <class V>
TENON_HOST_DEVICE V exp(V x) {
  if constexpr (Scalar<V>) {
    return std::exp(x);
  } else {
    return x.exp();
  }
}

template <class V>
TENON_HOST_DEVICE V log(V x) {
  if constexpr (Scalar<V>) {
    return std::log(x);
  } else {
    return x.log();
  }
}

template <class V>
TENON_HOST_DEVICE V tanh(V x) {
  if constexpr (Scalar<V>) {
    return std::tanh(x);
  } else {
    return x.tanh();
  }
}

template <class V>
TENON_HOST_DEVICE V sqrt(V x) {
  if constexpr (Scalar<V>) {
    return std::sqrt(x);
  } else {
    return x.sqrt();
  }
}

template <class Condition, class V>
TENON_HOST_DEVICE V select(Condition condition, V yes, V no) {
  if constexpr (Scalar<V>) {
    return condition ? yes : no;
  } else {
    return condition.select(yes, no);
  }
}

/// Whether `challenger` takes the place of `best` in a search for the largest. NaN beats any number, and a tie doesn't.
template <Scalar T>
TENON_HOST_DEVICE bool beats(T challenger, T best) {
  return !(challenger <= best) && best == best;  // NOLINT(misc-redundant-expression): false for NaN
}

}  // namespace tenon::detail::math
