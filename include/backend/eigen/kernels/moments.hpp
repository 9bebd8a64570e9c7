#pragma once

#include "../../portable/moments.hpp"
#include "../simd/lanes.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// A long line is cut into parts by its extents alone, so that the number of threads doesn't change the result.
template <class T>
class line_kernels {
  using number = computed<T>;

 public:
  [[TENON_COLD]] line_kernels(const problem& task, const reduction_extents& size)
      : size_(size),
        columns_(size.inner, most_columns),
        parts_(size.length, greater(divide_up(size.length, most_parts) * size.outer,
                                    team::least_work / greater(columns_.length, 1))),
        sums_(task, {size.outer * columns_.count, parts_.count, parts_.length * columns_.length}),
        rows_(task, {size.outer, size.length, size.inner}) {}

  [[nodiscard]] size_t scratch_bytes() const {
    return parts_.count > 1 ? static_cast<size_t>(parts_.count) * bytes_for_sums(size_) : 0;
  }

  void sum(const line_terms<T>& terms, two_sums* lines, void* scratch) const {
    const int64_t count = size_.outer * size_.inner;
    two_sums* const partial = parts_.count > 1 ? static_cast<two_sums*>(scratch) : lines;
    sums_([&](int64_t item, int64_t part, int64_t end) {
      for (; part < end; ++part) {
        sum_part(terms, item / columns_.count, item % columns_.count, part, partial + part * count);
      }
    });
    for (int64_t part = 0; parts_.count > 1 && part < parts_.count; ++part) {
      for (int64_t line = 0; line < count; ++line) {
        const two_sums before = part > 0 ? lines[line] : two_sums{0, 0};
        lines[line] = {before.first + partial[part * count + line].first,
                       before.second + partial[part * count + line].second};
      }
    }
  }

  void apply(const line_terms<T>& terms, const line_factors<number>& factors, epilogue after, T* out) const {
    rows_([&](int64_t outer, int64_t first, int64_t end) {
      size_.inner == 1 ? apply_rows<true>(terms, factors, after, out, outer, first, end)
                       : apply_rows<false>(terms, factors, after, out, outer, first, end);
    });
  }

 private:
  static constexpr int64_t most_columns = 256;
  static constexpr int64_t most_parts = 32;
  static constexpr int64_t block = 32;

  void sum_part(const line_terms<T>& terms, int64_t outer, int64_t piece, int64_t part, two_sums* lines) const {
    // A single column is summed as rows of one vector, whose lanes are added at the end.
    const bool single = size_.inner == 1;
    const int64_t width = single ? lanes<number>::width : columns_.size(piece);
    number origins[most_columns];
    two_sums totals[most_columns];
    for (int64_t column = 0; column < width; ++column) {
      origins[column] = terms.origin(outer, single ? 0 : columns_.first(piece) + column);
      totals[column] = {0, 0};
    }
    const int64_t start = (outer * size_.length + parts_.first(part)) * size_.inner + columns_.first(piece);
    const int64_t rows = parts_.size(part) / (single ? width : 1);
    add_rows(terms, start, rows, single ? width : size_.inner, width, origins, totals);
    if (single) add_rows(terms, start + rows * width, parts_.size(part) % width, 1, 1, origins, totals);
    for (int64_t lane = 1; single && lane < width; ++lane) {
      totals[0] = {totals[0].first + totals[lane].first, totals[0].second + totals[lane].second};
    }
    std::copy_n(totals, columns_.size(piece), lines + outer * size_.inner + columns_.first(piece));
  }

  [[gnu::flatten, gnu::noinline]] static void add_rows(const line_terms<T>& terms, int64_t start, int64_t rows,
                                                       int64_t pitch, int64_t width, const number* origins,
                                                       two_sums* totals) {
    const T* const x = terms.x;
    const T* const dy = terms.dy;
    for (; rows > 0; rows -= block, start += block * pitch) {
      const int64_t count = lesser(rows, block);
      sweep<number>(width, [&]<class V>(V first, int64_t column) {
        V second = first;
        const V origin = dy != nullptr ? load<V>(origins + column) : load<V>(x + start + column);
        for (int64_t row = 0, at = start + column; row < count; ++row, at += pitch) {
          // The processor doesn't foresee this order, so the next block is asked for meanwhile.
          __builtin_prefetch(x + at + block * pitch);
          if (dy != nullptr) __builtin_prefetch(dy + at + block * pitch);
          const V offset = load<V>(x + at) - origin;
          const V factor = dy != nullptr ? load<V>(dy + at) : offset;
          first = first + factor;
          second = second + factor * offset;
        }
        number items[3][width_of<V>];
        store(first, items[0]);
        store(second, items[1]);
        store(origin, items[2]);
        for (int64_t lane = 0; lane < width_of<V>; ++lane) {
          line_terms<T>::add_block(totals[column + lane], items[0][lane], items[1][lane],
                                   double{items[2][lane]} - origins[column + lane], static_cast<double>(count));
        }
      });
    }
  }

  /// With one column, the rows are the vector's lanes.
  template <bool Single>
  [[gnu::flatten]] void apply_rows(line_terms<T> terms, line_factors<number> factors, epilogue after, T* out,
                                   int64_t outer, int64_t first, int64_t end) const {
    const int64_t width = Single ? end - first : size_.inner;
    const int64_t line = outer * size_.inner;
    for (int64_t row = first; row < (Single ? first + 1 : end); ++row) {
      const int64_t start = (outer * terms.size.length + row) * terms.size.inner;
      sweep<number>(width, [&]<class V>(V zero, int64_t column) {
        const auto factor = [&](const number* each) { return Single ? V(each[line]) : load<V>(each + line + column); };
        V y = zero;
        if (terms.x != nullptr) {
          y = (load<V>(terms.x + start + column) - factor(factors.centre)) * factor(factors.scale) +
              factor(factors.shift);
        }
        if (terms.dy != nullptr) y = y + load<V>(terms.dy + start + column) * factor(factors.gain);
        if (after != epilogue{}) y = math::select(y <= zero, zero, y);
        store(after.clamp == activation::relu6 ? math::select(V(6) < y, V(6), y) : y, out + start + column);
      });
    }
  }

  reduction_extents size_;
  pieces columns_;
  pieces parts_;
  grid<backend::eigen_t> sums_;
  grid<backend::eigen_t> rows_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct line_passes_for<backend::eigen_t> {
  template <class T>
  using type = cpu::line_kernels<T>;
};

}  // namespace tenon::detail
