#pragma once

#include "../../../dsl/ops/softmax.hpp"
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
  const auto each = [&](const auto* from, T* to) { (math::exp(V::load(from) - V(peak)) * V(factor)).store(to); };
  const int64_t whole = count & -V::width;
  for (int64_t position = 0; position < whole; position += V::width) each(x + position, y + position);
  if (whole == count) return;
  T rest[V::width];
  for (int64_t lane = 0; lane < V::width; ++lane) rest[lane] = x[lesser(whole + lane, count - 1)];
  each(rest, rest);
  std::copy_n(rest, count - whole, y + whole);
}

/// It passes over NaN.
template <class In>
computed<In> largest(const In* x, int64_t count) {
  using T = computed<In>;
  using V = lanes<T>;
  V peaks(-INFINITY);
  int64_t position = 0;
  for (; position + V::width <= count; position += V::width) {
    const V own = V::load(x + position);
    peaks = (peaks < own).select(own, peaks);
  }
  T peak = position > 0 ? peaks.largest() : -static_cast<T>(INFINITY);
  for (; position < count; ++position) peak = T(x[position]) > peak ? T(x[position]) : peak;
  return peak;
}

/// Writes exp(x - max(x)) to y, which may be x.
template <class In, class T>
exponentials<T> exponentiate(const In* x, int64_t count, T* y) {
  const T peak = largest(x, count);
  scaled_exponentials(x, count, peak, T{1}, y);
  return {peak, sum_run(y, count)};
}

/// y = factor * x, where y may be x.
template <class T, class Out>
void scale(const T* x, int64_t count, T factor, Out* y) {
  sweep<T>(count,
           [&]<class V>(V /*zero*/, int64_t position) { store(load<V>(x + position) * V(factor), y + position); });
}

/// The exponentials of a block of lines are taken in one run, so that short ones fill vectors too.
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
        (this->*(size_.inner == 1 ? &softmax::along_rows : &softmax::down_columns))(
            data.input<T>(0) + start, lines_.size(block % lines_.count), data.output<T>() + start);
      }
    });
  }

 private:
  static constexpr int64_t block_cells = 2048;
  static constexpr int64_t most_lines = 256;

  /// What the shifted cells lose, or their exponentials are multiplied by.
  [[nodiscard]] T term_for(double total) const { return static_cast<T>(logarithm_ ? std::log(total) : 1 / total); }

  [[gnu::flatten]] void along_rows(const T* x, int64_t rows, T* y) const {
    const int64_t length = size_.length;
    T peaks[most_lines];
    for (int64_t row = 0; row < rows; ++row) {
      peaks[row] = largest(x + row * length, length);
      if (rows > 1) shifted(x + row * length, peaks[row], 0, y + row * length);
    }
    scaled_exponentials(rows > 1 ? y : x, rows * length, rows > 1 ? T{0} : peaks[0], T{1}, y);
    for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
      const T term = term_for(sum_run(y, length));
      logarithm_ ? shifted(x, peaks[row], term, y) : scale(y, length, term, y);
    }
  }

  void shifted(const T* x, T peak, T term, T* y) const {
    sweep<T>(size_.length,
             [&]<class V>(V /*zero*/, int64_t place) { store(load<V>(x + place) - V(peak) - V(term), y + place); });
  }

  [[gnu::flatten]] void down_columns(const T* x, int64_t width, T* y) const {
    const int64_t pitch = size_.inner;
    const auto each_cell = [&, end = size_.length * pitch](auto function) {
      for (int64_t start = 0; start < end; start += pitch)
        sweep<T>(width, [&](auto zero, int64_t column) { function(zero, start + column, column); });
    };
    T peaks[most_lines];
    T terms[most_lines];
    double totals[most_lines];
    std::fill_n(peaks, width, -static_cast<T>(INFINITY));
    std::fill_n(totals, width, 0);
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
    for (int64_t column = 0; column < width; ++column) terms[column] = term_for(totals[column]);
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
