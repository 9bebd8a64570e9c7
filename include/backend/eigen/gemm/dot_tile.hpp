#pragma once

#include "../simd/transposing.hpp"
#include "tile.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// A strip of so few columns that a tile's vectors would be mostly empty. Here they lie along the terms instead, so the
/// segments must be dense and whole vectors, and each square of the panel transposed.
template <class T>
struct dot_tile {
  using V = lanes<T>;
  static constexpr int most_columns = V::width >= 8 ? 4 : 1;
  static constexpr int rows = V::width / most_columns;

  /// Fewer terms wouldn't repay adding up the lanes.
  static constexpr bool suits(int64_t columns, int64_t length, int64_t terms) {
    return V::width > 2 && columns <= most_columns && length % V::width == 0 && terms >= 6 * V::width;
  }

  static void turn(T* panel, int64_t size) {
    for (T* const end = panel + size; panel != end; panel += V::width * V::width)
      transpose_square(panel, V::width, panel, V::width);
  }

  static void multiply(const strip<T>& job) { multiply_cells(job, std::make_integer_sequence<int, V::width>{}); }

 private:
  template <int... Cell>
  [[gnu::flatten]] static void multiply_cells(const strip<T>& job, std::integer_sequence<int, Cell...> /*cells*/) {
    alignas(64) T square[V::width * V::width];
    for (int64_t first = 0; first < job.row_count; first += rows) {
      V sums[] = {(static_cast<void>(Cell), V(0))...};
      const int64_t row[] = {job.rows[lesser(first + Cell / most_columns, job.row_count - 1)]...};
      const T* panel = job.panel;
      for (const int64_t segment : job.segments) {
        const T* in = job.in + segment;
        for (const T* const end = in + job.length; in != end; in += V::width, panel += V::width * V::width) {
          ((sums[Cell] = V::load(in + row[Cell / most_columns * most_columns])
                             .times_plus(V::load(panel + Cell % most_columns * V::width), sums[Cell])),
           ...);
        }
      }
      (sums[Cell].store(square + Cell * V::width), ...);
      turn(square, V::width * V::width);
      (V::load(square + Cell * V::width) + ...).store(square);
      for (int64_t own = 0; own < lesser(rows, job.row_count - first); ++own) {
        V total = first_lanes<T>(most_columns).load(square + own * most_columns);
        T* const to = job.out + job.places[first + own];
        job.end.template store<1>(&total, &to, std::integer_sequence<int, 0>{});
      }
    }
  }
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
