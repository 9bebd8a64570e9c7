#pragma once

#include <cstring>

#include "../../../dsl/core/containers.hpp"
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
template <class T>
struct panels : tile_kind<T> {
  using tile_kind<T>::few_rows;
  using tile_kind<T>::rows;
  using tile_kind<T>::width;
  static constexpr int64_t widest = most_tile_vectors * lanes<T>::width;

  panels(const tile_kind<T>& kind, int64_t column_count)
      : tile_kind<T>(kind), columns(column_count), count(divide_up(column_count, kind.width)) {}

  [[nodiscard]] int64_t columns_in(int64_t panel) const { return lesser(width, columns - panel * width); }
  [[nodiscard, TENON_COLD, gnu::noinline]] std::string note() const { return text({"tiles of ", rows, " x ", width}); }

  /// Writes whole panels' rows.
  [[gnu::noinline]] void multiply(const strip<T>& job) const {
    // A short tile costs as much as a whole one of few rows, so two of those take the last seven or eight.
    int64_t left = job.row_count % rows;
    if (left > 0 && left + rows <= 2 * few_rows && job.row_count > rows) left += rows;
    const int64_t terms = divide_up(job.row_count, rows) * static_cast<int64_t>(job.segments.size()) * job.length;
    fetcher ahead{
        reinterpret_cast<const char*>(job.next.empty() ? job.panel : job.next.data()),
        job.next.empty()
            ? 0
            : lesser(divide_up(static_cast<int64_t>(job.next.size() * sizeof(T)), greater(terms, 1)), cache_line)};
    const int64_t whole = job.row_count - left;
    if (whole > 0) this->many(job, job.rows, job.places, whole, ahead);
    if (left == 0) return;
    // The last row stands in for those that the last tile lacks.
    int64_t last_rows[most_tile_rows];
    int64_t last_places[most_tile_rows];
    for (int64_t row = 0; row < most_tile_rows; ++row) {
      last_rows[row] = job.rows[whole + lesser(row, left - 1)];
      last_places[row] = job.places[whole + lesser(row, left - 1)];
    }
    left > few_rows&& left <= rows ? this->many(job, last_rows, last_places, rows, ahead)
                                   : this->few(job, last_rows, last_places, round_up(left, few_rows), ahead);
  }

  /// Writes only the columns that panel number `panel` has.
  void multiply(const strip<T>& job, int64_t panel) const {
    if (columns_in(panel) == width) return multiply(job);
    constexpr int64_t most = 24;
    int64_t places[most];
    for (int64_t row = 0; row < most; ++row) places[row] = row * width;
    for (int64_t first = 0; first < job.row_count; first += most) {
      T spare[(most + 2) * widest];
      strip<T> part = job;
      part.rows += first;
      part.row_count = lesser(most, job.row_count - first);
      part.out = spare;
      if (first > 0) part.next = {};
      part.places = places;
      part.end = widened(job.end, panel, spare + most * widest);
      for (int64_t row = 0; job.end.how.adds && row < part.row_count; ++row) {
        widen(job.out + job.places[first + row], panel, spare + places[row]);
      }
      multiply(part);
      for (int64_t row = 0; row < part.row_count; ++row) {
        std::memcpy(job.out + job.places[first + row], spare + places[row], bytes_in(panel));
      }
    }
  }

  /// Packs `depth` rows of one panel. `from` is the first column of all; its strides are in elements.
  [[gnu::noinline]] void pack(int64_t panel, const T* from, int64_t depth, int64_t depth_stride, int64_t column_stride,
                              T* to) const {
    const int64_t present = columns_in(panel);
    from += panel * width * column_stride;
    int64_t row = 0;
    if (depth_stride == 1 && column_stride != 1 && present == width) {
      for (; row + lanes<T>::width <= depth;
           row += lanes<T>::width, from += lanes<T>::width, to += lanes<T>::width * width) {
        for (int64_t column = 0; column < width; column += lanes<T>::width) {
          transpose_square(from + column * column_stride, column_stride, to + column, width);
        }
      }
    }
    for (; row < depth; ++row, from += depth_stride, to += width) {
      if (column_stride == 1 && present == width) {
        for (int64_t column = 0; column < width; column += lanes<T>::width) {
          lanes<T>::load(from + column).store(to + column);
        }
      } else {
        for (int64_t column = 0; column < present; ++column) to[column] = from[column * column_stride];
        for (int64_t column = present; column < width; ++column) to[column] = 0;
      }
    }
  }

  [[nodiscard]] size_t bytes_in(int64_t panel) const { return static_cast<size_t>(columns_in(panel)) * sizeof(T); }

  /// Copies a panel's row, and pads it with zeros.
  [[gnu::noinline]] const T* widen(const T* from, int64_t panel, T* to) const {
    if (from == nullptr) return nullptr;
    for (int64_t column = 0; column < width; column += lanes<T>::width) lanes<T>(0).store(to + column);
    std::memcpy(to, from, bytes_in(panel));
    return to;
  }

  /// The same tail, with its factors padded in the two rows at `spare`.
  tile_epilogue<T> widened(const tile_epilogue<T>& end, int64_t panel, T* spare) const {
    return {widen(end.shift, panel, spare), widen(end.scale, panel, spare + width), end.how};
  }

  int64_t columns;
  int64_t count;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
