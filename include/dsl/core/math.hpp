#pragma once

#include <cmath>

#include "pack.hpp"
#include "symbol.hpp"

// Makes the optimiser forget how a floating number or vector came about. It emits no instruction.
#if defined(__CUDA_ARCH__) || defined(__wasm__) || (defined(__x86_64__) && !defined(__FMA__) && !defined(__AVX512F__))
#define TENON_DETAIL_HIDE_ORIGIN(x)
#elif defined(__x86_64__)
#define TENON_DETAIL_HIDE_ORIGIN(x) asm("" : "+v"(x))
#elif defined(__aarch64__)
#define TENON_DETAIL_HIDE_ORIGIN(x) asm("" : "+w"(x))
#else
#define TENON_DETAIL_HIDE_ORIGIN(x) asm("" : "+m"(x))
#endif

/// What functors compute with. V is a number, on either processor, a backend's vector of them, or a symbol.
namespace tenon::detail::math {

#define TENON_DETAIL_MATH(named) \
  template <class V> \
  TENON_HOST_DEVICE V named(V x) { \
    if constexpr (Scalar<V>) { \
      return std::named(x); \
    } else if constexpr (std::is_same_v<V, symbol>) { \
      return x.apply(primitive::named); \
    } else { \
      return x.named(); \
    } \
  }
TENON_DETAIL_FUNCTIONS(TENON_DETAIL_MATH)
#undef TENON_DETAIL_MATH

template <class V>
TENON_HOST_DEVICE V atan2(V y, V x) {
  if constexpr (Scalar<V>) {
    return std::atan2(y, x);
  } else if constexpr (std::is_same_v<V, symbol>) {
    return y.apply(primitive::atan2, x);
  } else {
    return y.atan2(x);
  }
}

/// The first three powers are products.
template <class V>
TENON_HOST_DEVICE V pow(V x, V power) {
  if constexpr (Scalar<V>) {
    return power == 1 ? x : power == 2 ? x * x : power == 3 ? x * x * x : std::pow(x, power);
  } else if constexpr (std::is_same_v<V, symbol>) {
    return x.apply(primitive::pow, power);
  } else if (((((power - V(1)) * (power - V(2)) * (power - V(3))) == V(0)).select(V(0), V(1)) == V(1)).any()) {
    return x.pow(power);
  } else {
    return (power == V(1)).select(x, (power == V(2)).select(x * x, x * x * x));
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

/// x itself, but the compiler can't fuse the product that gave it into a sum that takes it.
template <class V>
TENON_HOST_DEVICE V unfused(V x) {
  if constexpr (!Scalar<V>) {
    return x.unfused();
  } else if constexpr (std::is_floating_point_v<V>) {
#ifdef __CUDA_ARCH__
    // Adds -0. The assembler fuses too, but not into a sum that names its rounding; a product with 1 it would drop.
    if constexpr (std::is_same_v<V, float>) asm("add.rn.f32 %0, %0, 0f80000000;" : "+f"(x));
    if constexpr (std::is_same_v<V, double>) asm("add.rn.f64 %0, %0, 0d8000000000000000;" : "+d"(x));
#else
    TENON_DETAIL_HIDE_ORIGIN(x);
#endif
    return x;
  } else {
    return x;
  }
}

template <class V>
TENON_HOST_DEVICE V sigmoid(V x) {
  if constexpr (std::is_same_v<V, symbol>) {
    return x.apply(primitive::sigmoid);
  } else {
    return V(1) / (V(1) + exp(-x));
  }
}

/// Whether `challenger` takes the place of `best` in a search for the largest, or the smallest. NaN beats any number,
/// and a tie doesn't.
template <bool Largest = true, Scalar T>
TENON_HOST_DEVICE bool beats(T challenger, T best) {
  return !(Largest ? challenger <= best : best <= challenger) &&
         best == best;  // NOLINT(misc-redundant-expression): false for NaN
}

}  // namespace tenon::detail::math
