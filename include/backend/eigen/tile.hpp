#pragma once

#include <cstring>

#include "../../dsl/core/containers.hpp"
#include "lanes.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Six rows of two vectors fill 16 registers. Six of four, or twelve of two, fill 32.
inline constexpr bool has_32_registers = lanes<float>::width == 16 || EIGEN_ARCH_ARM64;
inline constexpr int most_tile_rows = has_32_registers ? 12 : 6;
inline constexpr int most_tile_vectors = has_32_registers ? 4 : 2;

/// A few rows of a product, by one panel of columns. Convolution in all three passes and matmul are made of these:
///
///     out[r][c] = start + sum over s, k of rows[r][segments[s] + k * step] * panel[s * length + k][c]
template <class T>
struct tile {
  const T* rows[most_tile_rows];
  T* out[most_tile_rows];
  int row_count;
  span<const int64_t> segments;
  int64_t length;
  int64_t step;
  const T* panel;
  int64_t columns;  ///< of the panel's, how many exist in `out`
  const T* bias;    ///< the start, if it isn't null
  bool adds;        ///< start from what `out` holds
  bool relu;
};

template <class T, int Rows, int Vectors>
class tile_kernel {
  using V = lanes<T>;
  static constexpr int64_t width = Vectors * V::width;

 public:
  static void run(const tile<T>& job) {
    if (job.columns == width && job.row_count == Rows) return multiply(job, job.out, job.rows, job.bias);
    // An edge is computed whole, in a buffer, with the last row standing in for those that are missing.
    const size_t bytes = static_cast<size_t>(job.columns) * sizeof(T);
    T spare[Rows + 1][width] = {};
    T* out[Rows];
    const T* rows[Rows];
    for (int row = 0; row < Rows; ++row) {
      out[row] = spare[row];
      rows[row] = job.rows[lesser(row, job.row_count - 1)];
      if (job.adds && row < job.row_count) std::memcpy(spare[row], job.out[row], bytes);
    }
    if (job.bias != nullptr) std::memcpy(spare[Rows], job.bias, bytes);
    multiply(job, out, rows, job.bias != nullptr ? spare[Rows] : nullptr);
    for (int row = 0; row < job.row_count; ++row) std::memcpy(job.out[row], spare[row], bytes);
  }

 private:
  [[gnu::noinline]] static void multiply(const tile<T>& job, T* const* out, const T* const* rows, const T* bias) {
    unrolled(job, out, rows, bias, std::make_integer_sequence<int, Rows * Vectors>{});
  }

  /// Folds stand for the loops over the accumulators, which then stay in registers at any optimisation level.
  template <int... Cell>
  [[gnu::always_inline, gnu::flatten]] static void unrolled(const tile<T>& job, T* const* out, const T* const* rows,
                                                            const T* bias,
                                                            std::integer_sequence<int, Cell...> /*cells*/) {
    V sums[] = {(static_cast<void>(Cell), V(0))...};
    const T* const from[] = {rows[Cell / Vectors]...};
    const T* panel = job.panel;
    const int64_t step = job.step;
    for (int64_t offset : job.segments) {
      for (const T* const end = panel + job.length * width; panel != end; panel += width, offset += step) {
        const V weights[] = {V::load(panel + Cell % Vectors * V::width)...};
        ((sums[Cell] = V(from[Cell][offset]).times_plus(weights[Cell], sums[Cell])), ...);
      }
    }
    T* const to[] = {out[Cell / Vectors] + Cell % Vectors * V::width...};
    if (bias != nullptr) ((sums[Cell] = sums[Cell] + V::load(bias + Cell % Vectors * V::width)), ...);
    if (job.adds) ((sums[Cell] = sums[Cell] + V::load(to[Cell])), ...);
    if (job.relu) ((sums[Cell] = (sums[Cell] <= V(0)).select(V(0), sums[Cell])), ...);
    (sums[Cell].store(to[Cell]), ...);
  }
};

/// The columns of a product, in panels as wide as a tile. A packed panel is [depth, width], padded with zeros.
template <class T>
struct panels {
  using kernel_type = void (*)(const tile<T>&);

  /// Takes the narrowest tile that holds all columns, if there is one.
  explicit panels(int64_t column_count) : columns(column_count) {
    if (columns <= lanes<T>::width) {
      choose<1>();
    } else {
      columns <= 2 * lanes<T>::width ? choose<2>() : choose<most_tile_vectors>();  // NOLINT(bugprone-branch-clone)
    }
  }

  [[nodiscard]] int64_t columns_in(int64_t panel) const { return lesser(width, columns - panel * width); }

  void multiply(const tile<T>& job) const { (job.row_count == 1 ? one_row_ : many_rows_)(job); }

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

  int64_t columns;
  int rows = 0;  ///< of a tile
  int64_t width = 0;
  int64_t count = 0;

 private:
  template <int Vectors>
  void choose() {
    width = Vectors * lanes<T>::width;
    count = divide_up(columns, width);
    one_row_ = &tile_kernel<T, 1, Vectors>::run;
    constexpr int fitting = Vectors > 2 ? 6 : most_tile_rows;
    rows = fitting;
    many_rows_ = &tile_kernel<T, fitting, Vectors>::run;
  }

  kernel_type one_row_ = nullptr;
  kernel_type many_rows_ = nullptr;
};

/// A multiply-add in a tile counts as this fraction of the work that `team` measures in.
inline constexpr int64_t products_per_work = 16;

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
