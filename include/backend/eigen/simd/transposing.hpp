#pragma once

#include "some_lanes.hpp"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Only deduces its type. GCC warns where it is spelled, and a precompiled header loses the pragma against that.
template <class Packet>
simd::PacketBlock<Packet, simd::unpacket_traits<Packet>::size> square_of(Packet row);

#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
/// Each round interleaves the first half of the rows with the second. Eigen's takes several times as long.
template <int... Row>
[[gnu::always_inline]] inline void interleave(__m512 (&rows)[16], std::integer_sequence<int, Row...> /*rows*/) {
  const signed_words lower{Row / 2 + Row % 2 * 16 ...};
  const __m512 before[] = {rows[Row]...};
  ((rows[Row] = _mm512_permutex2var_ps(before[Row / 2], same_bits<__m512i>(lower + Row % 2 * 8), before[Row / 2 + 8])),
   ...);
}
#endif

template <class T, int... Row>
void transpose_rows(const T* from, int64_t from_pitch, T* to, int64_t to_pitch,
                    [[maybe_unused]] std::integer_sequence<int, Row...> rows) {
  decltype(square_of(lanes<T>{}.bits)) square{{lanes<T>::load(from + Row * from_pitch).bits...}};
  if constexpr (sizeof...(Row) == 16) {
    interleave(square.packet, rows), interleave(square.packet, rows);
    interleave(square.packet, rows), interleave(square.packet, rows);
  } else {
    simd::ptranspose(square);
  }
  (simd::pstoreu(to + Row * to_pitch, square.packet[Row]), ...);
}

/// Transposes a square as wide as a vector, perhaps in place. The pitches are the distances between its rows.
template <class T>
[[gnu::noinline, gnu::flatten]] void transpose_square(const T* from, int64_t from_pitch, T* to, int64_t to_pitch) {
  transpose_rows(from, from_pitch, to, to_pitch, std::make_integer_sequence<int, lanes<T>::width>{});
}

/// Takes a matrix along its rows from `read(part, row, column)`, and gives it down its columns to
/// `write(part, column, row, vector)`. Lanes past the last row are zeros.
template <class T>
[[gnu::always_inline]] inline void transposing(int64_t rows, int64_t columns, const auto& read, const auto& write) {
  using V = lanes<T>;
  alignas(64) T square[V::width * V::width];
  for (int64_t row = 0; row < rows; row += V::width) {
    for (int64_t column = 0; column < columns; column += V::width) {
      const first_lanes<T> along(columns - column);
      const first_lanes<T> down(rows - row);
      for (int64_t place = 0; place < V::width; ++place)
        (row + place < rows ? read(along, row + place, column) : V(0)).store(square + place * V::width);
      transpose_square(square, V::width, square, V::width);
      for (int64_t place = 0; place < lesser(V::width, columns - column); ++place)
        write(down, column + place, row, V::load(square + place * V::width));
    }
  }
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

#pragma GCC diagnostic pop
