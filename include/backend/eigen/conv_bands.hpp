#pragma once

#include <cstring>

#include "../../dsl/ops/conv.hpp"
#include "thread_pool.hpp"

namespace tenon::detail::cpu {

/// A filter as [group, output, input, depth, height, width], at any strides. Flipping it, swapping its channels or
/// taking every other tap changes only these numbers.
struct filter_view {
  [[gnu::cold]] filter_view(const geometry& w, const convolution& how) {
    const geometry wide = with_three_spatial_axes(w);
    group = wide.extents[0] / how.groups * wide.strides[0];
    output = wide.strides[0];
    input = wide.strides[1];
    for (int axis = 0; axis < max_spatial_rank; ++axis) {
      tap[axis] = wide.strides[axis + 2];
      if (how.flip) take(axis, wide.extents[axis + 2] - 1, -1);
    }
  }

  /// Keeps the taps first, first + step, ... along an axis.
  void take(int axis, int64_t first, int64_t step) {
    start += first * tap[axis];
    tap[axis] *= step;
  }

  /// Where a tap, counted in row-major order through `window`, begins.
  [[nodiscard]] int64_t offset(const sliding& window, int64_t group_number, int64_t number) const {
    const int64_t wide = window.along[2].size;
    const int64_t high = window.along[1].size;
    return start + group_number * group + number / wide / high * tap[0] + number / wide % high * tap[1] +
           number % wide * tap[2];
  }

  int64_t start = 0;
  int64_t group = 0;
  int64_t output = 0;
  int64_t input = 0;
  int64_t tap[max_spatial_rank]{};
};

/// A convolution's output, cut into bands of rows. The input under a band, of one group, is copied with its padding to
/// a buffer that stays in cache. There every tap is a fixed distance from its pixel, and no tile has an edge case.
class conv_bands {
 public:
  /// Enough that a panel is reused many times and the last, partial tile counts for little.
  static constexpr int64_t band_pixels = 256;

  struct band {
    int64_t image;
    int64_t plane;
    int64_t first_row;
    int64_t rows;
  };

  /// `x` and `y` are [N, C, D, H, W], with channels innermost. Padding may be negative.
  [[gnu::cold]] conv_bands(const sliding& slides, int64_t group_count, const geometry& x, const geometry& y,
                           int element_size)
      : window(slides),
        groups(group_count),
        channels(x.extents[1] / group_count),
        in(x),
        out(y),
        element_size_(element_size) {
    const auto& [deep, high, wide] = window.along;
    columns_ = greater((y.extents[4] - 1) * wide.stride + wide.reach(), 0);
    row_pitch_ = columns_ * channels;
    rows_ = pieces(y.extents[3], divide_up(band_pixels, y.extents[4]));
    plane_pitch_ = greater((rows_.length - 1) * high.stride + high.reach(), 0) * row_pitch_;
    for (int64_t tap = 0; tap < window.cells(); ++tap) {
      const int64_t line = tap / wide.size;
      taps.push_back(line / high.size * plane_pitch_ + line % high.size * high.dilation * row_pitch_ +
                     tap % wide.size * wide.dilation * channels);
    }
  }

  [[nodiscard]] int64_t count() const { return out.extents[0] * out.extents[2] * rows_.count; }
  [[nodiscard]] int64_t most_rows() const { return rows_.length; }
  [[nodiscard]] int64_t buffer_size() const { return round_up(window.along[0].size * plane_pitch_, 16); }
  [[nodiscard]] int64_t row_step() const { return window.along[1].stride * row_pitch_; }
  [[nodiscard]] int64_t column_step() const { return window.along[2].stride * channels; }
  /// The number of terms in each output.
  [[nodiscard]] int64_t depth() const { return window.cells() * channels; }

  [[nodiscard]] band operator[](int64_t number) const {
    const int64_t slice = number / rows_.count;
    return {slice / out.extents[2], slice % out.extents[2], rows_.first(number % rows_.count),
            rows_.size(number % rows_.count)};
  }

  [[nodiscard]] int64_t output_offset(const band& part) const {
    return part.image * out.strides[0] + part.plane * out.strides[2] + part.first_row * out.strides[3];
  }

  [[gnu::noinline]] void gather(const band& part, int64_t group, const void* x, void* buffer) const {
    if (taps.empty()) return;
    const auto& [deep, high, wide] = window.along;
    for (int64_t plane = 0; plane < deep.size; ++plane) {
      const int64_t z = part.plane * deep.stride - deep.before + plane * deep.dilation;
      for (int64_t row = 0; row < (part.rows - 1) * high.stride + high.reach(); ++row) {
        const int64_t y = part.first_row * high.stride - high.before + row;
        std::byte* to = static_cast<std::byte*>(buffer) + bytes(plane * plane_pitch_ + row * row_pitch_);
        if (z < 0 || z >= in.extents[2] || y < 0 || y >= in.extents[3]) {
          std::memset(to, 0, bytes(row_pitch_));
        } else {
          gather_row(static_cast<const std::byte*>(x) +
                         bytes(part.image * in.strides[0] + z * in.strides[2] + y * in.strides[3] + group * channels),
                     to);
        }
      }
    }
  }

  sliding window;
  int64_t groups;
  int64_t channels;  ///< of the input, in one group
  geometry in;
  geometry out;
  vector<int64_t> taps;  ///< each one's distance from the pixel, in the buffer

 private:
  [[nodiscard]] size_t bytes(int64_t elements) const { return static_cast<size_t>(elements * element_size_); }

  void gather_row(const std::byte* from, std::byte* to) const {
    const int64_t before = window.along[2].before;
    const int64_t first = lesser(greater(before, 0), columns_);
    const int64_t end = greater(lesser(in.extents[4] + before, columns_), first);
    std::memset(to, 0, bytes(first * channels));
    const int64_t run = groups == 1 ? end - first : 1;
    for (int64_t column = first; column < end; column += run) {
      std::memcpy(to + bytes(column * channels), from + bytes((column - before) * in.strides[4]),
                  bytes(run * channels));
    }
    std::memset(to + bytes(end * channels), 0, bytes((columns_ - end) * channels));
  }

  int element_size_;
  int64_t columns_ = 0;
  int64_t row_pitch_ = 0;
  int64_t plane_pitch_ = 0;
  pieces rows_;
};

}  // namespace tenon::detail::cpu
