#pragma once

#include "../../../dsl/core/compact_layout.hpp"
#include "../simd/integer_lanes.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {
inline namespace TENON_DETAIL_DOT {

/// Sums the four products of the signed bytes in each word, exactly. No input may be -128.
struct byte_products {
  using bytes = std::int8_t __attribute__((vector_size(sizeof(words))));

  /// VNNI wants one side unsigned, so the weights are raised by this much, and a sum must start that much lower.
  static constexpr int raised = std::is_same_v<byte_dot::input, std::uint8_t> ? 128 : 0;

  /// Weights as `add` takes them, from bytes.
  static words of_bytes(words all) { return raised != 0 ? all ^ static_cast<std::int32_t>(0x80808080U) : all; }

  /// Those from `first` on, a byte each.
  static constexpr std::int64_t eight_levels(int first) {
    std::uint64_t all = 0;
    for (int q = first + 8; q-- > first;) all = all << 8U | static_cast<std::uint8_t>(level_of(q) + raised);
    return static_cast<std::int64_t>(all);
  }

  /// The levels of the lower four bits of each byte.
  static words of_nibbles(words all) {
    all &= 0x0f0f0f0f;
#ifdef __AVX2__
    constexpr std::int64_t low = eight_levels(0);
    constexpr std::int64_t high = eight_levels(-8);
#endif
#if defined(__AVX512BW__)
    return (words)_mm512_shuffle_epi8(_mm512_set4_epi64(high, low, high, low), (__m512i)all);
#elif defined(__AVX2__)
    return (words)_mm256_shuffle_epi8(_mm256_set_epi64x(high, low, high, low), (__m256i)all);
#else
    const bytes q = ((bytes)all ^ 8) - 8;
    return (words)(q * ((q < 0 ? -q : q) + 8));
#endif
  }

  static words add(words sum, words weights, words x) {
#if defined(__AVX512VNNI__) && defined(__AVX512BW__) || defined(__AVXVNNI__) && !defined(__AVX512BW__) || \
    defined(__ARM_FEATURE_DOTPROD)
    return byte_dot::add(sum, weights, x);
#elif defined(__AVX512BW__)
    // The inputs take the weights' signs, and two products then fit in 16 bits.
    const __m512i turned =
        _mm512_mask_sub_epi8((__m512i)x, _mm512_movepi8_mask((__m512i)weights), __m512i{}, (__m512i)x);
    return sum + (words)_mm512_madd_epi16(_mm512_maddubs_epi16(_mm512_abs_epi8((__m512i)weights), turned),
                                          _mm512_set1_epi16(1));
#elif defined(__AVX2__)
    const __m256i turned = _mm256_sign_epi8((__m256i)x, (__m256i)weights);
    return sum + (words)_mm256_madd_epi16(_mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)weights), turned),
                                          _mm256_set1_epi16(1));
#else
    using halves = std::int16_t __attribute__((vector_size(sizeof(words))));
    const auto lower = [](words all) { return (halves)((wrapping_words)all << 8U) >> 8; };
    const auto pairs = (words)(lower(weights) * lower(x) + ((halves)weights >> 8) * ((halves)x >> 8));
    return sum + ((words)((wrapping_words)pairs << 16U) >> 16) + (pairs >> 16);
#endif
  }
};

}  // namespace TENON_DETAIL_DOT
}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
