#pragma once

#include "correlation.hpp"
#include "panels.hpp"
#include "thread_pool.hpp"
#include "winograd_guard.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Whether Winograd's method can do a convolution with the filter `w`, whose extents may be dynamic.
constexpr bool suits_winograd(const convolution& how, const axes& w) {
  bool suits = w.rank == 4 && how.groups == 1;
  for (int axis = 0; suits && axis < 2; ++axis) {
    const slide& along = how.window.along[axis];
    suits = along.stride == 1 && along.dilation == 1 && (along.size == 3 || along.size == dynamic) &&
            (w[axis] == dynamic || w[axis] % lanes<float>::width == 0);
  }
  return suits;
}

/// The side of the squares that give the pixels of `y` soonest, or 0 if the direct method does. Costs are counted in
/// multiply-adds. Transforming a number takes about ten, and fetching a weight from memory about sixteen, most of which
/// can pass while it multiplies.
constexpr int winograd_side(const axes& y, const axes& w) {
  const auto cost = [&](int64_t rows, int64_t points, int64_t transforms) {
    return static_cast<double>(points * (greater(rows, 16) + 4)) * static_cast<double>(w[0] * w[1]) +
           static_cast<double>(points * rows) * static_cast<double>(transforms * (w[0] + w[1]));
  };
  double least = 0.9 * cost(y[0] * y[2] * y[3], 9, 0);
  int best = 0;
  for (const int64_t side : {2, 4}) {
    const double own = cost(y[0] * divide_up(y[2], side) * divide_up(y[3], side), (side + 2) * (side + 2), 10);
    if (own < least) least = own, best = static_cast<int>(side);
  }
  return best;
}

/// A convolution's output, cut into squares.
class winograd_squares {
 public:
  /// `x` and `y` are [N, C, 1, H, W], with channels innermost.
  [[gnu::cold]] winograd_squares(const winograd_form& transforms, const sliding& window, const geometry& x,
                                 const geometry& y)
      : form(transforms),
        in_(x),
        out_(y),
        top_(window.along[1].before),
        left_(window.along[2].before),
        high_(divide_up(y.extents[3], form.outputs)),
        wide_(divide_up(y.extents[4], form.outputs)),
        zeros_(static_cast<size_t>(greater(x.extents[1], y.extents[1]))) {}

  [[nodiscard]] int64_t count() const { return out_.extents[0] * high_ * wide_; }
  [[nodiscard]] int64_t inputs() const { return in_.extents[1]; }
  [[nodiscard]] const float* zeros() const { return zeros_.data(); }
  [[nodiscard, gnu::cold]] std::string note() const {
    return text({"Winograd ", form.outputs, " x ", form.outputs, ", "});
  }

  void transform_input(const float* x, int64_t square, float* points, int64_t pitch) const {
    const float* cells[winograd_form::most_points];
    list(in_, square, form.outputs + 2, top_, left_, x, zeros(), cells);
    form.input(cells, points, pitch, inputs());
  }

  /// Likewise if the square suits the method, and says whether it does. If not, the points get the cells as they are.
  [[nodiscard]] bool transform_or_copy(const float* x, int64_t square, float* points, int64_t pitch) const {
    const float* cells[winograd_form::most_points];
    list(in_, square, form.outputs + 2, top_, left_, x, zeros(), cells);
    const int64_t rows = lesser(form.outputs, out_.extents[3] - square / wide_ % high_ * form.outputs);
    const int64_t columns = lesser(form.outputs, out_.extents[4] - square % wide_ * form.outputs);
    if (form.outputs == 2 ? has_even_windows(cells, inputs(), rows, columns, std::make_integer_sequence<int, 4>{})
                          : has_even_windows(cells, inputs(), rows, columns, std::make_integer_sequence<int, 6>{})) {
      form.input(cells, points, pitch, inputs());
      return true;
    }
    for (int64_t cell = 0; cell < form.points(); ++cell) {
      std::memcpy(points + cell * pitch, cells[cell], static_cast<size_t>(inputs()) * sizeof(float));
    }
    return false;
  }

