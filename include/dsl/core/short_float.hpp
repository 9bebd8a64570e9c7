#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "host_device.hpp"

namespace tenon {
namespace detail {

/// std::bit_cast is not device code.
template <class To, class From>
TENON_HOST_DEVICE constexpr To same_bits(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace detail

// Both types only store numbers. They convert to and from `float`, rounding ties to even, and compute as `float`.

/// IEEE half precision.
struct float16 {
  float16() = default;

  template <class Number>
  requires std::is_convertible_v<Number, float> TENON_HOST_DEVICE float16(Number number) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(static_cast<float>(number)));
#else
    const auto whole = detail::same_bits<std::uint32_t>(static_cast<float>(number));
    const std::uint32_t size = whole & 0x7fffffffU;
    // Adding 0.5 leaves a subnormal result, rounded, in the lowest bits.
    const std::uint32_t tiny = detail::same_bits<std::uint32_t>(detail::same_bits<float>(size) + 0.5F) - 0x3f000000U;
    const std::uint32_t normal = (size + 0xfffU + (size >> 13 & 1U) - (112U << 23)) >> 13;
    // Masks rather than branches, so that a loop over elements is vectorised.
    const auto above = [&](std::int32_t edge) { return 0U - std::uint32_t{static_cast<std::int32_t>(size) > edge}; };
    const std::uint32_t huge = 0x7c00U | (above(0x7f800000) & 0x200U);
    const std::uint32_t finite = (above(0x387fffff) & normal) | (~above(0x387fffff) & tiny);
    bits = static_cast<std::uint16_t>(whole >> 31 << 15 | (above(0x477fffff) & huge) | (~above(0x477fffff) & finite));
#endif
  }

  TENON_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    float number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(bits));
    return number;
#else
    const std::int32_t size = bits & 0x7fff;
    const std::int32_t is_tiny = -std::int32_t{size < 0x400};
    const std::int32_t is_huge = -std::int32_t{size >= 0x7c00};
    const auto tiny = detail::same_bits<std::int32_t>(static_cast<float>(size) * 0x1p-24F);
    const std::int32_t normal = (size << 13) + (112 << 23) + (is_huge & 112 << 23);
    return detail::same_bits<float>(std::uint32_t{bits} >> 15 << 31 |
                                    static_cast<std::uint32_t>((is_tiny & tiny) | (~is_tiny & normal)));
#endif
  }

  std::uint16_t bits;
};

/// The upper half of a `float`.
struct bfloat16 {
  bfloat16() = default;

  template <class Number>
  requires std::is_convertible_v<Number, float> TENON_HOST_DEVICE bfloat16(Number number) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(static_cast<float>(number)));
#else
    const auto whole = detail::same_bits<std::uint32_t>(static_cast<float>(number));
    const bool is_nan = (whole & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<std::uint16_t>(is_nan ? 0x7fc0U : (whole + 0x7fffU + (whole >> 16 & 1U)) >> 16);
#endif
  }

  TENON_HOST_DEVICE operator float() const { return detail::same_bits<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

namespace detail {

/// The limits of a 16-bit type with `Digits` bits of mantissa, the hidden one included.
template <class T, int Digits>
struct short_limits {
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool has_infinity = true;
  static constexpr bool has_quiet_NaN = true;
  static constexpr int radix = 2;
  static constexpr int digits = Digits;
  static constexpr int max_exponent = 1 << (15 - Digits);
  static constexpr int min_exponent = 3 - max_exponent;

  static constexpr T(min)() { return of(unit); }
  static constexpr T(max)() { return of(0x8000 - unit - 1); }
  static constexpr T lowest() { return of(0xffff - unit); }
  static constexpr T epsilon() { return of((max_exponent - Digits) * unit); }
  static constexpr T denorm_min() { return of(1); }
  static constexpr T infinity() { return of(0x8000 - unit); }
  static constexpr T quiet_NaN() { return of(0x8000 - unit / 2); }

 private:
  static constexpr int unit = 1 << (Digits - 1);  ///< of the exponent
  static constexpr T of(int bits) { return same_bits<T>(static_cast<std::uint16_t>(bits)); }
};

}  // namespace detail
}  // namespace tenon

template <>
struct std::numeric_limits<tenon::float16> : tenon::detail::short_limits<tenon::float16, 11> {};
template <>
struct std::numeric_limits<tenon::bfloat16> : tenon::detail::short_limits<tenon::bfloat16, 8> {};
