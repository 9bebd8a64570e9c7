#pragma once

#include <cstring>

#include "../../../dsl/core/containers.hpp"
#include "../simd/transposing.hpp"
#include "amx.hpp"
#include "tile.hpp"

namespace tenon::detail::cpu {

/// 0, pitch, 2 pitch, ...
[[TENON_COLD, gnu::noinline]] inline vector<int64_t> multiples(int64_t count, int64_t pitch) {
  vector<int64_t> all(static_cast<size_t>(count));
  for (int64_t place = 0; place < count; ++place) all[static_cast<size_t>(place)] = place * pitch;
  return all;
}

/// The next odd number of cache lines. Rows that far apart don't crowd into a few sets of a cache.
constexpr int64_t odd_lines(int64_t elements, int64_t element_size) {
  return (divide_up(elements * element_size, 64) | 1) * 64 / element_size;
}

/// The distance between rows that a tile goes through one after the other.
constexpr int64_t row_pitch(int64_t elements, int64_t element_size) {
  return elements * element_size % 512 == 0 ? odd_lines(elements, element_size) : elements;
}

/// Splits places 0, 1, 2... among [rows, taps] without dividing.
struct tap_cursor {
  void move_to(int64_t place) {
    if (place == 0) row = tap = 0;
    if (place > 0 && ++tap == taps) tap = 0, ++row;
  }

