#pragma once

#include "elementary.hpp"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#define TENON_DETAIL_LANES TENON_DETAIL_UNCHECKED TENON_HOST_DEVICE

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// The widest vector of T, with the operators that functors use. A comparison gives a mask, of the same type.
template <class T>
struct lanes {
  using packet = packet_of<T>;
  static constexpr int64_t width = simd::unpacket_traits<packet>::size;

  lanes() = default;
  TENON_DETAIL_UNCHECKED template <Scalar Number>
  TENON_HOST_DEVICE explicit lanes(Number number) : bits(simd::pset1<packet>(static_cast<T>(number))) {}
  TENON_DETAIL_LANES lanes(packet whole, std::in_place_t /*as_is*/) : bits(whole) {}

  TENON_DETAIL_LANES static lanes load(const T* from) { return of(simd::ploadu<packet>(from)); }
  void store(T* to) const { simd::pstoreu(to, bits); }

  // Other types are converted on the way.
  template <class Other>
  static lanes load(const Other* from) {
    if constexpr (std::is_same_v<T, float> && requires { widened(from); }) {
      return of(widened(from));
    } else if constexpr (std::is_same_v<T, double> && requires { doubled(from); }) {
      return of(doubled(from));
    } else {
      T items[width];
      for (int64_t lane = 0; lane < width; ++lane) items[lane] = static_cast<T>(from[lane]);
      return load(items);
    }
  }

  template <class Other>
  void store(Other* to) const {
    if constexpr (requires { narrow(bits, to); }) {
      narrow(bits, to);
    } else {
      T items[width];
      store(items);
      for (int64_t lane = 0; lane < width; ++lane) to[lane] = static_cast<Other>(items[lane]);
    }
  }

  TENON_DETAIL_UNCHECKED template <class Short>
  TENON_HOST_DEVICE lanes rounded() const {
    Short items[width];
    store(items);
    return load(items);
  }

  TENON_DETAIL_LANES lanes unfused() const {
    packet same = bits;
    TENON_DETAIL_HIDE_ORIGIN(same);
    return of(same);
  }

  /// Eigen 3.4 subtracts from 0, which never gives -0.
  TENON_DETAIL_LANES lanes operator-() const { return of(simd::pxor(bits, lanes(-0.).bits)); }
  TENON_DETAIL_LANES lanes operator+(lanes other) const { return of(simd::padd(bits, other.bits)); }
  TENON_DETAIL_LANES lanes operator-(lanes other) const { return of(simd::psub(bits, other.bits)); }
  TENON_DETAIL_LANES lanes operator*(lanes other) const { return of(simd::pmul(bits, other.bits)); }
  TENON_DETAIL_LANES lanes operator/(lanes other) const { return of(simd::pdiv(bits, other.bits)); }
#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
  // In the compiler's own terms a comparison and its selection are two instructions, and in Eigen's four.
  TENON_DETAIL_LANES lanes operator<(lanes other) const { return of(same_bits<packet>(bits < other.bits)); }
  TENON_DETAIL_LANES lanes operator<=(lanes other) const { return of(same_bits<packet>(bits <= other.bits)); }
  TENON_DETAIL_LANES lanes operator==(lanes other) const { return of(same_bits<packet>(bits == other.bits)); }
  TENON_DETAIL_LANES lanes select(lanes yes, lanes no) const {
    return of(same_bits<decltype(bits < bits)>(bits) != 0 ? yes.bits : no.bits);
  }
#else
  TENON_DETAIL_LANES lanes operator<(lanes other) const { return of(simd::pcmp_lt(bits, other.bits)); }
  TENON_DETAIL_LANES lanes operator<=(lanes other) const { return of(simd::pcmp_le(bits, other.bits)); }
  TENON_DETAIL_LANES lanes operator==(lanes other) const { return of(simd::pcmp_eq(bits, other.bits)); }
  TENON_DETAIL_LANES lanes select(lanes yes, lanes no) const { return of(simd::pselect(bits, yes.bits, no.bits)); }
#endif

  /// Zero where the mask `other` is set.
  [[nodiscard]] lanes unless(lanes other) const { return of(simd::pandnot(bits, other.bits)); }

  /// this * factor + term, in one rounding where the CPU can.
  [[nodiscard]] lanes times_plus(lanes factor, lanes term) const {
    return of(simd::pmadd(bits, factor.bits, term.bits));
  }
  /// NaN stays: Eigen's minimum and maximum give their first operand if that is one.
  [[nodiscard]] lanes clamped(lanes low, lanes high) const {
    return of(simd::pmin(simd::pmax(bits, low.bits), high.bits));
  }
  [[nodiscard]] lanes size() const { return of(simd::pabs(bits)); }
  /// The larger of two numbers that aren't NaN.
  [[nodiscard]] lanes at_least(lanes other) const { return of(simd::pmax(bits, other.bits)); }
  /// A mask.
  [[nodiscard]] lanes not_finite() const {
    return of(simd::pcmp_lt_or_nan(lanes((std::numeric_limits<T>::max)()).bits, size().bits));
  }
  [[nodiscard]] lanes is_nan() const { return of(simd::pcmp_lt_or_nan(bits, bits)); }
  /// Of two masks.
  [[nodiscard]] lanes either(lanes other) const { return of(simd::por(bits, other.bits)); }
  /// Of a mask.
  TENON_DETAIL_LANES bool any() const {
#if defined(EIGEN_VECTORIZE_SSE2) && !defined(__CUDA_ARCH__)
    return simd::predux_any(same_bits<packet_of<float>>(bits));  // for `double`, Eigen would add up the lanes
#else
    return simd::predux_any(bits);
#endif
  }
  [[nodiscard]] T sum() const { return simd::predux(bits); }
  [[nodiscard]] T largest() const { return simd::predux_max(bits); }

#define TENON_DETAIL_MEMBER(named) \
  TENON_DETAIL_LANES lanes named() const { return elementary<T>::named(*this); }
  TENON_DETAIL_FUNCTIONS(TENON_DETAIL_MEMBER)
#undef TENON_DETAIL_MEMBER
  TENON_DETAIL_LANES lanes atan2(lanes x) const { return elementary<T>::atan2(*this, x); }
  TENON_DETAIL_LANES lanes pow(lanes power) const { return elementary<T>::pow(*this, power); }

  TENON_DETAIL_LANES static lanes of(packet whole) { return {whole, std::in_place}; }

  packet bits;
};

/// One number or one vector from memory, so that the same code serves a loop and its tail.
template <class V, class T>
V load(const T* from) {
  if constexpr (Scalar<V>) {
    return static_cast<V>(*from);
  } else {
    return V::load(from);
  }
}

template <class V, class T>
void store(V items, T* to) {
  if constexpr (Scalar<V>) {
    *to = static_cast<T>(items);
  } else {
    items.store(to);
  }
}

template <class V>
inline constexpr int64_t width_of = 1;
template <class T>
inline constexpr int64_t width_of<lanes<T>> = lanes<T>::width;

/// Calls `function(zero, position)` over `count` elements: `zero` is a vector while one fits, and then a number.
template <class T, class Function>
[[gnu::always_inline]] inline void sweep(int64_t count, Function function) {
  int64_t whole = 0;
  if constexpr (std::is_floating_point_v<T>) {
    whole = count - count % lanes<T>::width;
    for (int64_t position = 0; position < whole; position += lanes<T>::width) function(lanes<T>(0), position);
  }
  for (int64_t position = whole; position < count; ++position) function(T{0}, position);
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

#pragma GCC diagnostic pop
