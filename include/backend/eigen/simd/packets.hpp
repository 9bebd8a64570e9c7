#pragma once

// Eigen's vectors, and the instructions that it has no function for.

// GCC warns about vector types as template arguments, and version 12 about its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

// Without this, Eigen drops its SIMD under nvcc.
#if defined(__CUDACC__) && !defined(EIGEN_NO_CUDA)
#define EIGEN_NO_CUDA
#endif
#include <Eigen/Core>
#include <cstring>

#include "../../../dsl/core/axes.hpp"
#include "../../../dsl/core/short_float.hpp"

// Whatever depends on the width of a vector is in a namespace named for it, so that files built with different flags
// can be linked together. A launcher is made by one file's code and then runs only that file's.
#if defined(EIGEN_VECTORIZE_AVX512)
#define TENON_DETAIL_SIMD simd_512
#elif defined(EIGEN_VECTORIZE_AVX)
#define TENON_DETAIL_SIMD simd_256
#elif defined(EIGEN_VECTORIZE)
#define TENON_DETAIL_SIMD simd_128
#else
#define TENON_DETAIL_SIMD simd_none
#endif

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

namespace simd = Eigen::internal;

// nvcc's device pass refuses vector types in host and device code, even where no kernel uses it. It emits nothing of
// this.
#ifdef __CUDA_ARCH__
template <class T>
using packet_of = T;
using signed_words = std::int32_t;
using unsigned_words = std::uint32_t;
using long_words = std::uint64_t;
#else
template <class T>
using packet_of = typename simd::packet_traits<T>::type;
using signed_words [[gnu::vector_size(sizeof(packet_of<float>))]] = std::int32_t;
using unsigned_words [[gnu::vector_size(sizeof(packet_of<float>))]] = std::uint32_t;
using long_words [[gnu::vector_size(sizeof(packet_of<double>))]] = std::uint64_t;
#endif

#if defined(__CUDA_ARCH__)
#elif defined(EIGEN_VECTORIZE_AVX512)
inline __m512 exact_root(__m512 x) { return _mm512_sqrt_ps(x); }
inline __m512d exact_root(__m512d x) { return _mm512_sqrt_pd(x); }
#elif defined(EIGEN_VECTORIZE_AVX)
inline __m256 exact_root(__m256 x) { return _mm256_sqrt_ps(x); }
inline __m256d exact_root(__m256d x) { return _mm256_sqrt_pd(x); }
#elif defined(EIGEN_VECTORIZE_SSE2)
inline __m128 exact_root(__m128 x) { return _mm_sqrt_ps(x); }
inline __m128d exact_root(__m128d x) { return _mm_sqrt_pd(x); }
#endif

// Between a vector of `float` and narrower types in memory. Where there is no such overload, it goes lane by lane.
void widened() = delete;
void narrow() = delete;
void doubled() = delete;  // likewise for a vector of `double`

#if defined(EIGEN_VECTORIZE_AVX2) && !defined(__CUDA_ARCH__)
/// The nearest bfloat16 to each lane is in its upper half.
inline unsigned_words upper_halves(packet_of<float> x) {
  const auto whole = same_bits<unsigned_words>(x);
#ifdef EIGEN_VECTORIZE_AVX512
  const unsigned_words rounded = (whole & 0x10000U) != 0 ? whole + 0x8000U : whole + 0x7fffU;
#else
  const unsigned_words rounded = whole + 0x7fffU + (whole >> 16U & 1U);
#endif
  return x == x ? rounded : 0x7fc00000U;  // NOLINT(misc-redundant-expression): false for NaN
}

#ifdef EIGEN_VECTORIZE_AVX512
inline __m256i halves_at(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
inline void put_halves(__m256i halves, void* to) { _mm256_storeu_si256(static_cast<__m256i*>(to), halves); }

inline __m512 widened(const std::uint8_t* from) {
  return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}
inline __m512 widened(const float16* from) { return _mm512_cvtph_ps(halves_at(from)); }
inline __m512 widened(const bfloat16* from) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves_at(from)), 16));
}
inline void narrow(__m512 x, float16* to) {
  put_halves(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT), to);
}
inline void narrow(__m512 x, bfloat16* to) {
  put_halves(_mm512_cvtepi32_epi16(same_bits<__m512i>(upper_halves(x) >> 16U)), to);
}

inline __m512d doubled(const float* from) { return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(from)); }
inline __m512d doubled(const std::uint8_t* from) {
  return _mm512_maskz_cvtepi32_pd(0xff, _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}
inline void narrow(__m512d x, float* to) { _mm256_storeu_ps(to, _mm512_maskz_cvtpd_ps(0xff, x)); }

inline __m512 shuffled(__m512 x, signed_words from) { return _mm512_permutexvar_ps(same_bits<__m512i>(from), x); }
#else
inline __m128i halves_at(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
inline void put_halves(__m128i halves, void* to) { _mm_storeu_si128(static_cast<__m128i*>(to), halves); }

inline __m256 widened(const std::uint8_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}
inline __m256 widened(const bfloat16* from) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves_at(from)), 16));
}
inline void narrow(__m256 x, bfloat16* to) {
  const auto both = same_bits<__m256i>(upper_halves(x) >> 16U);
  put_halves(_mm_packus_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)), to);
}
#ifdef __F16C__
inline __m256 widened(const float16* from) { return _mm256_cvtph_ps(halves_at(from)); }
inline void narrow(__m256 x, float16* to) { put_halves(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT), to); }
#endif

inline __m256d doubled(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
inline __m256d doubled(const std::uint8_t* from) {
  std::int32_t bytes = 0;
  std::memcpy(&bytes, from, sizeof bytes);
  return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(bytes)));
}
inline void narrow(__m256d x, float* to) { _mm_storeu_ps(to, _mm256_cvtpd_ps(x)); }

inline __m256 shuffled(__m256 x, signed_words from) { return _mm256_permutevar_ps(x, same_bits<__m256i>(from)); }
#endif

/// Whether one instruction gives each lane of `float` the number of any other in its half of the vector.
template <class T>
inline constexpr bool can_shuffle = std::is_same_v<T, float>;
#else
void shuffled() = delete;

template <class T>
inline constexpr bool can_shuffle = false;
#endif

/// The `float16` in the lower half of each word.
inline packet_of<float> of_lower_halves(unsigned_words all) {
#if defined(__CUDA_ARCH__)
  return same_bits<float16>(static_cast<std::uint16_t>(all));
#elif defined(EIGEN_VECTORIZE_AVX512)
  return _mm512_maskz_cvtph_ps(0xffff, _mm512_maskz_cvtepi32_epi16(0xffff, same_bits<__m512i>(all)));
#elif defined(EIGEN_VECTORIZE_AVX2) && defined(__F16C__)
  const auto lower = same_bits<__m256i>(all & 0xffffU);
  return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(lower), _mm256_extracti128_si256(lower, 1)));
#else
  using floats [[gnu::vector_size(sizeof(signed_words))]] = float;
  const auto size = same_bits<signed_words>(all & 0x7fffU);
  const auto tiny = same_bits<signed_words>(__builtin_convertvector(size, floats) * 0x1p-24F);
  const signed_words normal = (size << 13) + (112 << 23) + ((size >= 0x7c00) & 112 << 23);
  const signed_words is_tiny = size < 0x400;
  return same_bits<packet_of<float> >(same_bits<unsigned_words>((is_tiny & tiny) | (~is_tiny & normal)) |
                                      all >> 15U << 31U);
#endif
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

#pragma GCC diagnostic pop
