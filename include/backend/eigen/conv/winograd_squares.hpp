#pragma once

#include "../gemm/panels.hpp"
#include "../threads/thread_pool.hpp"
#include "correlation.hpp"
#include "winograd_guard.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Whether Winograd's method can do a convolution with the filter `w`, whose extents may be dynamic.
/// In three axes, the planes under a window count as so many more input channels.
constexpr bool suits_winograd(const convolution& how, const axes& w, bool is_weight_gradient) {
  if (how.groups != 1 || (w.rank != 4 && (w.rank != 5 || is_weight_gradient))) return false;
  const sliding window = how.window.in_three_axes();
  const int64_t granule = w.rank == 4 ? lanes<float>::width : filter_survey::most_inputs;
  bool suits = window.along[0].stride == 1;
  for (int axis = 0; axis < 2; ++axis) {
    const slide& along = window.along[axis + 1];
    suits &= along.stride == 1 && along.dilation == 1 && (along.size == 3 || along.size == dynamic) &&
             (w[axis] == dynamic || w[axis] % granule == 0);
  }
  return suits;
}

/// The side of the squares that give the pixels of `y` soonest, or 0 if the direct method does. Costs are counted in
/// multiply-adds. Transforming a number takes about ten, and fetching a weight from memory about sixteen, most of which
/// can pass while it multiplies.
constexpr int winograd_side(const axes& y, const axes& w) {
  const int64_t planes = w.product(2, w.rank - 2);
  const int64_t deep = y.product(2, y.rank - 2);
  const auto cost = [&](int64_t side, int64_t points, int64_t transforms) {
    const int64_t rows = y[0] * deep * divide_up(y[y.rank - 2], side) * divide_up(y[y.rank - 1], side);
    return static_cast<double>(points * (greater(rows, 16) + 4)) * static_cast<double>(w[0] * w[1] * planes) +
           static_cast<double>(points * rows) * static_cast<double>(transforms * (w[0] + w[1] * planes));
  };
  // The direct method passes over the planes of padding.
  double least =
      0.9 * cost(1, 9, 0) * (1 - static_cast<double>(planes - 1) / static_cast<double>(greater(planes * deep, 1)));
  int best = 0;
  for (const int64_t side : {2, 4}) {
    const double own = cost(side, (side + 2) * (side + 2), 10);
    if (own < least) least = own, best = static_cast<int>(side);
  }
  return best;
}

/// A convolution's output, cut into squares.
class winograd_squares {
 public:
  /// `x` and `y` are dense [N, C, D, H, W], with channels innermost. Each plane counts as an image.
  [[TENON_COLD]] winograd_squares(const winograd_form& transforms, const sliding& window, const geometry& x,
                                  const geometry& y)
      : form(transforms),
        in_(by_planes(x)),
        out_(by_planes(y)),
        deep_(window.along[0]),
        depths_{x.extents[2], y.extents[2]},
        top_(window.along[1].before),
        left_(window.along[2].before),
        high_(divide_up(y.extents[3], form.outputs)),
        wide_(divide_up(y.extents[4], form.outputs)),
        zeros_(static_cast<size_t>(greater(x.extents[1], y.extents[1]))) {}

  [[nodiscard]] int64_t count() const { return out_.extents[0] * high_ * wide_; }
  [[nodiscard]] int64_t inputs() const { return in_.extents[1] * deep_.size; }
  [[nodiscard]] const float* zeros() const { return zeros_.data(); }
  [[nodiscard, TENON_COLD]] std::string note() const {
    return text({"Winograd ", form.outputs, " x ", form.outputs, ", "});
  }

  void transform_input(const float* x, int64_t square, float* points, int64_t pitch) const {
    const float* cells[winograd_form::most_points];
    list_inputs(corner_of(square), 0, x, cells);
    form.input(cells, points, pitch, inputs(), nullptr);
  }

