#pragma once

#include <cstring>

#include "../fusion/block_epilogue.hpp"
#include "../gemm/panels.hpp"
#include "../threads/thread_pool.hpp"
#include "correlation.hpp"

namespace tenon::detail::cpu {

/// A convolution's output, cut into bands: a few whole rows, or a part of a long one. If a band reaches into the
/// padding, the input under it, of one group, is copied with that to a buffer that stays in cache. Either way every tap
/// is a fixed distance from its pixel, and no tile has an edge case.
class conv_bands {
 public:
  /// Enough that a panel is reused many times and the last, partial tile counts for little.
  static constexpr int64_t most_pixels = 264;

  /// The input under a band should stay in L2, and the threads should each get their `share`, but each panel must serve
  /// enough pixels to repay fetching it.
  static constexpr int64_t pixels_for(int64_t input_bytes_each, int64_t share) {
    constexpr int64_t band_bytes = 128 << 10;
    constexpr int64_t least_pixels = 52;
    return greater(lesser(lesser(band_bytes / input_bytes_each, share), most_pixels), least_pixels);
  }

  struct band {
    int64_t image;
    int64_t plane;
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
  };

  /// The distances between the input's cells, and between taps, in the tensor or in the buffer.
  struct spacing {
    int64_t pitch[max_spatial_rank];
    int64_t tap[max_spatial_rank];
  };

  /// `x` and `y` are [N, C, D, H, W], with channels innermost. Padding may be negative. A `pixel_pitch` other than 0
  /// has every band copied, with its pixels that far apart.
  [[TENON_COLD]] conv_bands(const sliding& slides, int64_t group_count, const geometry& x, const geometry& y,
                            int64_t pixels, int64_t pixel_pitch)
      : window(slides),
        groups(group_count),
        channels(x.extents[1] / group_count),
        in(x),
        out(y),
        in_size_(x.size()),
        height_(y.extents[3]),
        width_(y.extents[4]),
        always_copies_(pixel_pitch != 0) {
    is_flat_ = y.size() > 0 && is_dense(y);
    for (int axis = 0; axis < max_spatial_rank; ++axis) {
      const slide& along = window.along[axis];
      is_flat_ &=
          along.size == 1 && along.stride == 1 && along.before == 0 && x.extents[axis + 2] == y.extents[axis + 2];
    }
    if (is_flat_) {
      in = laid_out<channels_last>(axes_of(1, x.extents[1], 1, 1, y.size() / y.extents[1]));
      out = laid_out<channels_last>(axes_of(1, y.extents[1], 1, 1, in.extents[4]));
    }
    columns_ = pieces(out.extents[4], pixels, out.extents[4] > pixels && pixels >= 36 ? 12 : 1);
    rows_ = pieces(out.extents[3], (pixels + out.extents[4] / 2) / out.extents[4]);
    const int64_t longest[] = {1, rows_.length, columns_.length};
    buffer_size_ = greater(pixel_pitch, channels);
    for (int axis = max_spatial_rank; axis-- > 0;) {
      const slide& along = window.along[axis];
      // Taps further apart than a band is long leave cells between them that nothing reads.
      gaps_[axis] = lesser(along.dilation, under_one_tap(axis, longest[axis]));
      spacings[0].pitch[axis] = in.strides[axis + 2];
      spacings[0].tap[axis] = along.dilation * in.strides[axis + 2];
      spacings[1].pitch[axis] = buffer_size_;
      spacings[1].tap[axis] = gaps_[axis] * buffer_size_;
      buffer_size_ *= greater(under_one_tap(axis, longest[axis]) + (along.size - 1) * gaps_[axis], 0);
    }
  }

  [[nodiscard]] int64_t count() const { return out.extents[0] * out.extents[2] * rows_.count * columns_.count; }
  [[nodiscard]] int64_t most_rows() const { return rows_.length; }
  [[nodiscard]] int64_t most_columns() const { return columns_.length; }
  [[nodiscard]] int64_t buffer_size() const { return round_up(buffer_size_, 16) + 64; }

  /// From one pixel of the output to the next along an axis.
  [[nodiscard]] int64_t step(const spacing& of, int axis) const { return window.along[axis].stride * of.pitch[axis]; }

  /// A tap's distance from its pixel.
  [[nodiscard, TENON_COLD, gnu::noinline]] int64_t distance(const spacing& of, int64_t tap) const {
    const int64_t high = window.along[1].size;
    const int64_t wide = window.along[2].size;
    return tap / wide / high * of.tap[0] + tap / wide % high * of.tap[1] + tap % wide * of.tap[2];
  }