  /// A part of the filter's gradient by the direct method, over the squares from `first` to `end`: one channel of one
  /// operand with a vector of the other's. `x` and `dy` point to those.
  [[gnu::noinline]] void correlate(const float* x, const float* dy, bool x_is_vector, int64_t first, int64_t end,
                                   lanes<float> (&totals)[9]) const {
    using V = lanes<float>;
    const auto operand = [](const float* cell, bool is_vector) { return is_vector ? V::load(cell) : V(*cell); };
    for (V& total : totals) total = V(0);
    const int64_t side = form.outputs;
    for (int64_t square = first; square < end; ++square) {
      const float* inputs[winograd_form::most_points];
      const float* outputs[winograd_form::most_points];
      list(in_, square, side + 2, top_, left_, x, zeros(), inputs);
      list_outputs(square, dy, nullptr, outputs);
      for (int64_t tap = 0; tap < 9; ++tap) {
        V sum(0);
        for (int64_t row = 0; row < side; ++row) {
          const float* const* under = inputs + (row + tap / 3) * (side + 2) + tap % 3;
          for (int64_t column = 0; column < side && outputs[row * side + column] != nullptr; ++column) {
            sum = operand(under[column], x_is_vector)
                      .times_plus(operand(outputs[row * side + column], !x_is_vector), sum);
          }
        }
        totals[tap] = totals[tap] + sum;
      }
    }
  }

  /// The addresses of a square's outputs. Those that lie past the edge are at `elsewhere`.
  void list_outputs(int64_t square, const float* y, const float* elsewhere, const float** cells) const {
    list(out_, square, form.outputs, 0, 0, y, elsewhere, cells);
  }

  /// Asks memory for part `part` of `parts` of the pixels of `squares` squares from `first` on: `channels` of each,
  /// from `image`, which is the input or the output.
  [[gnu::noinline]] void fetch(bool is_input, const float* image, int64_t channels, int64_t first, int64_t squares,
                               int64_t part, int64_t parts) const {
    const geometry& of = is_input ? in_ : out_;
    const int64_t side = form.outputs;
    const int64_t lines = side * lesser(squares, count() - first);
    for (int64_t line = lines * part / parts; line < lines * (part + 1) / parts; ++line) {
      // Of the input, only the cells that the squares before it didn't read.
      const int64_t square = first + line / side;
      const int64_t row = square / wide_ % high_ * side + line % side + (is_input ? 2 - top_ : 0);
      const int64_t left = greater(square % wide_ * side + (is_input ? 2 - left_ : 0), 0);
      if (row < 0 || row >= of.extents[3]) continue;
      const float* pixel = image + square / wide_ / high_ * of.strides[0] + row * of.strides[3] + left * of.strides[4];
      for (int64_t column = left; column < lesser(left + side, of.extents[4]); ++column, pixel += of.strides[4]) {
        for (int64_t channel = 0; channel < channels; channel += cache_line / 4)
          __builtin_prefetch(pixel + channel, 0, 2);
      }
    }
    asm volatile("");  // or GCC drops the call, as having no effect
  }

  winograd_form form;

 private:
  [[gnu::noinline]] void list(const geometry& of, int64_t square, int64_t side, int64_t top, int64_t left,
                              const float* first, const float* elsewhere, const float** cells) const {
    top = square / wide_ % high_ * form.outputs - top;
    left = square % wide_ * form.outputs - left;
    first += square / wide_ / high_ * of.strides[0];
    for (int64_t row = top; row < top + side; ++row) {
      const auto columns = static_cast<std::uint64_t>(row >= 0 && row < of.extents[3] ? of.extents[4] : 0);
      for (int64_t column = left; column < left + side; ++column) {
        *cells++ = static_cast<std::uint64_t>(column) < columns ? first + row * of.strides[3] + column * of.strides[4]
                                                                : elsewhere;
      }
    }
  }

  geometry in_;
  geometry out_;
  int64_t top_;
  int64_t left_;
  int64_t high_;
  int64_t wide_;
  vector<float> zeros_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
