#pragma once

#include <numbers>

#include "../../../dsl/core/math.hpp"
#include "packets.hpp"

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
  TENON_DETAIL_LANES lanes operator<(lanes other) const { return of(simd::pcmp_lt(bits, other.bits)); }
  TENON_DETAIL_LANES lanes operator<=(lanes other) const { return of(simd::pcmp_le(bits, other.bits)); }
  TENON_DETAIL_LANES lanes operator==(lanes other) const { return of(simd::pcmp_eq(bits, other.bits)); }
  TENON_DETAIL_LANES lanes select(lanes yes, lanes no) const {
#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    // This is one instruction, and Eigen's two.
    const auto mask = same_bits<signed_words>(bits);
    return of(
        same_bits<packet>((mask & same_bits<signed_words>(yes.bits)) | (~mask & same_bits<signed_words>(no.bits))));
#else
    return of(simd::pselect(bits, yes.bits, no.bits));
#endif
  }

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
  TENON_DETAIL_LANES bool any() const { return simd::predux_any(bits); }
  [[nodiscard]] T sum() const { return simd::predux(bits); }
  [[nodiscard]] T largest() const { return simd::predux_max(bits); }

  // Eigen's functions of double are missing or inexact on some instruction sets, so those are left out.

  /// 2^n exp(r), where r is at most ln(2) / 2. Eigen's overflows too early, and has no subnormal results.
  TENON_DETAIL_LANES lanes exp() const requires std::is_same_v<T, float> {
    const bool is_plain = !(lanes(86) < size()).any();
    // Some processors are slow to underflow, so what is known to give 0, such as a masked score, isn't computed.
    const lanes vanishes = *this < lanes(-104);
    const lanes x = is_plain ? *this : of(simd::pmin(unless(vanishes).bits, lanes(89).bits));
    const lanes rounder(0x1.8p23 + 127);
    const lanes biased = x.times_plus(lanes(std::numbers::log2e), rounder);
    const lanes n = biased - rounder;
    constexpr double ln2_high = 355.0 / 512;  // its product with n is exact
    const lanes r = n.times_plus(lanes(ln2_high - std::numbers::ln2), n.times_plus(lanes(-ln2_high), x));
    const lanes power = r.polynomial(1, 1, 0.49999994, 0.166665211, 0.0416683890, 0.00836871006, 0.00138146128);
    return is_plain ? power * biased.as_exponent() : power.times_two_to_the(n).unless(vanishes);
  }

  TENON_DETAIL_LANES lanes log() const requires std::is_same_v<T, float> {
    const lanes tiny = *this < lanes(0x1p-126F);
    if (!not_finite().either(tiny).any()) return log_of_normal();
    const lanes finite = tiny.select(*this * lanes(0x1p23F), *this).size().log_of_normal().unfused() -
                         tiny.select(lanes(15.942385F), lanes(0));
    const lanes defined = (*this == lanes(0)).select(lanes(-INFINITY), not_finite().select(*this, finite));
    return (*this < lanes(0)).select(lanes(std::numeric_limits<float>::quiet_NaN()), defined);
  }

  TENON_DETAIL_LANES lanes log2() const requires std::is_same_v<T, float> {
    const lanes close = log() * lanes(std::numbers::log2e);
    return close.but_where(close.is_nearly_whole(), *this, *this, [](float x, float) { return std::log2(x); });
  }

  TENON_DETAIL_LANES lanes log10() const requires std::is_same_v<T, float> {
    const lanes close = log() * lanes(std::numbers::log10e);
    return close.but_where(close.is_nearly_whole(), *this, *this, [](float x, float) { return std::log10(x); });
  }

  TENON_DETAIL_LANES lanes tanh() const requires std::is_same_v<T, float> { return of(simd::ptanh(bits)); }

  TENON_DETAIL_LANES lanes sin() const requires std::is_same_v<T, float> { return of(simd::psin(bits)); }

  TENON_DETAIL_LANES lanes cos() const requires std::is_same_v<T, float> { return of(simd::pcos(bits)); }

  TENON_DETAIL_LANES lanes tan() const requires std::is_same_v<T, float> { return sin() / cos(); }

  TENON_DETAIL_LANES lanes atan() const requires std::is_same_v<T, float> {
    return first_quadrant(size(), lanes(1)).with_sign_of(*this);
  }

  TENON_DETAIL_LANES lanes asin() const requires std::is_same_v<T, float> {
    return first_quadrant(size(), ((lanes(1) - *this) * (lanes(1) + *this)).sqrt()).with_sign_of(*this);
  }

  TENON_DETAIL_LANES lanes acos() const requires std::is_same_v<T, float> {
    const lanes angle = first_quadrant(((lanes(1) - *this) * (lanes(1) + *this)).sqrt(), size());
    return (*this < lanes(0)).select(lanes(std::numbers::pi) - angle, angle);
  }

  /// The origin, infinities, NaN and sums that overflow are left to the standard library.
  TENON_DETAIL_LANES lanes atan2(lanes x) const requires std::is_same_v<T, float> {
    const lanes both = size() + x.size();
    const lanes angle = first_quadrant(size(), x.size());
    return (x < lanes(0))
        .select(lanes(std::numbers::pi) - angle, angle)
        .with_sign_of(*this)
        .but_where(both.not_finite().either(both < lanes(0x1p-100)), *this, x,
                   [](float up, float across) { return std::atan2(up, across); });
  }

  /// The exponential comes in two halves, or it would overflow before the result does.
  TENON_DETAIL_LANES lanes cosh() const requires std::is_same_v<T, float> {
    const lanes root = (size() * lanes(0.5)).exp();
    const lanes half = root * lanes(0.5) * root;
    return half + lanes(0.25) / half;
  }

  TENON_DETAIL_LANES lanes sinh() const requires std::is_same_v<T, float> {
    const lanes root = (size() * lanes(0.5)).exp();
    const lanes half = root * lanes(0.5) * root;
    const lanes series = *this * (*this * *this).polynomial(1, 1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880);
    return (size() < lanes(1)).select(series, (half - lanes(0.25) / half).with_sign_of(*this));
  }

  /// Adding so large a number leaves no fraction, and those past it have none.
  TENON_DETAIL_LANES lanes rint() const {
    const lanes large(T{1} / std::numeric_limits<T>::epsilon());
    return (size() < large).select(((size() + large).unfused() - large).with_sign_of(*this), *this);
  }

  TENON_DETAIL_LANES lanes floor() const { return (*this < rint()).select(rint() - lanes(1), rint()); }
  TENON_DETAIL_LANES lanes ceil() const { return -(-*this).floor(); }
  TENON_DETAIL_LANES lanes trunc() const { return size().floor().with_sign_of(*this); }

  /// Near 0 it is Taylor's series, since the difference would cancel.
  TENON_DETAIL_LANES lanes expm1() const requires std::is_same_v<T, float> {
    const lanes series = *this * polynomial(1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040);
    return (size() < lanes(0.35)).select(series, exp() - lanes(1));
  }

  /// log(u) / (u - 1) changes slowly, so rounding u = 1 + x hardly moves it.
  TENON_DETAIL_LANES lanes log1p() const requires std::is_same_v<T, float> {
    const lanes u = *this + lanes(1);
    const lanes whole = u.log();
    return (u == lanes(1)).select(*this, (size() < lanes(1)).select(whole * (*this / (u - lanes(1))), whole));
  }

  /// The polynomial is a least-squares fit to erfc(z) exp(z^2) / t, good to 6e-8 as far as the result is a float.
  TENON_DETAIL_LANES lanes erfc() const requires std::is_same_v<T, float> {
    const lanes t = lanes(2) / (lanes(2) + size());
    const lanes beyond = (-*this * *this).exp() * t *
                         t.polynomial(0.28208214, 0.282458037, 0.242447361, 0.205492795, -0.0337246135, 0.289005101,
                                      -0.497271866, 0.289665937, -0.0601549409);
    return (*this < lanes(0)).select(lanes(2) - beyond, beyond);
  }

  TENON_DETAIL_LANES lanes erf() const requires std::is_same_v<T, float> {
    const lanes series = (*this * *this).polynomial(1, -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320);
    return (size() < lanes(0.5)).select(*this * lanes(2 * std::numbers::inv_sqrtpi) * series, lanes(1) - erfc());
  }

  /// Correctly rounded. On x86, Eigen's is an estimate.
  TENON_DETAIL_LANES lanes sqrt() const {
#if defined(EIGEN_VECTORIZE_SSE2) && !defined(__CUDA_ARCH__)
    return of(exact_root(bits));
#else
    return of(simd::psqrt(bits));
#endif
  }

  /// For a function that has no vector form.
  TENON_DETAIL_UNCHECKED template <class Function>
  [[nodiscard]] TENON_HOST_DEVICE lanes lane_by_lane(lanes other, Function function) const {
    T items[2][width];
    store(items[0]);
    other.store(items[1]);
    for (int64_t lane = 0; lane < width; ++lane) items[0][lane] = function(items[0][lane], items[1][lane]);
    return load(items[0]);
  }

  packet bits;

 private:
  TENON_DETAIL_LANES static lanes of(packet whole) { return {whole, std::in_place}; }

  /// The number whose exponent's bits are this one's lowest.
  [[nodiscard]] lanes as_exponent() const { return of(same_bits<packet>(same_bits<unsigned_words>(bits) << 23U)); }

  /// Of 2^n (1 + f), where 1 + f is between the roots of 1/2 and 2. The coefficients are Moshier's.
  [[nodiscard]] lanes log_of_normal() const {
    const signed_words exponent = (same_bits<signed_words>(bits) - 0x3f3504f3) & -0x800000;
    const lanes f = of(same_bits<packet>(same_bits<signed_words>(bits) - exponent)) - lanes(1);
    const lanes n = (of(same_bits<packet>((exponent >> 23) + 0x4b400000)) - lanes(0x1.8p23)).unfused();
    const lanes series = f.polynomial(-0.5, 0.33333331174, -0.24999993993, 0.20000714765, -0.16668057665, 0.14249322787,
                                      -0.12420140846, 0.1167699874, -0.1151461031, 0.070376836292);
    constexpr double ln2_high = 355.0 / 512;
    return n.times_plus(lanes(ln2_high), f + (f * f).times_plus(series, n * lanes(std::numbers::ln2 - ln2_high)));
  }

  /// A mask. Such a logarithm is left to the standard library, so that a power of the base gives its exponent.
  [[nodiscard]] lanes is_nearly_whole() const { return (*this - rint()).size() < size() * lanes(0x1p-20); }

  /// Only the lanes of the mask get `function(a, b)`, so that no result depends on its neighbours.
  template <class Function>
  [[nodiscard]] lanes but_where(lanes mask, lanes a, lanes b, Function function) const {
    return mask.any() ? mask.select(a.lane_by_lane(b, function), *this) : *this;
  }

  /// atan(this / other), for a ratio from 0 to 1. Past tan(pi / 8), pi / 4 is split off.
  [[nodiscard]] lanes angle_to(lanes other) const {
    const lanes is_far = other * lanes(std::numbers::sqrt2 - 1) < *this;
    const lanes t = is_far.select(*this - other, *this) / is_far.select(*this + other, other);
    const lanes series = (t * t).polynomial(-0.333329491539, 0.199777106478, -0.138776856032, 0.0805374449538);
    return (series * t * t).times_plus(t, t) + is_far.select(lanes(std::numbers::pi / 4), lanes(0));
  }

  /// Of the point (across, up), where neither is negative, and not both are 0 or infinite.
  static lanes first_quadrant(lanes up, lanes across) {
    const lanes is_steep = across < up;
    const lanes angle = is_steep.select(across, up).angle_to(is_steep.select(up, across));
    return is_steep.select(lanes(std::numbers::pi / 2) - angle, angle);
  }

  [[nodiscard]] lanes with_sign_of(lanes other) const {
    return of(simd::por(bits, simd::pand(other.bits, lanes(-0.).bits)));
  }

  /// `n` is whole. With AVX-512, Eigen 3.4 gets large ones wrong.
  [[nodiscard]] lanes times_two_to_the(lanes n) const {
#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    return of(_mm512_scalef_ps(bits, n.bits));
#else
    return of(simd::pldexp(bits, n.bits));
#endif
  }

  /// The constant term comes first.
  [[nodiscard]] lanes polynomial(double lowest, auto... higher) const {
    if constexpr (sizeof...(higher) == 0) {
      return lanes(lowest);
    } else {
      return times_plus(polynomial(higher...), lanes(lowest));
    }
  }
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