  /// The distance of each pixel of a band from its first, given those along a column and along a row.
  [[nodiscard, TENON_COLD, gnu::noinline]] vector<int64_t> pixels(int64_t row_step, int64_t column_step) const {
    vector<int64_t> all;
    for (int64_t pixel = 0; pixel < rows_.length * columns_.length; ++pixel) {
      all.push_back(pixel / columns_.length * row_step + pixel % columns_.length * column_step);
    }
    return all;
  }

  [[nodiscard, gnu::noinline]] band operator[](int64_t number) const {
    const int64_t column = number % columns_.count;
    const int64_t row = number / columns_.count % rows_.count;
    const int64_t slice = number / columns_.count / rows_.count;
    return {slice / out.extents[2], slice % out.extents[2], rows_.first(row),
            rows_.size(row),        columns_.first(column), columns_.size(column)};
  }

  [[nodiscard]] row_window over_rows() const {
    const slide& high = window.along[1];
    return {high.reach(), high.stride, high.before};
  }

  /// Calls `function` with bands that cover some rows of one image, which has no depth.
  void cover(int64_t image, interval rows, const auto& function) const {
    if (is_flat_) {
      const int64_t start = (image * height_ + rows.first) * width_;
      const int64_t count = (rows.end - rows.first) * width_;
      for (int64_t done = 0; done < count; done += columns_.length)
        function(band{0, 0, 0, 1, start + done, lesser(columns_.length, count - done)});
      return;
    }
    for (int64_t row = rows.first; row < rows.end; row += rows_.length) {
      for (int64_t piece = 0; piece < columns_.count; ++piece) {
        function(
            band{image, 0, row, lesser(rows_.length, rows.end - row), columns_.first(piece), columns_.size(piece)});
      }
    }
  }

  [[nodiscard]] int64_t output_offset(const band& part) const {
    return part.image * out.strides[0] + part.plane * out.strides[2] + part.first_row * out.strides[3] +
           part.first_column * out.strides[4];
  }

  /// Runs the region that follows a forward pass on some channels of a finished band.
  [[gnu::noinline]] void hand_to(const block_epilogue& after, const buffers& data, const band& part,
                                 interval own_channels, int member) const {
    const int64_t pitch = out.strides[3] / out.extents[1];
    const int64_t together = part.columns == pitch ? part.rows : 1;
    for (int64_t row = 0; row < part.rows; row += together) {
      const int64_t pixel = output_offset(part) / out.extents[1] + row * pitch;
      after.run(data, {pixel, pixel + together * part.columns}, own_channels, member);
    }
  }

  /// Where the input under a band starts in the tensor, or -1 if it has to be gathered.
  [[nodiscard, gnu::noinline]] int64_t input_offset(const band& part, int64_t group) const {
    const int64_t firsts[] = {part.plane, part.first_row, part.first_column};
    const int64_t counts[] = {1, part.rows, part.columns};
    int64_t offset = part.image * in.strides[0] + group * channels;
    for (int axis = 0; axis < max_spatial_rank; ++axis) {
      const int64_t first = start(axis, firsts[axis]);
      if (always_copies_ || first < 0 || first + under(axis, counts[axis]) > in.extents[axis + 2]) return -1;
      offset += first * in.strides[axis + 2];
    }
    return offset;
  }

  /// The planes of the window that meet the input under a band, rather than its padding; all of them if none does.
  [[nodiscard]] interval planes_met(const band& part) const {
    const slide& deep = window.along[0];
    interval met{0, deep.size};
    while (met.first < met.end && start(0, part.plane) + met.first * deep.dilation < 0) ++met.first;
    while (met.first < met.end && start(0, part.plane) + (met.end - 1) * deep.dilation >= in.extents[2]) --met.end;
    return met.first < met.end ? met : interval{0, deep.size};
  }

  /// About the part of the input that band `number` reads and the one before it didn't.
  template <class T>
  [[nodiscard, gnu::noinline]] span<const T> new_input(const T* x, int64_t number) const {
    if (number >= count() || groups > 1) return {};
    const band part = (*this)[number];
    const int64_t offset = part.image * in.strides[0] + part.plane * window.along[0].stride * in.strides[2] +
                           part.first_row * step(spacings[0], 1) + part.first_column * step(spacings[0], 2);
    const int64_t size = part.rows > 1 ? part.rows * step(spacings[0], 1) : part.columns * step(spacings[0], 2);
    return {x + lesser(offset, in_size_), static_cast<size_t>(size)};
  }

  /// The stretch of the output that band `number` lies in.
  template <class T>
  [[nodiscard]] span<const T> output_of(const T* y, int64_t number) const {
    if (number >= count()) return {};
    const band part = (*this)[number];
    return {y + output_offset(part),
            static_cast<size_t>((part.rows - 1) * out.strides[3] + part.columns * out.strides[4])};
  }

