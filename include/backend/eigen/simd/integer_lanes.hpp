#pragma once

#include <cstring>

#include "lanes.hpp"

#ifdef __SSE2__
#include <emmintrin.h>  // which Eigen leaves out under EIGEN_DONT_VECTORIZE
#endif

// As with TENON_DETAIL_SIMD, each way of multiplying has a namespace.
#if defined(__AVX512VNNI__) && defined(__AVX512BW__)
#define TENON_DETAIL_DOT vnni_512
#elif defined(__AVXVNNI__) && !defined(__AVX512BW__)
#define TENON_DETAIL_DOT vnni_256
#elif defined(__AVX512BW__)
#define TENON_DETAIL_DOT pairs_512
#elif defined(__AVX2__)
#define TENON_DETAIL_DOT pairs_256
#elif defined(__ARM_FEATURE_DOTPROD)
#define TENON_DETAIL_DOT arm_dot
#else
#define TENON_DETAIL_DOT plain_128
#endif

// Eigen has no products of bytes, so these are the compiler's own vectors.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {
inline namespace TENON_DETAIL_DOT {

#if defined(__AVX512BW__)
inline constexpr int64_t word_lanes = 16;
#elif defined(__AVX2__)
inline constexpr int64_t word_lanes = 8;
#else
inline constexpr int64_t word_lanes = 4;
#endif

using words = std::int32_t __attribute__((vector_size(4 * word_lanes)));
using wrapping_words = std::uint32_t __attribute__((vector_size(4 * word_lanes)));
using floats = float __attribute__((vector_size(4 * word_lanes)));
using signed_bytes = std::int8_t __attribute__((vector_size(word_lanes)));

inline words wrapping_sum(words a, words b) { return (words)((wrapping_words)a + (wrapping_words)b); }

/// `add` sums the products of the inputs and weights that lie in each word. None of these ways saturates.
struct byte_dot {
#if defined(__AVX512VNNI__) && defined(__AVX512BW__) || defined(__AVXVNNI__) && !defined(__AVX512BW__)
  static constexpr const char* name = "VNNI";
  using input = std::uint8_t;
  using weight = std::int8_t;
  static words add(words sum, words x, words w) {
    // With the intrinsic, GCC copies the sum to another register and back.
#ifdef __AVX512BW__
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
#endif
    return sum;
  }
#elif defined(__SSE2__)
  static constexpr const char* name = "16-bit pairs";
  using input = std::int16_t;
  using weight = std::int16_t;
  static words add(words sum, words x, words w) {
#if defined(__AVX512BW__)
    return wrapping_sum(sum, (words)_mm512_madd_epi16((__m512i)x, (__m512i)w));
#elif defined(__AVX2__)
    return wrapping_sum(sum, (words)_mm256_madd_epi16((__m256i)x, (__m256i)w));
#else
    return wrapping_sum(sum, (words)_mm_madd_epi16((__m128i)x, (__m128i)w));
#endif
  }
#elif defined(__ARM_FEATURE_DOTPROD)
  static constexpr const char* name = "dot product";
  using input = std::int8_t;
  using weight = std::int8_t;
  static words add(words sum, words x, words w) { return (words)vdotq_s32((int32x4_t)sum, (int8x16_t)x, (int8x16_t)w); }
#else
  static constexpr const char* name = "32-bit products";
  using input = std::int32_t;
  using weight = std::int32_t;
  static words add(words sum, words x, words w) { return wrapping_sum(sum, x * w); }
#endif

  /// In one word.
  static constexpr int64_t terms = 4 / sizeof(input);
};

#if defined(__AVX2__) && !(defined(__AVX512VNNI__) && defined(__AVX512BW__)) && \
    !(defined(__AVXVNNI__) && !defined(__AVX512BW__))
/// For inputs from 0 to 127, two of whose products can't saturate 16 bits.
struct seven_bit_dot {
  static constexpr const char* name = "bytes of 7 bits";
  using input = std::int8_t;
  using weight = std::int8_t;
  static constexpr int64_t terms = 4;

  static words add(words sum, words x, words w) {
#ifdef __AVX512BW__
    return wrapping_sum(sum,
                        (words)_mm512_madd_epi16(_mm512_maddubs_epi16((__m512i)x, (__m512i)w), _mm512_set1_epi16(1)));
#else
    return wrapping_sum(sum,
                        (words)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)x, (__m256i)w), _mm256_set1_epi16(1)));
#endif
  }
};
#else
using seven_bit_dot = byte_dot;
#endif

/// The first `count` lanes; the others are 0.
template <class Vector, class T>
[[gnu::always_inline]] inline Vector load_lanes(const T* from, int64_t count = word_lanes) {
  Vector whole;
  if (count == word_lanes) return std::memcpy(&whole, from, sizeof whole), whole;
  Vector part{};
  std::memcpy(&part, from, static_cast<size_t>(count) * sizeof(T));
  return part;
}

template <class Vector, class T>
[[gnu::always_inline]] inline void store_lanes(Vector items, T* to, int64_t count = word_lanes) {
  if (count == word_lanes) return void(std::memcpy(to, &items, sizeof items));
  const Vector part = items;
  std::memcpy(to, &part, static_cast<size_t>(count) * sizeof(T));
}

// GCC would do these two lane by lane.

inline floats widened(signed_bytes items) {
#if defined(__AVX512BW__)
  return __builtin_convertvector((words)_mm512_maskz_cvtepi8_epi32(0xffff, (__m128i)items), floats);
#elif defined(__AVX2__)
  return __builtin_convertvector((words)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128((long long)items)), floats);
#else
  return __builtin_convertvector(__builtin_convertvector(items, words), floats);
#endif
}

/// As `saturated`, for numbers that are already between -128 and 127. Adding 1.5 * 2^23 leaves the nearest integer in
/// the lowest bits.
inline signed_bytes narrowed(floats items) {
  const auto bits = (words)(items + 0x1.8p23F);
#if defined(__AVX512BW__)
  return (signed_bytes)_mm512_maskz_cvtepi32_epi8(0xffff, (__m512i)bits);
#elif defined(__AVX2__)
  const __m256i lowest = _mm256_shuffle_epi8((__m256i)bits, _mm256_set1_epi32(0x0c080400));
  return (signed_bytes)_mm_cvtsi128_si64(
      _mm_unpacklo_epi32(_mm256_castsi256_si128(lowest), _mm256_extracti128_si256(lowest, 1)));
#else
  return __builtin_convertvector(bits, signed_bytes);
#endif
}

/// NaN stays.
inline floats clamped(floats x, float low, float high) {
  x = x < low ? low - floats{} : x;
  return x > high ? high - floats{} : x;
}

inline floats without_nan(floats x) { return x == x ? x : floats{}; }  // NOLINT(misc-redundant-expression)

}  // namespace TENON_DETAIL_DOT
}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
