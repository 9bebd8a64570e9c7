#pragma once

#include "../kernels/columns.hpp"
#include "../kernels/reduce.hpp"
#include "conv_problem.hpp"
#include "epilogue.hpp"
#include "fixed_slide.hpp"

// Convolutions with a small window in which each filter reads one channel: its own if they are depthwise, or else the
// only one. They have nothing for the tensor cores. A thread keeps the taps of four filters in registers, and takes
// strips of four pixels, one below the other, whose windows overlap.
namespace tenon::detail::gpu {

inline constexpr int strip_pixels = 4;
inline constexpr int strip_channels = 4;

/// Channels-last planes, whose offsets fit 31 bits. The strips lie in the target.
struct strip_geometry {
  column_tiles tiles;
  int source[2];
  int target_rows;
  divisor target_columns;
  divisor strips;  ///< in one column
  int count;       ///< of all strips
};

/// The cells that the windows of one strip cover. `Transposed` ones are those of the input gradient.
template <class T, bool Depthwise, bool Transposed, bool Flipped, class High, class Wide>
struct strip {
  static_assert(strip_pixels % High::stride == 0);
  static constexpr int taps = High::size * Wide::size;
  /// Of the rows, counted from the strip's own first in the source.
  static constexpr int lowest = Transposed ? (High::before - High::size + 1) / High::stride : -High::before;
  static constexpr int rows = Transposed ? (strip_pixels - 1 + High::before) / High::stride - lowest + 1
                                         : (strip_pixels - 1) * High::stride + High::size;

  __device__ strip(const strip_geometry& size, const T* x, int number) {
    const int column = size.target_columns.peel(number);
    const int top = size.strips.peel(number) * strip_pixels;
    pixels = size.target_rows - top;
    pitch = size.target_columns.value * size.tiles.columns;
    first = (number * size.target_rows + top) * pitch + column * size.tiles.columns + size.tiles.column();
#pragma unroll
    for (int across = 0; across < Wide::size; ++across) {
      const int shifted = column + Wide::before - across;
      const int own = !Transposed                   ? column * Wide::stride - Wide::before + across
                      : shifted % Wide::stride == 0 ? shifted / Wide::stride
                                                    : -1;
#pragma unroll
      for (int down = 0; down < rows; ++down) {
        const int row = (Transposed ? top / High::stride : top * High::stride) + lowest + down;
        const int pixel = (number * size.source[0] + row) * size.source[1] + own;
        cells[down][across] = {};
        if (static_cast<unsigned>(row) >= size.source[0] || static_cast<unsigned>(own) >= size.source[1]) continue;
        cells[down][across] = load_words < Depthwise
                                  ? strip_channels
                                  : 1 > (x, Depthwise ? pixel * size.tiles.columns + size.tiles.column() : pixel);
      }
    }
  }

  /// Calls `function(pixel, lane, weight, cell)` for each product. The weights of the four filters are numbered
  /// through.
  template <class Function>
  __device__ void for_each_product(Function function) const {
#pragma unroll
    for (int pixel = 0; pixel < strip_pixels; ++pixel) {
#pragma unroll
      for (int tap = 0; tap < taps; ++tap) {
        const int shifted = pixel + High::before - tap / Wide::size;
        if (Transposed && shifted % High::stride != 0) continue;
        const int down = Transposed ? shifted / High::stride - lowest : pixel * High::stride + tap / Wide::size;
#pragma unroll
        for (int lane = 0; lane < strip_channels; ++lane) {
          function(pixel, lane, lane * taps + (Flipped ? taps - 1 - tap : tap),
                   static_cast<float>(items_of<T>(cells[down][tap % Wide::size]).items[Depthwise ? lane : 0]));
        }
      }
    }
  }

