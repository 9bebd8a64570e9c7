#pragma once

#include "panels.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// One row times packed panels that lie one after the other.
template <class T>
struct row_job {
  const T* in;
  int64_t step;
  int64_t depth;
  const T* panel;
  int64_t panel_count;
  T* out;
  tail<T> end{};
};

inline constexpr int row_sums = 8;

/// One row of a tile would wait for each multiply-add. It takes `row_sums` to keep a core busy: those of several
/// panels, or else several parts of one panel's.
template <class T, int Vectors, int... Cell>
[[gnu::flatten]] void multiply_row_with(row_job<T> job, std::integer_sequence<int, Cell...> cells) {
  using V = lanes<T>;
  constexpr int together = sizeof...(Cell) / Vectors;
  constexpr int64_t width = Vectors * V::width;
  const int64_t size = job.depth * width;
  int64_t panel = 0;
  for (; panel + together <= job.panel_count; panel += together, job.panel += together * size) {
    V sums[] = {(static_cast<void>(Cell), V(0))...};
    const T* const weights[] = {job.panel + Cell / Vectors * size...};
    for (int64_t term = 0; term < job.depth; ++term) {
      const V x(job.in[term * job.step]);
      ((sums[Cell] = x.times_plus(V::load(weights[Cell] + term * width + Cell % Vectors * V::width), sums[Cell])), ...);
    }
    T* const to[] = {job.out + panel * width + Cell * V::width...};
    job.end.from(panel * width).template store<sizeof...(Cell)>(sums, to, cells);
  }
  for (; panel < job.panel_count; ++panel, job.panel += size) {
    V sums[] = {(static_cast<void>(Cell), V(0))...};
    const auto add = [&](V& sum, int64_t term, int vector) {
      sum = V(job.in[term * job.step]).times_plus(V::load(job.panel + term * width + vector * V::width), sum);
    };
    int64_t term = 0;
    for (; term + together <= job.depth; term += together)
      (add(sums[Cell], term + Cell / Vectors, Cell % Vectors), ...);
    for (; term < job.depth; ++term) ((Cell < Vectors ? add(sums[Cell], term, Cell) : void()), ...);
    ((sums[Cell % Vectors] = Cell < Vectors ? sums[Cell] : sums[Cell % Vectors] + sums[Cell]), ...);
    T* const to[] = {job.out + panel * width + Cell % Vectors * V::width...};
    job.end.from(panel * width).template store<Vectors>(sums, to, std::make_integer_sequence<int, Vectors>{});
  }
}

template <class T, int Vectors>
void multiply_row(const row_job<T>& job) {
  multiply_row_with<T, Vectors>(job, std::make_integer_sequence<int, round_up(row_sums, Vectors)>{});
}

template <class T>
using row_kernel = void (*)(const row_job<T>&);

/// For the panels of `tile_for`.
template <class T, int64_t Columns>
row_kernel<T> row_kernel_for([[maybe_unused]] int64_t columns) {
  if constexpr (Columns != dynamic) {
    return &multiply_row<T, vectors_for<T>(Columns)>;
  } else {
    constexpr row_kernel<T> kinds[] = {&multiply_row<T, 1>, &multiply_row<T, 2>, &multiply_row<T, 3>,
                                       &multiply_row<T, most_tile_vectors>};
    return kinds[vectors_for<T>(columns) - 1];
  }
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
