#pragma once

#include "../../portable/linear_algebra.hpp"
#include "../simd/some_lanes.hpp"
#include "../threads/grid.hpp"

#ifndef __CUDACC__  // which has no vector types in a function that a device may run
namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The long sums of an elimination. Each cell has a lane, and takes its terms in the order that `rest_of` does: a row
/// or a column that repeats another then cancels.
struct eliminating_vectors {
  using V = lanes<double>;

  /// `rest_of` for the cells of a column from the diagonal down.
  [[gnu::flatten]] static void down_column(const auto& job, double* a, int column) {
    const int64_t side = job.side;
    int row = column;
    for (; row + V::width <= side; row += V::width) {
      double* const first = a + row * side;
      const auto down = [&]<int... Row>(int64_t k, std::integer_sequence<int, Row...> /*rows*/) {
        return V::of(V::packet{first[Row * side + k]...});
      };
      constexpr std::make_integer_sequence<int, V::width> all;
      double cells[V::width];
      rest_of(job, down(column, all), column, [&](int64_t k) {
        return down(k, all) * V(a[k * side + column]);
      }).store(cells);
      for (int64_t lane = 0; lane < V::width; ++lane) first[lane * side + column] = cells[lane];
    }
    for (; row < side; ++row) a[row * side + column] = job.rest_of(a, row, column, column);
  }

  /// Likewise for those of a row that lie past the diagonal.
  [[gnu::flatten]] static void along_row(const auto& job, double* a, int64_t row) {
    const int64_t side = job.side;
    by_vectors<double>(side - row - 1, [&](auto part, int64_t past) {
      double* const top = a + row + 1 + past;
      const auto term = [&](int64_t k) { return V(a[row * side + k]) * part.load(top + k * side); };
      part.store(rest_of(job, part.load(top + row * side), row, term), top + row * side);
    });
  }

  static V rest_of(const auto& job, V rest, int64_t count, const auto& term_at) {
    V magnitude = rest.size();
    for (int64_t k = 0; k < count; ++k) {
      const V term = term_at(k).unfused();
      rest = rest - term, magnitude = magnitude + term.size();
    }
    return rest.unless(rest.size() < V(job.least_share()) * magnitude);
  }

  /// A row of y loses each of `count` others times its factor, and is divided. Gives how many columns it has done.
  static int64_t take_off(double* y, const double* others, int64_t pitch, int64_t columns, const double* factors,
                          int64_t pace, int64_t count, double divisor) {
    int64_t done = 0;
    const auto take = [&]<int... Part>(std::integer_sequence<int, Part...> /*parts*/) {
      for (constexpr int64_t width = V::width * int64_t{sizeof...(Part)}; done + width <= columns; done += width) {
        V rest[] = {V::load(y + done + Part * V::width)...};
        for (int64_t k = 0; k < count; ++k) {
          const V factor(-factors[k * pace]);
          ((rest[Part] = V::load(others + k * pitch + done + Part * V::width).times_plus(factor, rest[Part])), ...);
        }
        ((divisor == 1 ? rest[Part] : rest[Part] / V(divisor)).store(y + done + Part * V::width), ...);
      }
    };
    take(std::make_integer_sequence<int, 8>{}), take(std::make_integer_sequence<int, 3>{});
    take(std::make_integer_sequence<int, 1>{});
    return done;
  }
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::factorise, backend::eigen_t> : factorise_kernel<backend::eigen_t, cpu::eliminating_vectors> {};

template <>
struct kernel<op::any_substitution, backend::eigen_t>
    : substitution_kernel<backend::eigen_t, cpu::eliminating_vectors> {};

}  // namespace tenon::detail
#endif
