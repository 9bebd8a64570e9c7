#pragma once

#include "epilogue.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Rows of a product, by one panel of columns. Convolution in all three passes and matmul are made of these:
///
///     out[places[r] + c] = tail(sum over s, k of in[rows[r] + segments[s] + k * step] * panel[s * length + k][c])
///
/// Where `Out` is `bfloat16`, each `float` of the input and of the panel stands for two of those.
template <class T, class Out = T>
struct strip {
  const T* in;
  const int64_t* rows;
  int64_t row_count;
  span<const int64_t> segments;
  int64_t length;
  int64_t step;
  const T* panel;
  int64_t panel_pitch;
  Out* out;
  const int64_t* places;
  tile_epilogue<T> end{};
  /// Memory that is wanted next. Each term asks for a little of it, so that none has to be waited for.
  span<const T> next{};
};

inline constexpr int64_t one_segment[] = {0};
inline constexpr int64_t cache_line = 64;

/// Where a strip has got to in asking for memory, and how far each term moves on.
struct fetcher {
  const char* at;
  int64_t step;
};

/// sum + x w, or for pairs the sum of both products.
template <class Out, class V>
[[gnu::always_inline]] inline V add_product(V sum, V x, V w) {
  if constexpr (std::is_same_v<Out, bfloat16>) {
#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.bits) : "v"(x.bits), "v"(w.bits));  // the intrinsic would need a flag
#endif
    return sum;
  } else {
    return x.times_plus(w, sum);
  }
}

/// Computes `count` rows, in whole tiles. Folds stand for the loops over the accumulators, which then stay in registers
/// at any optimisation level.
template <class T, class Out, int Rows, int Vectors, int... Cell>
[[gnu::flatten]] void multiply_tiles(const strip<T, Out>& job, const int64_t* rows, const int64_t* places,
                                     int64_t count, fetcher& ahead) {
  using V = lanes<T>;
  const char* fetch = ahead.at;
  const int64_t fetch_step = ahead.step;
  const int64_t step = job.step;
  const int64_t pitch = job.panel_pitch;
  for (const int64_t* const end = rows + count; rows != end; rows += Rows, places += Rows) {
    ((Cell % Vectors * sizeof(V) % cache_line == 0
          ? __builtin_prefetch(job.out + places[Cell / Vectors] + Cell % Vectors * V::width)
          : void()),
     ...);
    V sums[] = {(static_cast<void>(Cell), V(0))...};
    const int64_t row[] = {rows[Cell / Vectors]...};
    const T* panel = job.panel;
    for (const int64_t segment : job.segments) {
      const T* in = job.in + segment;
      for (const T* const last = panel + job.length * pitch; panel != last; panel += pitch, in += step) {
        asm("" : "+r"(in));  // or compilers spend the registers on an address for each row
        const V weights[] = {V::load(panel + Cell % Vectors * V::width)...};
        __builtin_prefetch(fetch += fetch_step, 0, 2);
        ((sums[Cell] = add_product<Out>(sums[Cell], V(in[row[Cell]]), weights[Cell])), ...);
      }
    }
    Out* const to[] = {job.out + places[Cell / Vectors] + Cell % Vectors * V::width...};
    job.end.template store<Vectors>(sums, to, std::integer_sequence<int, Cell...>{});
  }
  ahead.at = fetch;
}

inline constexpr bool has_32_registers = lanes<float>::width == 16 || EIGEN_ARCH_ARM64;
inline constexpr int most_tile_vectors = has_32_registers ? 4 : 3;
/// More would have too many addresses.
inline constexpr int most_tile_rows = 8;

/// The kernels of one width of tile.
template <class T, class Out = T>
struct tile_kind {
  using kernel = void (*)(const strip<T, Out>&, const int64_t* rows, const int64_t* places, int64_t count, fetcher&);

  /// The rows of the tile that ends a strip.
  static constexpr int few_rows = 4;

