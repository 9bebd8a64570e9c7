#pragma once

#include "../../../dsl/ops/reductions/softmax.hpp"
#include "reduce.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// log(sum(exp(x))) is peak + log(total). The two are kept apart, or a huge peak would swallow the rest.
template <class T>
struct exponentials {
  T peak;
  double total;
};

/// y = factor * exp(x - peak), where y may be x.
template <class In, class T>
[[gnu::noinline]] void scaled_exponentials(const In* x, int64_t count, T peak, T factor, T* y) {
  using V = lanes<T>;
  by_vectors<T>(count, [&](auto part, int64_t at) {
    part.store(math::exp(part.only(part.load(x + at) - V(peak), V(0))) * V(factor), y + at);
  });
}

/// It passes over NaN.
template <class In>
computed<In> largest(const In* x, int64_t count) {
  using T = computed<In>;
  using V = lanes<T>;
  V peaks(-INFINITY);
  by_vectors<T>(count, [&](auto part, int64_t at) {
    const V own = part.only(part.load(x + at), V(-INFINITY));
    peaks = (peaks < own).select(own, peaks);
  });
  return peaks.largest();
}

/// Writes exp(x - peak) to y, which may be x or null, and gives their sum.
template <class In>
[[gnu::flatten]] double exponentiate(const In* x, int64_t count, computed<In> peak, computed<In>* y) {
  using V = lanes<computed<In>>;
  return sum_of<computed<In>>(count, [&](auto part, int64_t at) {
    const V own = math::exp(part.only(part.load(x + at) - V(peak), V(0)));
    if (y != nullptr) part.store(own, y + at);
    return own;
  });
}

template <class In>
exponentials<computed<In>> exponentiate(const In* x, int64_t count, computed<In>* y) {
  const computed<In> peak = largest(x, count);
  return {peak, exponentiate(x, count, peak, y)};
}

/// y = factor * x, where y may be x.
template <class T, class Out>
void scale(const T* x, int64_t count, T factor, Out* y) {
  by_vectors<T>(count, [&](auto part, int64_t at) { part.store(part.load(x + at) * lanes<T>(factor), y + at); });
}

/// The exponentials of a block of short lines are taken in one run, so that they fill vectors too.
template <class T>
class softmax final : public launcher {
 public:
  [[TENON_COLD]] softmax(const reduction_extents& size, bool logarithm, const program_options& options)
      : size_(size),
        logarithm_(logarithm),
        threads_(options, 4 * size.outer * size.length * size.inner),
        lines_(size.inner == 1
                   ? pieces(size.outer, lesser(block_cells / size.length, most_lines))
                   : pieces(size.inner, lesser(greater(16 * block_cells / size.length, 32), most_lines), 16)),
        blocks_(size.inner == 1 ? lines_.count : size.outer * lines_.count,
                team::least_work / 4 / size.length / greater(lines_.length, 1)) {}

  void run(const buffers& data) override {
    threads_.share(blocks_.count, [&](int64_t piece, int /*member*/) {
      for (int64_t block = blocks_.first(piece); block < blocks_.end(piece); ++block) {
        const int64_t first = lines_.first(block % lines_.count);
        const int64_t start =
            size_.inner == 1 ? first * size_.length : block / lines_.count * size_.length * size_.inner + first;
        const T* const x = data.input<T>(0) + start;
        const int64_t count = lines_.size(block % lines_.count);
        // With a pointer to a member here, GCC 12's -fsanitize=undefined crashes.
        size_.inner == 1 ? along_rows(x, count, data.output<T>() + start)
                         : down_columns(x, count, data.output<T>() + start);
      }
    });
  }

 private:
  static constexpr int64_t block_cells = 2048;
  static constexpr int64_t most_lines = 256;

  /// What the shifted cells lose, or their exponentials are multiplied by.
  [[nodiscard]] lanes<T> term_for(lanes<T> total) const { return logarithm_ ? total.log() : lanes<T>(1) / total; }

  [[gnu::noinline, gnu::flatten]] void along_rows(const T* x, int64_t rows, T* y) const {
    const int64_t length = size_.length;
    T peaks[most_lines];
    T terms[most_lines];
    // Each stage goes through all rows, so that none waits for its own peak or total.
    for (int64_t row = 0; row < rows; ++row) peaks[row] = largest(x + row * length, length);
    if (length >= lanes<T>::width) {
      for (int64_t row = 0; row < rows; ++row)
        terms[row] =
            static_cast<T>(exponentiate(x + row * length, length, peaks[row], logarithm_ ? nullptr : y + row * length));
    } else {
      for (int64_t row = 0; row < rows; ++row) shifted(x + row * length, peaks[row], 0, y + row * length);
      scaled_exponentials(y, rows * length, T{0}, T{1}, y);
      sum_each_row(y, rows, length, 1, terms);
    }
    by_vectors<T>(rows, [&](auto part, int64_t row) {
      part.store(term_for(part.only(part.load(terms + row), lanes<T>(1))), terms + row);
    });
    for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
      logarithm_ ? shifted(x, peaks[row], terms[row], y) : scale(y, length, terms[row], y);
    }
  }

  void shifted(const T* x, T peak, T term, T* y) const {
    using V = lanes<T>;
    by_vectors<T>(size_.length,
                  [&](auto part, int64_t at) { part.store(part.load(x + at) - V(peak) - V(term), y + at); });
  }

  [[gnu::noinline, gnu::flatten]] void down_columns(const T* x, int64_t width, T* y) const {
    const int64_t pitch = size_.inner;
    const auto each_cell = [&, end = size_.length * pitch](auto function) {
      for (int64_t start = 0; start < end; start += pitch)
        sweep<T>(width, [&](auto zero, int64_t column) { function(zero, start + column, column); });
    };
    T peaks[most_lines];
    T terms[most_lines];
    double totals[most_lines];
    std::fill_n(peaks, width, -static_cast<T>(INFINITY));
    std::fill_n(totals, round_up(width, 16), 0);
    each_cell([&]<class V>(V /*zero*/, int64_t place, int64_t column) {
      const V own = load<V>(x + place);
      store(math::select(load<V>(peaks + column) < own, own, load<V>(peaks + column)), peaks + column);
    });
    each_cell([&]<class V>(V /*zero*/, int64_t place, int64_t column) {
      store(load<V>(x + place) - load<V>(peaks + column), y + place);
    });
    for (int64_t row = 0; row < (width == pitch ? 1 : size_.length); ++row)
      scaled_exponentials(y + row * pitch, width == pitch ? size_.length * pitch : width, T{0}, T{1}, y + row * pitch);
    sum_columns(y, size_.length, pitch, width, totals);
    for (int64_t column = 0; column < width; column += lanes<T>::width)
      term_for(lanes<T>::load(totals + column)).store(terms + column);
    each_cell([&]<class V>(V /*zero*/, int64_t place, int64_t column) {
      const V term = load<V>(terms + column);
      store(logarithm_ ? load<V>(x + place) - load<V>(peaks + column) - term : load<V>(y + place) * term, y + place);
    });
  }

  reduction_extents size_;
  bool logarithm_;
  team threads_;
  pieces lines_;  ///< rows, or the columns of one plane
  pieces blocks_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::any_softmax, backend::eigen_t> : softmax_arrangement {
  template <class X>
  static launcher_ptr prepare(const op::any_softmax& op, const problem& task) {
    return launcher_ptr(new cpu::softmax<element_t<X>>(op.extents_of(task.in[0]), op.logarithm, task.options));
  }
};

}  // namespace tenon::detail
