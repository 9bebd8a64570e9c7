#pragma once

#include <cstring>

#include "lanes.hpp"

// Loops whose last vector is only partly there.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

template <class T>
struct all_lanes {
  using V = lanes<T>;

  [[nodiscard]] V load(const auto* from) const { return V::load(from); }
  void store(V items, auto* to) const { items.store(to); }
  [[nodiscard]] V only(V items, V /*others*/) const { return items; }
};

/// Memory is touched only under the first `count` lanes, which may be none or all. The others load as zeros.
template <class T>
class first_lanes {
 public:
  using V = lanes<T>;

  explicit first_lanes(int64_t count) : count_(greater(lesser(count, V::width), 0)) {}

  template <class Other>
  [[nodiscard]] V load(const Other* from) const {
#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    if constexpr (std::is_same_v<Other, T>)
      return V(same_bits<typename V::packet>(_mm512_maskz_loadu_ps(mask(), from)), std::in_place);
#endif
#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BW__) && defined(__AVX512VL__) && !defined(__CUDA_ARCH__)
    if constexpr (sizeof(Other) == 2 && sizeof(T) == 4) {
      Other halves[V::width];
      put_halves(_mm256_maskz_loadu_epi16(mask(), from), halves);
      return V::load(halves);
    }
#endif
    if (count_ == V::width) return V::load(from);
#if defined(EIGEN_VECTORIZE_AVX2) && !defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    if constexpr (std::is_same_v<Other, T>)
      return V(same_bits<typename V::packet>(_mm256_maskload_ps(reinterpret_cast<const float*>(from), mask())),
               std::in_place);
    if constexpr (sizeof(Other) == 2 && sizeof(T) == 4) {
      if (count_ == 0) return V(0);
      const __m128i is_last =
          _mm_cmpeq_epi16(_mm_set1_epi16(static_cast<short>(count_ - 1)), _mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7));
      Other halves[V::width];
      put_halves(_mm_blendv_epi8(_mm_maskload_epi32(reinterpret_cast<const int*>(from), whole_pairs()),
                                 _mm_set1_epi16(same_bits<short>(from[count_ - 1])), is_last),
                 halves);
      return V::load(halves);
    }
#endif
    Other items[V::width]{};
    copy(items, from, count_ * int64_t{sizeof(Other)});
    return V::load(items);
  }

  template <class Other>
  void store(V own, Other* to) const {
#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    if constexpr (std::is_same_v<Other, T>) return _mm512_mask_storeu_ps(to, mask(), same_bits<__m512>(own.bits));
#endif
#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BW__) && defined(__AVX512VL__) && !defined(__CUDA_ARCH__)
    if constexpr (sizeof(Other) == 2 && sizeof(T) == 4) {
      Other halves[V::width];
      own.store(halves);
      return _mm256_mask_storeu_epi16(to, mask(), halves_at(halves));
    }
#endif
    if (count_ == V::width) return own.store(to);
#if defined(EIGEN_VECTORIZE_AVX2) && !defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    if constexpr (std::is_same_v<Other, T>)
      return _mm256_maskstore_ps(reinterpret_cast<float*>(to), mask(), same_bits<__m256>(own.bits));
    if constexpr (sizeof(Other) == 2 && sizeof(T) == 4) {
      Other halves[V::width];
      own.store(halves);
      if (count_ > 0) to[count_ - 1] = halves[count_ - 1];
      return _mm_maskstore_epi32(reinterpret_cast<int*>(to), whole_pairs(), halves_at(halves));
    }
#endif
    Other items[V::width];
    own.store(items);
    copy(to, items, count_ * int64_t{sizeof(Other)});
  }

  /// `items` in these lanes, and `others` in the rest.
  [[nodiscard]] V only(V items, V others) const {
    static constexpr T places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (V::load(places) < V(count_)).select(items, others);
  }

 private:
  [[gnu::noinline]] static void copy(void* to, const void* from, int64_t bytes) {
    if (bytes > 0) std::memcpy(to, from, static_cast<size_t>(bytes));
  }

  // A mask counts words of four bytes.
#if defined(__CUDA_ARCH__)
#elif defined(EIGEN_VECTORIZE_AVX512)
  [[nodiscard]] __mmask16 mask() const { return static_cast<__mmask16>((1U << count_ * (16 / V::width)) - 1); }
#elif defined(EIGEN_VECTORIZE_AVX2)
  [[nodiscard]] __m256i mask() const {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count_ * (8 / V::width))),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  [[nodiscard]] __m128i whole_pairs() const {
    return _mm_cmpgt_epi32(_mm_set1_epi32(static_cast<int>(count_)), _mm_setr_epi32(1, 3, 5, 7));
  }
#endif

  int64_t count_;
};

/// Calls `function(part, position)` over `count` elements, where `part` is `all_lanes` and at last `first_lanes`.
template <class T, class Function>
[[gnu::always_inline]] inline void by_vectors(int64_t count, Function function) {
  const int64_t whole = count & -lanes<T>::width;
  for (int64_t position = 0; position < whole; position += lanes<T>::width) function(all_lanes<T>{}, position);
  if (whole < count) function(first_lanes<T>(count - whole), whole);
}

/// Floats are added in blocks of so many vectors, and the blocks in double, so that a long sum doesn't stall.
inline constexpr int64_t sum_block = 64;

/// The sum of the vectors `term(part, position)` over `count` elements. Terms so cheap that they would wait for the
/// total go `InPairs`.
template <class T, bool InPairs = false, class Function>
[[gnu::always_inline]] inline double sum_of(int64_t count, Function term) {
  using V = lanes<T>;
  const int64_t whole = count & -V::width;
  double total = 0;
  for (int64_t position = 0;;) {
    V some(0);
    const int64_t end = lesser(whole, position + sum_block * V::width);
    if constexpr (InPairs) {
      for (; position + V::width < end; position += 2 * V::width) {
        const V first = term(all_lanes<T>{}, position);
        some = some + (first + term(all_lanes<T>{}, position + V::width));
      }
    }
    for (; position < end; position += V::width) some = some + term(all_lanes<T>{}, position);
    if (const first_lanes<T> part(count - whole); position == whole && whole < count)
      some = some + part.only(term(part, whole), V(0));
    total += some.sum();
    if (position == whole) return total;
  }
}

/// For short rows: it has one running total in each lane.
template <class T>
[[gnu::always_inline]] inline T dot(const T* a, const T* b, int64_t count) {
  lanes<T> sums(0);
  by_vectors<T>(count, [&](auto part, int64_t at) { sums = part.load(a + at).times_plus(part.load(b + at), sums); });
  return sums.sum();
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