  template <class T>
  [[gnu::noinline]] void gather(const band& part, int64_t group, const T* x, T* buffer) const {
    const auto bytes = [](int64_t count) { return static_cast<size_t>(count) * sizeof(T); };
    gather_with(
        part, group, [&](int64_t to, int64_t from, int64_t count) { std::memcpy(buffer + to, x + from, bytes(count)); },
        [&](int64_t to, int64_t count) { std::memset(buffer + to, 0, bytes(count)); });
  }

  /// Calls `copy(to, from, count)` and `pad(to, count)`, with offsets in the buffer and in the tensor.
  void gather_with(const band& part, int64_t group, const auto& copy, const auto& pad) const {
    if (window.cells() == 0) return;
    const int64_t* const pitch = spacings[1].pitch;
    const auto copy_row = [&](int64_t to, int64_t z, int64_t y) {
      const bool inside = z >= 0 && z < in.extents[2] && y >= 0 && y < in.extents[3];
      const int64_t source = part.image * in.strides[0] + z * in.strides[2] + y * in.strides[3] + group * channels;
      stretches(2, part.first_column, part.columns, [&](int64_t place, int64_t left, int64_t columns) {
        const int64_t first = inside ? lesser(greater(-left, 0), columns) : 0;
        const int64_t end = inside ? greater(lesser(in.extents[4] - left, columns), first) : 0;
        const int64_t run = pitch[2] == in.strides[4] && groups == 1 ? end - first : 1;
        pad(to + place, first * pitch[2]);
        for (int64_t column = first; column < end; column += run) {
          copy(to + place + column * pitch[2], source + (left + column) * in.strides[4],
               (run - 1) * pitch[2] + channels);
        }
        pad(to + place + end * pitch[2], (columns - end) * pitch[2]);
      });
    };
    for (int64_t plane = 0; plane < window.along[0].size; ++plane) {
      stretches(1, part.first_row, part.rows, [&](int64_t place, int64_t top, int64_t rows) {
        for (int64_t row = 0; row < rows; ++row) {
          copy_row(plane * pitch[0] + place + row * pitch[1], start(0, part.plane) + plane * window.along[0].dilation,
                   top + row);
        }
      });
    }
  }

  sliding window;
  int64_t groups;
  int64_t channels;  ///< of the input, in one group
  geometry in;
  geometry out;
  spacing spacings[2]{};  ///< in the tensor, and in the buffer

 private:
  /// The first cell of the input under a pixel.
  [[nodiscard]] int64_t start(int axis, int64_t pixel) const {
    return pixel * window.along[axis].stride - window.along[axis].before;
  }

  /// How many cells of the input lie under some pixels.
  [[nodiscard]] int64_t under(int axis, int64_t pixels) const {
    return greater((pixels - 1) * window.along[axis].stride + window.along[axis].reach(), 0);
  }

  [[nodiscard]] int64_t under_one_tap(int axis, int64_t pixels) const {
    return (greater(pixels, 1) - 1) * window.along[axis].stride + 1;
  }

  /// Calls `function(offset in the buffer, first cell, count)` for each run of cells that some pixels read along an
  /// axis.
  void stretches(int axis, int64_t first, int64_t pixels, const auto& function) const {
    const slide& along = window.along[axis];
    const bool apart = gaps_[axis] < along.dilation;
    for (int64_t tap = 0; tap < (apart ? along.size : 1); ++tap) {
      function(tap * spacings[1].tap[axis], start(axis, first) + tap * along.dilation,
               apart ? under_one_tap(axis, pixels) : under(axis, pixels));
    }
  }

  int64_t gaps_[max_spatial_rank]{};  ///< from tap to tap in the buffer, in cells
  int64_t buffer_size_ = 0;
  int64_t in_size_;
  int64_t height_;  ///< of an image of the output
  int64_t width_;
  bool always_copies_;
  bool is_flat_ = false;  ///< the filter is one cell, so all pixels count as one row
  pieces rows_;
  pieces columns_;
};

/// Which band each thread's buffer holds.
class held_bands {
 public:
  explicit held_bands(int64_t threads) : numbers_(static_cast<size_t>(threads * apart)) {}

  void forget() const {
    for (size_t place = 0; place < numbers_.size(); place += apart) numbers_[place] = -1;
  }

  /// Notes that a thread wants this band, and says whether it has yet to gather it.
  [[nodiscard]] bool lacks(int member, int64_t number) const {
    return std::exchange(numbers_.data()[member * apart], number) != number;
  }

 private:
  static constexpr int64_t apart = 16;  ///< so that each is on a cache line of its own

  vector<int64_t> numbers_;
};

}  // namespace tenon::detail::cpu
