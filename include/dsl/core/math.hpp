#pragma once

#include <cmath>

#include "element.hpp"
#include "pack.hpp"

// Makes the optimiser forget how a floating number or vector came about. It emits no instruction.
#if defined(__CUDA_ARCH__) || (defined(__x86_64__) && !defined(__FMA__) && !defined(__AVX512F__))
#define TENON_DETAIL_HIDE_ORIGIN(x)
#elif defined(__x86_64__)
#define TENON_DETAIL_HIDE_ORIGIN(x) asm("" : "+v"(x))
#elif defined(__aarch64__)
#define TENON_DETAIL_HIDE_ORIGIN(x) asm("" : "+w"(x))
#else
#define TENON_DETAIL_HIDE_ORIGIN(x) asm("" : "+m"(x))
#endif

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
