#pragma once

#include "../simd/lanes.hpp"

// The product of small row-major matrices whose extents are constants. They fit the cache, so nothing is packed.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// A tile of `Vectors` vectors of `Width` columns, by as many rows as the cells make.
template <int64_t Depth, int64_t Columns, int64_t Width, int Vectors, class T, int... Cell>
[[gnu::always_inline]] inline void multiply_static_tile(const T* a, const T* b, T* out,
                                                        std::integer_sequence<int, Cell...> /*cells*/) {
  using V [[gnu::vector_size(Width * sizeof(T))]] = T;
  const auto load = [](const T* from) {
    V own;
    std::memcpy(&own, from, sizeof own);
    return own;
  };
  V sums[] = {a[Cell / Vectors * Depth] * load(b + Cell % Vectors * Width)...};
  for (int64_t term = 1; term < Depth; ++term)
    ((sums[Cell] += a[Cell / Vectors * Depth + term] * load(b + term * Columns + Cell % Vectors * Width)), ...);
  (std::memcpy(out + Cell / Vectors * Columns + Cell % Vectors * Width, &sums[Cell], sizeof(V)), ...);
}

/// It does the columns from `First` on, in the widest tiles that fit. The last may overlap those before it.
template <int64_t Rows, int64_t Depth, int64_t Columns, int64_t First = 0, class T>
[[gnu::always_inline]] inline void multiply_static(const T* a, const T* b, T* out) {
  constexpr auto width = static_cast<int64_t>(std::bit_floor(static_cast<size_t>(lesser(Columns, lanes<T>::width))));
  constexpr int vectors = Columns - First >= 2 * width ? 2 : 1;
  constexpr int64_t end = Columns - (Columns - First) % (vectors * width);
  constexpr int high = Rows % 6 == 0 || Rows > 16 ? 6 : vectors == 1 ? 8 : 4;
  constexpr int64_t whole = Rows - Rows % high;
  for (int64_t column = First; column < end; column += vectors * width) {
    for (int64_t row = 0; row < whole; row += high) {
      multiply_static_tile<Depth, Columns, width, vectors>(a + row * Depth, b + column, out + row * Columns + column,
                                                           std::make_integer_sequence<int, high * vectors>{});
    }
    if constexpr (whole < Rows) {
      multiply_static_tile<Depth, Columns, width, vectors>(a + whole * Depth, b + column,
                                                           out + whole * Columns + column,
                                                           std::make_integer_sequence<int, (Rows - whole) * vectors>{});
    }
  }
  if constexpr (end < Columns) multiply_static<Rows, Depth, Columns, lesser(end, Columns - width)>(a, b, out);
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
