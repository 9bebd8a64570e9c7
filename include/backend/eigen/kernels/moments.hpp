#pragma once

#include "../../portable/norm.hpp"
#include "../simd/some_lanes.hpp"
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
        columns_(size.inner, most_columns, 16),
        parts_(size.length, greater(divide_up(size.length, most_parts) * size.outer,
                                    team::least_work / greater(columns_.length, 1))),
        plane_parts_(size.length,
                     greater(divide_up(size.length, most_parts) * size.outer * size.inner, team::least_work)),
        sums_(task, {size.outer * columns_.count, parts_.count, parts_.length * columns_.length}),
        plane_sums_(task, {size.outer * size.inner, plane_parts_.count, plane_parts_.length + 64}),
        rows_(task, {size.outer, size.length, size.inner}),
        cells_(task, {1, size.outer * size.length * size.inner}) {}

  [[nodiscard]] size_t scratch_bytes() const {
    const int64_t parts = greater(parts_.count, plane_parts_.count);
    return parts > 1 ? static_cast<size_t>(parts) * bytes_for_sums(size_) : 0;
  }

  void sum(const line_terms<T>& terms, two_sums* lines, void* scratch) const {
    const int64_t count = size_.outer * size_.inner;
    const bool by_planes = plane_of(terms) > 0;
    const int64_t parts = by_planes ? plane_parts_.count : parts_.count;
    two_sums* const partial = parts > 1 ? static_cast<two_sums*>(scratch) : lines;
    (by_planes ? plane_sums_ : sums_)([&](int64_t item, int64_t part, int64_t end) {
      for (; part < end; ++part) {
        by_planes ? void(partial[part * count + item] = sum_planes(terms, item, part))
                  : sum_rows(terms, item / columns_.count, item % columns_.count, part, partial + part * count);
      }
    });
    for (int64_t part = 0; parts > 1 && part < parts; ++part) {
      for (int64_t line = 0; line < count; ++line) {
        const two_sums before = part > 0 ? lines[line] : two_sums{0, 0};
        lines[line] = {before.first + partial[part * count + line].first,
                       before.second + partial[part * count + line].second};
      }
    }
  }

  void apply(const line_terms<T>& terms, const line_factors<number>& factors, epilogue after, T* out) const {
    const int64_t plane = plane_of(terms);
    (plane > 0 ? cells_ : rows_)([&](int64_t outer, int64_t first, int64_t end) {
      if (plane == 0)
        return apply_rows<false>(terms, factors, after, out, outer * size_.inner,
                                 (outer * size_.length + first) * size_.inner, end - first, size_.inner);
      const int64_t lines = size_.outer * size_.inner;
      for (int64_t line = first / plane % lines, count = plane - first % plane; first < end;
           first += count, count = plane) {
        apply_rows<true>(terms, factors, after, out, line, first, 1, lesser(count, end - first));
        if (++line == lines) line = 0;
      }
    });
  }

 private:
  using V = lanes<number>;
  static constexpr int64_t most_columns = 256;
  static constexpr int64_t most_parts = 32;
  static constexpr int64_t block = 32;

  [[nodiscard]] int64_t plane_of(const line_terms<T>& terms) const {
    return size_.inner == 1 ? size_.length : terms.plane;
  }

  /// Forward, each block is taken about its own mean.
  [[nodiscard, gnu::flatten]] two_sums sum_planes(const line_terms<T>& terms, int64_t line, int64_t part) const {
    const int64_t plane = plane_of(terms);
    const number origin = terms.origin(line / size_.inner, line % size_.inner);
    int64_t place = plane_parts_.first(part) % plane;
    int64_t start = (line + plane_parts_.first(part) / plane * size_.inner) * plane;
    two_sums total{0, 0};
    for (int64_t left = plane_parts_.size(part), count = 0; left > 0; left -= count, place += count) {
      if (place == plane) place = 0, start += size_.inner * plane;
      count = lesser(lesser(left, plane - place), block * V::width);
      const T* const x = terms.x + start + place;
      const T* const dy = terms.dy != nullptr ? terms.dy + start + place : nullptr;
      number centre = dy != nullptr ? origin : number(x[0]);
      if (dy == nullptr) {
        const double sum = sum_of<number>(count, [&](auto some, int64_t at) { return some.load(x + at) - V(centre); });
        centre += static_cast<number>(sum) / static_cast<number>(count);
      }
      V first(0);
      V second(0);
      by_vectors<number>(count, [&](auto some, int64_t at) {
        const V offset = some.only(some.load(x + at) - V(centre), V(0));
        const V factor = dy != nullptr ? some.load(dy + at) : offset;
        first = first + factor;
        second = second + factor * offset;
      });
      line_terms<T>::add_block(total, first.sum(), second.sum(), double{centre} - origin, static_cast<double>(count));
    }
    return total;
  }

  [[gnu::flatten]] void sum_rows(const line_terms<T>& terms, int64_t outer, int64_t piece, int64_t part,
                                 two_sums* lines) const {
    const int64_t width = columns_.size(piece);
    const int64_t pitch = size_.inner;
    number origins[most_columns];
    double totals[2][most_columns];
    for (int64_t column = 0; column < round_up(width, V::width); ++column) {
      origins[column] = column < width ? terms.origin(outer, columns_.first(piece) + column) : 0;
      totals[0][column] = totals[1][column] = 0;
    }
    const T* const x = terms.x;
    const T* const dy = terms.dy;
    int64_t start = (outer * size_.length + parts_.first(part)) * pitch + columns_.first(piece);
    for (int64_t rows = parts_.size(part); rows > 0; rows -= block, start += block * pitch) {
      const int64_t count = lesser(rows, block);
      by_vectors<number>(width, [&](auto some, int64_t column) {
        V first(0);
        V second(0);
        const V origin = dy != nullptr ? V::load(origins + column) : some.load(x + start + column);
        for (int64_t row = 0, at = start + column; row < count; ++row, at += pitch) {
          // The processor doesn't foresee this order, so the next block is asked for meanwhile.
          __builtin_prefetch(x + at + block * pitch);
          if (dy != nullptr) __builtin_prefetch(dy + at + block * pitch);
          const V offset = some.load(x + at) - origin;
          const V factor = dy != nullptr ? some.load(dy + at) : offset;
          first = first + factor;
          second = second + factor * offset;
        }
        number items[3][V::width];
        first.store(items[0]);
        second.store(items[1]);
        origin.store(items[2]);
        for (int64_t lane = 0; lane < V::width; ++lane) {
          two_sums own{totals[0][column + lane], totals[1][column + lane]};
          line_terms<T>::add_block(own, items[0][lane], items[1][lane], double{items[2][lane]} - origins[column + lane],
                                   static_cast<double>(count));
          totals[0][column + lane] = own.first, totals[1][column + lane] = own.second;
        }
      });
    }
    for (int64_t column = 0; column < width; ++column)
      lines[outer * pitch + columns_.first(piece) + column] = {totals[0][column], totals[1][column]};
  }

  /// The columns are the lines from `line` on, or all of that `OneLine`.
  template <bool OneLine>
  [[gnu::flatten]] static void apply_rows(const line_terms<T>& terms, line_factors<number> factors, epilogue after,
                                          T* out, int64_t line, int64_t start, int64_t rows, int64_t width) {
    const T* const x = terms.x;
    const T* const dy = terms.dy;
    const V ceiling(after.clamp == activation::relu6 ? 6 : std::numeric_limits<number>::infinity());
    for (; rows > 0; --rows, start += width) {
      by_vectors<number>(width, [&](auto some, int64_t column) {
        const auto factor = [&](const number* each) {
          return OneLine ? V(each[line]) : some.load(each + line + column);
        };
        V y(0);
        if (x != nullptr)
          y = (some.load(x + start + column) - factor(factors.centre)) * factor(factors.scale) + factor(factors.shift);
        if (dy != nullptr) y = y + some.load(dy + start + column) * factor(factors.gain);
        some.store(after.clamps() ? y.clamped(V(0), ceiling) : y, out + start + column);
      });
    }
  }

  reduction_extents size_;
  pieces columns_;
  pieces parts_;
  pieces plane_parts_;
  grid<backend::eigen_t> sums_;
  grid<backend::eigen_t> plane_sums_;
  grid<backend::eigen_t> rows_;
  grid<backend::eigen_t> cells_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct line_passes_for<backend::eigen_t> {
  template <class T>
  using type = cpu::line_kernels<T>;
};

/// Row-major images stay as they are, unless their planes are too small to fill vectors.
template <norm_span Span, bool Backward>
requires(Span != norm_span::last_axes) struct kernel<op::any_norm<Span, Backward>, backend::eigen_t> {
  [[TENON_COLD]] static int64_t plane_of(const geometry& x) {
    const int64_t pixels = x.extents.product(2, x.rank());
    return x.is_row_major() && pixels >= 32 ? pixels : 0;
  }

  static void arrange(span<geometry> in, span<geometry> out) {
    plane_of(in[0]) > 0 ? arranged<row_major>::arrange(in, out) : arranged<channels_last>::arrange(in, out);
  }

  template <class X>
  static launcher_ptr prepare(const op::any_norm<Span, Backward>& op, const problem& task) {
    launcher_ptr made = new norm_launcher<element_t<X>, backend::eigen_t>(op.how, Backward, task, plane_of(task.in[0]));
    made->may_overwrite = Backward ? 0b11 : 0b1;
    return made;
  }
};

}  // namespace tenon::detail