  int64_t taps;
  int64_t row = 0;
  int64_t tap = 0;
};

inline namespace TENON_DETAIL_SIMD {

/// totals = the sum of `count` rows, plus what it holds if `adds`. A row is whole vectors.
template <class T>
[[gnu::noinline]] void sum_rows(const T* first, int64_t count, int64_t pitch, int64_t width, bool adds, T* totals) {
  using V = lanes<T>;
  for (int64_t column = 0; column < width; column += V::width) {
    V even(0);
    V odd(0);
    for (int64_t row = 0; row < count; row += 2) {
      even = even + V::load(first + row * pitch + column);
      if (row + 1 < count) odd = odd + V::load(first + (row + 1) * pitch + column);
    }
    (adds ? even + odd + V::load(totals + column) : even + odd).store(totals + column);
  }
}

/// The columns of a product, in panels as wide as a tile. A packed panel is [depth, width], padded with zeros.
template <class T, class Out = T>
struct panels : tile_kind<T, Out> {
  using V = lanes<T>;
  using tile_kind<T, Out>::multiply;
  using tile_kind<T, Out>::rows;
  using tile_kind<T, Out>::width;
  static constexpr int64_t widest = most_tile_vectors * lanes<T>::width;

  panels(const tile_kind<T, Out>& kind, int64_t column_count)
      : tile_kind<T, Out>(kind), columns(column_count), count(divide_up(column_count, kind.width)) {}

  [[nodiscard]] int64_t columns_in(int64_t panel) const { return lesser(width, columns - panel * width); }
  [[nodiscard, TENON_COLD, gnu::noinline]] std::string note() const { return text({"tiles of ", rows, " x ", width}); }

  /// The narrowest tile there is for so many columns of a panel.
  [[nodiscard]] const tile_kind<T, Out>& kind_for(int64_t present) const {
    return this->narrower != nullptr ? *this->narrower[divide_up(present, V::width) - 1] : *this;
  }

  /// Writes only the columns that panel number `panel` has.
  void multiply(strip<T, Out> job, int64_t panel) const {
    job.end.columns = columns_in(panel);
#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    if constexpr (std::is_same_v<Out, bfloat16>) {
      if (amx_strip<T>::suits(job)) return amx_strip<T>(job).multiply();
    }
#endif
    kind_for(job.end.columns).multiply(job);
  }

  /// Packs `depth` rows of one panel. `from` is the first column of all; its strides are in elements.
  [[gnu::noinline]] void pack(int64_t panel, const T* from, int64_t depth, int64_t depth_stride, int64_t column_stride,
                              T* to) const {
    if (depth_stride == 1 && column_stride != 1) return pack_taps(panel, from, depth, 1, column_stride, {&to, 1});
    const int64_t present = columns_in(panel);
    from += panel * width * column_stride;
    for (int64_t row = 0; row < depth; ++row, from += depth_stride, to += width) {
      if (column_stride == 1 && present == width) {
        for (int64_t column = 0; column < width; column += V::width) V::load(from + column).store(to + column);
      } else if (column_stride == 1) {
        for (int64_t column = 0; column < width; column += V::width)
          first_lanes<T>(present - column).load(from + column).store(to + column);
      } else {
        for (int64_t column = 0; column < present; ++column) to[column] = from[column * column_stride];
        for (int64_t column = present; column < width; ++column) to[column] = 0;
      }
    }
  }

  /// Likewise for each tap of a filter whose taps lie side by side. A tap whose target is null is left out.
  [[gnu::noinline]] void pack_taps(int64_t panel, const T* from, int64_t depth, int64_t depth_stride,
                                   int64_t column_stride, span<T* const> to) const {
    const auto taps = static_cast<int64_t>(to.size());
    const int64_t present = columns_in(panel);
    const int64_t pitch = width;
    from += panel * pitch * column_stride;
    if (taps == 1 && depth_stride == 1 && depth >= V::width)
      return pack_squares(from, depth, present, column_stride, to[0]);
    for (int64_t row = 0, run = 0; row < depth; row += run, from += run * depth_stride) {
      run = depth_stride == taps ? lesser(V::width, depth - row) : 1;
      tap_cursor at{taps};
      transposing<T>(
          pitch, run * taps,
          [&](auto part, int64_t column, int64_t place) {
            if (column >= present) return V(0);
            __builtin_prefetch(from + run * depth_stride + column * column_stride + place, 0, 2);
            return part.load(from + column * column_stride + place);
          },
          [&](auto /*part*/, int64_t place, int64_t column, V weights) {
            at.move_to(place);
            if (to.data()[at.tap] != nullptr) weights.store(to.data()[at.tap] + (row + at.row) * pitch + column);
          });
    }
  }

  /// Packs columns that each lie in one run, of a vector or more. The last square of each overlaps the one before.
  void pack_squares(const T* from, int64_t depth, int64_t present, int64_t column_stride, T* to) const {
    const int64_t pitch = width;
    for (int64_t column = 0; column < pitch; column += V::width, from += V::width * column_stride) {
      for (int64_t next = 0; next < depth; next += V::width) {
        const int64_t row = lesser(next, depth - V::width);
        T* const square = to + row * pitch + column;
        if (column + V::width <= present) {
          transpose_square(from + row, column_stride, square, pitch);
          continue;
        }
        for (int64_t place = 0; place < V::width; ++place)
          (column + place < present ? V::load(from + place * column_stride + row) : V(0)).store(square + place * pitch);
        if (column < present) transpose_square(square, pitch, square, pitch);
      }
    }
  }

  /// The other way, to a filter [columns, depth, taps] whose columns are `column_stride` apart. The taps of `from` are
  /// `tap_pitch` apart.
  [[gnu::noinline]] void unpack_taps(int64_t panel, const T* from, int64_t tap_pitch, int64_t depth, int64_t taps,
                                     T* to, int64_t column_stride, bool adds) const {
    const int64_t pitch = width;
    to += panel * pitch * column_stride;
    for (int64_t first = 0; first < columns_in(panel); first += V::width) {
      tap_cursor at{taps};
      transposing<T>(
          depth * taps, lesser(V::width, columns_in(panel) - first),
          [&](auto part, int64_t place, int64_t /*column*/) {
            at.move_to(place);
            return part.load(from + at.tap * tap_pitch + at.row * pitch + first);
          },
          [&](auto part, int64_t column, int64_t place, V weights) {
            T* const own = to + (first + column) * column_stride + place;
            part.store(adds ? part.load(own) + weights : weights, own);
          });
    }
  }

  [[nodiscard]] size_t bytes_in(int64_t panel) const { return static_cast<size_t>(columns_in(panel)) * sizeof(T); }

  int64_t columns;
  int64_t count;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