  /// Likewise if the square suits the method, and says whether it does. If not, the points get the cells as they are.
  [[nodiscard]] bool transform_or_copy(const float* x, const float* gains, int64_t square, float* points,
                                       int64_t pitch) const {
    const float* cells[winograd_form::most_points];
    const corner at = corner_of(square);
    const int64_t rows = lesser(form.outputs, out_.extents[3] - at.row);
    const int64_t columns = lesser(form.outputs, out_.extents[4] - at.column);
    const int64_t channels = in_.extents[1];
    bool suits = true;
    for (int64_t plane = 0; suits && plane < deep_.size; ++plane) {
      list_inputs(at, plane, x, cells);
      const float size = form.input(cells, points + plane * channels, pitch, channels, gains + plane * channels);
      suits = has_even_windows(cells, form.outputs + 2, gains + plane * channels, channels, size, rows, columns);
    }
    for (int64_t plane = 0; !suits && plane < deep_.size; ++plane) {
      list_inputs(at, plane, x, cells);
      for (int64_t point = 0; point < form.points(); ++point)
        std::memcpy(points + point * pitch + plane * channels, cells[point],
                    static_cast<size_t>(channels) * sizeof(float));
    }
    return suits;
  }

  /// A part of the filter's gradient by the direct method, over the squares from `first` to `end`: one channel of one
  /// operand with a vector of the other's. `x` and `dy` point to those. If all is finite, zeros in dy are passed over.
  template <bool XIsVector, int... Tap>
  [[gnu::noinline, gnu::flatten]] void correlate(const float* x, const float* dy, bool is_finite, int64_t first,
                                                 int64_t end, lanes<float>* totals,
                                                 std::integer_sequence<int, Tap...> /*taps*/) const {
    using V = lanes<float>;
    ((totals[Tap] = V(0)), ...);
    const int64_t distances[] = {Tap / 3 * in_.strides[3] + Tap % 3 * in_.strides[4]...};
    // A stretch is the squares side by side, whose pixels are taken in the order in which they lie in memory.
    for (int64_t stretch = 0; first < end; first += stretch) {
      stretch = lesser(end - first, wide_ - first % wide_);
      const corner at = corner_of(first);
      const int64_t right = lesser(at.column + stretch * form.outputs, out_.extents[4]);
      V sums[] = {(static_cast<void>(Tap), V(0))...};
      for (int64_t row = at.row; row < lesser(at.row + form.outputs, out_.extents[3]); ++row) {
        for (int64_t column = at.column; column < right; ++column) {
          const float* const own = cell(out_, dy, at.image, row, column, nullptr);
          const V gradient = XIsVector ? V(*own) : V::load(own);
          if (XIsVector && is_finite && *own == 0) continue;
          const int64_t top = row - top_;
          const int64_t left = column - left_;
          const float* under[sizeof...(Tap)];
          if (top >= 0 && left >= 0 && top + 2 < in_.extents[3] && left + 2 < in_.extents[4]) {
            const float* const start = cell(in_, x, at.image, top, left, nullptr);
            ((under[Tap] = start + distances[Tap]), ...);
          } else {
            ((under[Tap] = cell(in_, x, at.image, top + Tap / 3, left + Tap % 3, zeros())), ...);
          }
          ((sums[Tap] = (XIsVector ? V::load(under[Tap]) : V(*under[Tap])).times_plus(gradient, sums[Tap])), ...);
        }
      }
      ((totals[Tap] = totals[Tap] + sums[Tap]), ...);
    }
  }

  /// The addresses of a square's outputs. Those that lie past the edge are at `elsewhere`.
  [[gnu::noinline]] void list_outputs(int64_t square, const float* y, const float* elsewhere,
                                      const float** cells) const {
    form.outputs == 2 ? list<2>(out_, corner_of(square), y, elsewhere, cells)
                      : list<4>(out_, corner_of(square), y, elsewhere, cells);
  }

  /// Asks memory for part `part` of `parts` of the pixels of `squares` squares from `first` on: `channels` of each,
  /// from `image`, which is the input or the output.
  [[gnu::noinline]] void fetch(bool is_input, const float* image, int64_t channels, int64_t first, int64_t squares,
                               int64_t part, int64_t parts) const {
    const geometry& of = is_input ? in_ : out_;
    const int64_t side = form.outputs;
    const int64_t lines = side * lesser(squares, count() - first);
    if (lines <= 0) return;
    const int64_t start = quotient(lines * part, parts);
    corner at = corner_of(first + quotient(start, side));
    for (int64_t line = start, end = quotient(lines * (part + 1), parts); line < end; ++line) {
      if (line > start && (line & (side - 1)) == 0) at = after(at);
      // Of the input, only the cells that the squares before it didn't read.
      const int64_t row = at.row + (line & (side - 1)) + (is_input ? 2 - top_ : 0);
      const int64_t left = greater(at.column + (is_input ? 2 - left_ : 0), 0);
      const int64_t plane = is_input ? input_image(at.image, deep_.size - 1) : at.image;
      if (plane < 0 || row < 0 || row >= of.extents[3]) continue;
      const float* pixel = image + plane * of.strides[0] + row * of.strides[3] + left * of.strides[4];
      for (int64_t column = left; column < lesser(left + side, of.extents[4]); ++column, pixel += of.strides[4]) {
        for (int64_t channel = 0; channel < lesser(channels, of.extents[1]); channel += cache_line / 4)
          __builtin_prefetch(pixel + channel, 0, 2);
      }
    }
    asm volatile("");  // or GCC drops the call, as having no effect
  }