  words<T, Depthwise ? strip_channels : 1> cells[rows][Wide::size];
  int pixels;  ///< that lie inside the target; it may be more than a strip has
  int first;   ///< of its packets in the target
  int pitch;
};

/// `rest.term` may be y itself.
template <class T, class Strip>
__global__ void __launch_bounds__(block_threads, 2)
    filter_strips(const __grid_constant__ strip_geometry size, const T* x, const T* w, const epilogue_terms<T> rest,
                  T* y) {
  await_inputs();
  if (!size.tiles.has_work()) return;
  const int channel = size.tiles.column() * strip_channels;
  packet<float, strip_channels> weights[Strip::taps];
#pragma unroll
  for (int run = 0; run < Strip::taps; ++run)
    weights[run] = converted<float>(load<strip_channels>(w + channel * Strip::taps, run));
  const auto shift = rest.template shifts_from<strip_channels>(channel);
  const auto scale = rest.template scales_from<strip_channels>(channel);

  for (int number = size.tiles.part() * size.tiles.along + size.tiles.row(); number < size.count;
       number += size.tiles.parts() * size.tiles.along) {
    const Strip own(size, x, number);
    packet<float, strip_channels> sums[strip_pixels]{};
    own.for_each_product([&](int pixel, int lane, int weight, float cell) {
      sums[pixel].items[lane] += cell * weights[weight / strip_channels].items[weight % strip_channels];
    });
#pragma unroll
    for (int pixel = 0; pixel < strip_pixels; ++pixel) {
      if (pixel >= own.pixels) break;
      const int place = own.first + pixel * own.pitch;
      const auto other = rest.term != nullptr ? load<strip_channels>(rest.term, place) : packet<T, strip_channels>{};
#pragma unroll
      for (int lane = 0; lane < strip_channels; ++lane) {
        float& sum = sums[pixel].items[lane];
        sum = rest.range.clamp(sum * scale.items[lane] + shift.items[lane] + other.items[lane]);
      }
      store(y, place, converted<T>(sums[pixel]));
    }
  }
}

/// Gives the weight gradient in parts: [channels, taps, parts].
template <class T, class Strip>
__global__ void __launch_bounds__(block_threads, 2)
    correlate_strips(const __grid_constant__ strip_geometry size, const T* x, const T* dy, float* partial) {
  await_inputs();
  const column_tiles& tiles = size.tiles;
  float sums[strip_channels * Strip::taps]{};
  for (int number = tiles.part() * tiles.along + tiles.row(); tiles.has_work() && number < size.count;
       number += tiles.parts() * tiles.along) {
    const Strip own(size, x, number);
    words<T, strip_channels> slopes[strip_pixels]{};
#pragma unroll
    for (int pixel = 0; pixel < strip_pixels; ++pixel) {
      if (pixel < own.pixels) slopes[pixel] = load_words<strip_channels>(dy, own.first + pixel * own.pitch);
    }
    own.for_each_product([&](int pixel, int lane, int weight, float cell) {
      if (pixel < own.pixels) sums[weight] += cell * items_of<T>(slopes[pixel]).items[lane];
    });
  }
  tiles.add_down(sums, [&](int column, int which, float total) {
    partial[(column * strip_channels * Strip::taps + which) * tiles.parts() + tiles.part()] = total;
  });
}

/// Whether these kernels are compiled for a convolution with weights of these static extents.
template <class T>
constexpr bool is_channelwise(const axes& w, const convolution& how, conv_pass pass) {
  if (std::is_same_v<T, double> || w.rank != 4 || w.product() == dynamic || w[1] != 1 || w[0] % strip_channels != 0)
    return false;
  return w[2] <= 3 && w[3] <= 3 && !how.window.is_dilated() && how.window.along[0].stride <= 2 &&
         how.window.along[0].before <= 2 && how.window.along[1].stride <= 2 && how.window.along[1].before <= 2 &&
         (how.groups == w[0] || (how.groups == 1 && pass != conv_pass::input_gradient));
}

inline bool fits_strips(const conv_problem& task) {
  constexpr int64_t largest = 1 << 30;
  return task.x.extents.product() < largest && task.y.extents.product() < largest && task.w.extents[0] < 1 << 16 &&
         task.x.format == cudnn::tensor_format::nhwc &&
         (task.pass != conv_pass::weight_gradient || task.epilogue == epilogue{});
}

template <class T, conv_pass Pass, class Strip>
class channelwise_conv final : public launcher {
  static constexpr bool correlates = Pass == conv_pass::weight_gradient;

 public:
  [[TENON_COLD]] channelwise_conv(const conv_problem& task, const epilogue_terms<T>& rest, device_context& device)
      : size_(describe(task)),
        rest_(rest),
        in_place_(task.epilogue.adds),
        device_(device),
        parts_(lesser(divide_up(size_.count, size_.tiles.along),
                      greater(2 * device.multiprocessors() / size_.tiles.count, 1))),
        joining_({task.w.extents.product(), parts_, 1}) {
    if (correlates) workspace_bytes = static_cast<size_t>(task.w.extents.product() * parts_) * sizeof(float);
  }

  void run(const buffers& data) override {
    const launch_shape blocks{size_.tiles.blocks(parts_)};
    if constexpr (correlates) {
      auto* const partial = static_cast<float*>(data.workspace);
      launch(correlate_strips<T, Strip>, blocks, device_.stream(), size_, data.input<T>(0), data.input<T>(1), partial);
      joining_.run_whole(summing<float, T>{1}, static_cast<const packet<float, 1>*>(data.workspace), data.out[0],
                         device_.stream());
    } else {
      rest_.bind(data);
      if (in_place_) rest_.term = data.output<T>();
      launch(filter_strips<T, Strip>, blocks, device_.stream(), size_, data.input<T>(0), data.input<T>(1), rest_,
             data.output<T>());
    }
  }

 private:
  static strip_geometry describe(const conv_problem& task) {
    const axes& source = (Pass == conv_pass::input_gradient ? task.y : task.x).extents;
    const axes& target = (Pass == conv_pass::input_gradient ? task.x : task.y).extents;
    const int64_t strips = divide_up(target[2], strip_pixels);
    return {{target[1] / strip_channels, 16},
            {static_cast<int>(source[2]), static_cast<int>(source[3])},
            static_cast<int>(target[2]),
            divisor(target[3]),
            divisor(strips),
            static_cast<int>(target[0] * strips * target[3])};
  }

  strip_geometry size_;
  epilogue_terms<T> rest_;
  bool in_place_;
  device_context& device_;
  int64_t parts_;
  reduction_plan joining_;
};

}  // namespace tenon::detail::gpu