  [[gnu::noinline]] void multiply(const strip<T, Out>& job) const {
    // A short tile costs as much as a whole one of few rows, so two of those take the last seven or eight.
    int64_t left = job.row_count % rows;
    if (left > 0 && left + rows <= 2 * int64_t{few_rows} && job.row_count > rows) left += rows;
    const int64_t terms = divide_up(job.row_count, rows) * static_cast<int64_t>(job.segments.size()) * job.length;
    fetcher ahead{
        reinterpret_cast<const char*>(job.next.empty() ? job.panel : job.next.data()),
        job.next.empty()
            ? 0
            : lesser(divide_up(static_cast<int64_t>(job.next.size() * sizeof(T)), greater(terms, 1)), cache_line)};
    const int64_t whole = job.row_count - left;
    if (whole > 0) many(job, job.rows, job.places, whole, ahead);
    if (left == 0) return;
    // The last row stands in for those that the last tile lacks.
    int64_t last_rows[most_tile_rows];
    int64_t last_places[most_tile_rows];
    for (int64_t row = 0; row < most_tile_rows; ++row) {
      last_rows[row] = job.rows[whole + lesser(row, left - 1)];
      last_places[row] = job.places[whole + lesser(row, left - 1)];
    }
    left > few_rows&& left <= rows ? many(job, last_rows, last_places, rows, ahead)
                                   : few(job, last_rows, last_places, round_up(left, few_rows), ahead);
  }

  int rows = 0;
  int64_t width = lanes<T>::width;
  kernel many = nullptr;
  kernel few = nullptr;
  /// Those of one vector, of two and so on, for the last panel. Null if they aren't compiled.
  const tile_kind* const* narrower = nullptr;
};

template <class T, class Out, int Vectors, int... Cell>
constexpr auto tile_kernel(std::integer_sequence<int, Cell...> /*cells*/) {
  return &multiply_tiles<T, Out, sizeof...(Cell) / Vectors, Vectors, Cell...>;
}

/// The sums fill three quarters of the registers.
template <class T, int Vectors, class Out = T,
          int Rows = lesser((has_32_registers ? 24 : 12) / Vectors, most_tile_rows)>
inline constexpr tile_kind<T, Out> tile_of{
    Rows, Vectors* lanes<T>::width, tile_kernel<T, Out, Vectors>(std::make_integer_sequence<int, Rows * Vectors>{}),
    tile_kernel<T, Out, Vectors>(std::make_integer_sequence<int, tile_kind<T>::few_rows * Vectors>{})};

/// The best tile, unless another saves a tenth of the work on columns that aren't there.
template <class T>
constexpr int vectors_for(int64_t columns) {
  constexpr int64_t width = lanes<T>::width;
  if (columns <= width) return 1;
  int best = has_32_registers ? 4 : 2;
  for (const int other : {3, 2}) {
    if (10 * round_up(columns, best * width) > 11 * round_up(columns, other * width)) best = other;
  }
  return best;
}

/// One number for all those that get the same tile, so that they share their instantiations. It is `dynamic` if a
/// narrower tile for the last panel saves a tenth of the work.
template <class T>
constexpr int64_t like_columns(int64_t columns) {
  if (columns == dynamic) return dynamic;
  const int64_t width = vectors_for<T>(columns) * lanes<T>::width;
  return 10 * round_up(columns, width) > 11 * round_up(columns, lanes<T>::width) ? dynamic : width;
}

/// Unless `Columns` is dynamic, only the one kind is compiled.
template <class T, int64_t Columns, class Out = T>
tile_kind<T, Out> tile_for([[maybe_unused]] int64_t columns) {
  if constexpr (Columns != dynamic) {
    return tile_of<T, vectors_for<T>(Columns), Out>;
  } else {
    static constexpr const tile_kind<T, Out>* kinds[] = {&tile_of<T, 1, Out>, &tile_of<T, 2, Out>, &tile_of<T, 3, Out>,
                                                         &tile_of<T, most_tile_vectors, Out>};
    tile_kind<T, Out> best = *kinds[vectors_for<T>(columns) - 1];
    best.narrower = kinds;
    return best;
  }
}

/// A multiply-add in a tile counts as this fraction of the work that `team` measures in.
inline constexpr int64_t products_per_work = 16;

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