  winograd_form form;

 private:
  /// The first output of a square.
  struct corner {
    int64_t image;
    int64_t row;
    int64_t column;
  };

  /// Of numbers that aren't negative. Some processors divide 32 bits several times as fast as 64.
  static int64_t quotient(int64_t a, int64_t b) {
    return (a | b) >> 32 == 0 ? static_cast<std::uint32_t>(a) / static_cast<std::uint32_t>(b) : a / b;
  }

  [[nodiscard]] corner corner_of(int64_t square) const {
    const int64_t line = quotient(square, wide_);
    const int64_t image = quotient(line, high_);
    return {image, (line - image * high_) * form.outputs, (square - line * wide_) * form.outputs};
  }

  [[nodiscard]] corner after(corner at) const {
    if ((at.column += form.outputs) < out_.extents[4]) return at;
    return at.row + form.outputs < out_.extents[3] ? corner{at.image, at.row + form.outputs, 0}
                                                   : corner{at.image + 1, 0, 0};
  }

  static const float* cell(const geometry& of, const float* first, int64_t image, int64_t row, int64_t column,
                           const float* elsewhere) {
    const bool inside = static_cast<std::uint64_t>(row) < static_cast<std::uint64_t>(of.extents[3]) &&
                        static_cast<std::uint64_t>(column) < static_cast<std::uint64_t>(of.extents[4]);
    return inside ? first + image * of.strides[0] + row * of.strides[3] + column * of.strides[4] : elsewhere;
  }

  [[TENON_COLD]] static geometry by_planes(const geometry& all) {
    const axes& sizes = all.extents;
    return laid_out<channels_last>(axes_of(sizes[0] * sizes[2], sizes[1], 1, sizes[3], sizes[4]));
  }

  /// The one under a plane of the window, or -1 in the padding.
  [[nodiscard]] int64_t input_image(int64_t image, int64_t plane) const {
    const int64_t sample = depths_[1] == 1 ? image : quotient(image, depths_[1]);
    const int64_t z = image - sample * depths_[1] - deep_.before + plane * deep_.dilation;
    return z < 0 || z >= depths_[0] ? -1 : sample * depths_[0] + z;
  }

  [[gnu::noinline]] void list_inputs(corner at, int64_t plane, const float* x, const float** cells) const {
    at = {input_image(at.image, plane), at.row - top_, at.column - left_};
    if (at.image < 0) at.row = in_.extents[3];
    form.outputs == 2 ? list<4>(in_, at, x, zeros(), cells) : list<6>(in_, at, x, zeros(), cells);
  }

  template <int Side>
  static void list(const geometry& of, corner at, const float* first, const float* elsewhere, const float** cells) {
    const int64_t down = of.strides[3];
    const int64_t across = of.strides[4];
    const int64_t start = at.image * of.strides[0] + at.row * down + at.column * across;
    const auto high = static_cast<std::uint64_t>(of.extents[3]);
    const auto wide = static_cast<std::uint64_t>(of.extents[4]);
    const bool whole_rows = at.column >= 0 && at.column + Side <= of.extents[4];
    for (int64_t row = 0; row < Side; ++row, cells += Side) {
      const bool inside = static_cast<std::uint64_t>(at.row + row) < high;
      if (inside && whole_rows) {
        for (int64_t column = 0; column < Side; ++column)
          cells[column] = first + (start + row * down + column * across);
        continue;
      }
      for (int64_t column = 0; column < Side; ++column) {
        cells[column] = inside && static_cast<std::uint64_t>(at.column + column) < wide
                            ? first + (start + row * down + column * across)
                            : elsewhere;
      }
    }
  }

  geometry in_;
  geometry out_;
  slide deep_;
  int64_t depths_[2];  ///< of the input and of the output
  int64_t top_;
  int64_t left_;
  int64_t high_;
  int64_t wide_;
  vector<float> zeros_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
