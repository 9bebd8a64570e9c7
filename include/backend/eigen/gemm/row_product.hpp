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
  tile_epilogue<T> end{};
};

inline constexpr int row_sums = 8;

/// One row of a tile would wait for each multiply-add. It takes `row_sums` to keep a core busy: those of several
/// panels, or else several parts of one panel's.
template <class T, int Vectors, int... Cell>
[[gnu::flatten]] void multiply_row(const row_job<T>& job) {
  using V = lanes<T>;
  constexpr int together = sizeof...(Cell) / Vectors;
  constexpr int64_t width = Vectors * V::width;
  const int64_t step = job.step;
  const int64_t size = job.depth * width;
  int64_t panel = 0;
  // Streams that lie a multiple of 16 KiB apart can halve the speed of L2.
  const bool collide = size * int64_t{sizeof(T)} % (16 << 10) == 0;
  for (; !collide && panel + together <= lesser(job.panel_count, job.end.columns / width); panel += together) {
    V sums[] = {(static_cast<void>(Cell), V(0))...};
    const T* weights = job.panel + panel * size;
    for (const T* in = job.in, * const last = weights + size; weights != last; weights += width, in += step) {
      const V x(*in);
      ((sums[Cell] = x.times_plus(V::load(weights + Cell / Vectors * size + Cell % Vectors * V::width), sums[Cell])),
       ...);
    }
    T* const to[] = {job.out + panel * width + Cell * V::width...};
    job.end.from(panel * width).template store<sizeof...(Cell), false>(sums, to, std::integer_sequence<int, Cell...>{});
  }
  for (; panel < job.panel_count; ++panel) {
    V sums[] = {(static_cast<void>(Cell), V(0))...};
    const T* in = job.in;
    const T* weights = job.panel + panel * size;
    const auto add = [&](V& sum, int cell) {
      sum = V(in[cell / Vectors * step]).times_plus(V::load(weights + cell * V::width), sum);
    };
    int64_t left = job.depth;
    for (; left >= together; left -= together, in += together * step, weights += together * width)
      (add(sums[Cell], Cell), ...);
    for (; left > 0; --left, in += step, weights += width) ((Cell < Vectors ? add(sums[Cell], Cell) : void()), ...);
    // From the last to the first, each part joins the one at half its place.
    constexpr int last = sizeof...(Cell) - 1;
    const auto join = [&](int cell) {
      V& total = sums[cell / Vectors / 2 * Vectors + cell % Vectors];
      if (cell >= Vectors) total = total + sums[cell];
    };
    (join(last - Cell), ...);
    T* const to[] = {job.out + panel * width + Cell % Vectors * V::width...};
    job.end.from(panel * width).template store<Vectors>(sums, to, std::make_integer_sequence<int, Vectors>{});
  }
}

template <class T>
using row_kernel = void (*)(const row_job<T>&);

template <class T, int Vectors, int... Cell>
constexpr row_kernel<T> row_kernel_with(std::integer_sequence<int, Cell...> /*cells*/) {
  return &multiply_row<T, Vectors, Cell...>;
}

template <class T, int Vectors>
inline constexpr row_kernel<T> row_kernel_of =
    row_kernel_with<T, Vectors>(std::make_integer_sequence<int, round_up(row_sums, Vectors)>{});

/// For the panels of `tile_for`.
template <class T, int64_t Columns>
row_kernel<T> row_kernel_for([[maybe_unused]] int64_t columns) {
  if constexpr (Columns != dynamic) {
    return row_kernel_of<T, vectors_for<T>(Columns)>;
  } else {
    constexpr row_kernel<T> kinds[] = {row_kernel_of<T, 1>, row_kernel_of<T, 2>, row_kernel_of<T, 3>,
                                       row_kernel_of<T, most_tile_vectors>};
    return kinds[vectors_for<T>(columns) - 1];
  }
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
