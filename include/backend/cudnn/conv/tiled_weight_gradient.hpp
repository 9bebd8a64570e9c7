#pragma once

#include "../../../dsl/ops/windows/conv.hpp"
#include "../device/tensor_cores.hpp"
#include "../kernels/columns.hpp"
#include "../tuning/candidate.hpp"
#include "conv_problem.hpp"

// The weight gradient of a layer with few weights and many pixels, which fills none of cuDNN's tiles. A warp sums one
// tile of it over a part of the pixels, and a second kernel adds the parts. The rows and columns of a product may be in
// any order, so each thread loads runs of channels straight into its operands.
namespace tenon::detail::gpu {

/// Over channels-last data with one or two axes. A column is a cell of the window and a channel of x.
struct gradient_geometry {
  struct axis {
    int cells;  ///< of x
    divisor positions;
    int taps;
    int stride;
    int dilation;
    int before;
  };

  axis down;
  axis across;
  int pixels;
  int inputs;
  int outputs;
  int columns;
  int column_tiles;
  int tiles;
  int parts;
  int part_pixels;
  bool flips;
};

template <class T>
struct gradient_tile {
  static constexpr int inputs = widest_packet<T>;  ///< of a thread; a warp has eight times as many
  static constexpr int outputs = 32 / inputs;      ///< likewise
  static constexpr int pixels = inputs / 2;        ///< of a thread in one product; a warp has four times as many
  static constexpr int most_warps = 12;
  static constexpr int at_once = 3;  ///< products whose loads are under way together

  /// One word of an operand, from the first or the second half of a thread's pixels.
  template <class Words>
  __device__ static unsigned word_of(const Words (&own)[pixels], int half, int channel) {
    if constexpr (sizeof(T) == 4) {
      return same_bits<unsigned>(own[half].items[channel]);
    } else {
      return __byte_perm(own[2 * half].items[channel / 2], own[2 * half + 1].items[channel / 2],
                         channel % 2 == 0 ? 0x5410 : 0x7632);
    }
  }

  __device__ void fetch(const gradient_geometry& size, const T* from_x, const T* from_dy, int first, int end, int top,
                        int left) {
    for_lanes<pixels>([&](int own) {
      const int pixel = first + 4 * own;
      int image = pixel;
      const int column = size.across.positions.peel(image) * size.across.stride + left;
      const int row = size.down.positions.peel(image) * size.down.stride + top;
      x[own] = {};
      dy[own] = {};
      if (pixel < end && static_cast<unsigned>(row) < static_cast<unsigned>(size.down.cells) &&
          static_cast<unsigned>(column) < static_cast<unsigned>(size.across.cells))
        x[own] = load_words<inputs>(
            from_x + ((image * size.down.cells + row) * size.across.cells + column) * size.inputs, 0);
      if (pixel < end) dy[own] = load_words<outputs>(from_dy + pixel * size.outputs, 0);
    });
  }

  __device__ void add_to(float (&sums)[outputs / 2][inputs][4]) const {
    for_lanes<outputs / 2>([&](int pair) {
      const uint4 a{as_operand<T>(word_of(dy, 0, 2 * pair)), as_operand<T>(word_of(dy, 0, 2 * pair + 1)),
                    as_operand<T>(word_of(dy, 1, 2 * pair)), as_operand<T>(word_of(dy, 1, 2 * pair + 1))};
      for_lanes<inputs>(
          [&](int input) { multiply_add<T>(sums[pair][input], a, word_of(x, 0, input), word_of(x, 1, input)); });
    });
  }

  words<T, inputs> x[pixels];
  words<T, outputs> dy[pixels];
};

/// Writes [parts, outputs, columns].
template <class T>
__global__ __launch_bounds__(gradient_tile<T>::most_warps* warp_threads) void sum_gradient_tiles(
    const __grid_constant__ gradient_geometry size, const T* x, const T* dy, float* partial) {
  using tile = gradient_tile<T>;
  constexpr int step = 4 * tile::pixels;
  const int warp = static_cast<int>(grid_position() / warp_threads);
  const int part = warp / size.tiles;
  const int first_column = warp % size.column_tiles * 8 * tile::inputs;
  const int output = (warp % size.tiles / size.column_tiles * 8 + own_lane() / 4) * tile::outputs;
  // A thread beyond the last column or output repeats it, for sums that nobody stores.
  const int column = ::min(first_column + own_lane() / 4 * tile::inputs, size.columns - tile::inputs);
  const int tap = size.flips ? size.down.taps * size.across.taps - 1 - column / size.inputs : column / size.inputs;
  const int top = tap / size.across.taps * size.down.dilation - size.down.before;
  const int left = tap % size.across.taps * size.across.dilation - size.across.before;
  const int end = ::min((part + 1) * size.part_pixels, size.pixels);
  x += column % size.inputs;
  dy += ::min(output, size.outputs - tile::outputs);
  await_inputs();
  if (part >= size.parts) return;

  float sums[tile::outputs / 2][tile::inputs][4]{};
#pragma unroll 1
  for (int first = part * size.part_pixels; first < end; first += tile::at_once * step) {
    tile some[tile::at_once];
    for_lanes<tile::at_once>(
        [&](int own) { some[own].fetch(size, x, dy, first + own * step + own_lane() % 4, end, top, left); });
    for_lanes<tile::at_once>([&](int own) { some[own].add_to(sums); });
  }
  for_lanes<2 * tile::outputs>([&](int item) {
    const int run = first_column + (own_lane() % 4 * 2 + item % 2) * tile::inputs;
    packet<float, tile::inputs> own;
    for_lanes<tile::inputs>([&](int input) { own.items[input] = sums[item / 4][input][item % 4]; });
    if (output < size.outputs && run < size.columns)
      store(partial + (part * size.outputs + output + item / 2) * size.columns + run, 0, own);
  });
}

template <class T>
__global__ void add_gradient_parts(column_tiles tiles, int parts, const float* partial, bool adds, T* dw) {
  await_inputs();
  float sums[4]{};
#pragma unroll 8
  for (int part = tiles.has_work() ? tiles.row() : parts; part < parts; part += tiles.along) {
    const packet<float, 4> own = load<4>(partial, part * tiles.columns + tiles.column());
    for_lanes<4>([&](int lane) { sums[lane] += own.items[lane]; });
  }
  tiles.add_down(sums, [&](int column, int which, float total) {
    dw[4 * column + which] = T(adds ? total + float(dw[4 * column + which]) : total);
  });
}

template <class T>
class tiled_weight_gradient final : public launcher {
  using tile = gradient_tile<T>;

 public:
  /// None if it can't do the problem, or if that has many weights.
  [[TENON_COLD]] static candidates candidates_for(const conv_problem& whole, const convolution& how,
                                                  device_context& device) {
    constexpr int64_t most_tiles = 3 * tile::most_warps;
    const axes& x = whole.x.extents;
    const axes& y = whole.y.extents;
    const int64_t columns = x[1] * how.window.cells();
    const int64_t column_tiles = divide_up(columns, 8 * tile::inputs);
    const int64_t tiles = column_tiles * divide_up(y[1], 8 * tile::outputs);
    if (whole.w.format != cudnn::format_of<channels_last> || x.rank > 4 || how.groups > 1 || x[1] % tile::inputs != 0 ||
        y[1] % tile::outputs != 0 || tiles > most_tiles || greater(x.product(), y.product()) >= 1 << 30 ||
        architecture_of(sum_gradient_tiles<T>) < first_with_tensor_cores)
      return {};
    const auto narrow = [](int64_t number) { return static_cast<int>(number); };
    const auto along = [&](int axis) {
      const slide own = axis < how.window.rank ? how.window.along[axis] : slide{};
      return gradient_geometry::axis{narrow(x[axis + 2]), divisor(y[axis + 2]), narrow(own.size),
                                     narrow(own.stride),  narrow(own.dilation), narrow(own.before)};
    };
    const int64_t pixels = y.product() / y[1];
    // All blocks run at once.
    const int warps = warps_for(tiles);
    const int64_t parts = greater(device.multiprocessors() * (tile::most_warps / warps) * warps / tiles, 1);
    const int64_t part_pixels = round_up(greater(divide_up(pixels, parts), 96), 4 * tile::pixels * tile::at_once);
    const gradient_geometry size{along(0),
                                 along(1),
                                 narrow(pixels),
                                 narrow(x[1]),
                                 narrow(y[1]),
                                 narrow(columns),
                                 narrow(column_tiles),
                                 narrow(tiles),
                                 narrow(divide_up(pixels, part_pixels)),
                                 narrow(part_pixels),
                                 how.flip};
    return {{"tiles over parts of the pixels",
             [size, adds = whole.epilogue.adds, &device] { return new tiled_weight_gradient(size, adds, device); }}};
  }

  void run(const buffers& data) override {
    auto* const partial = static_cast<float*>(data.workspace);
    const int warps = warps_for(size_.tiles);
    launch(sum_gradient_tiles<T>, {divide_up(int64_t{size_.tiles} * size_.parts, warps), warps * warp_threads},
           device_.stream(), size_, data.input<T>(0), data.input<T>(1), partial);
    launch(add_gradient_parts<T>, {columns_.blocks(1)}, device_.stream(), columns_, size_.parts, partial, adds_,
           data.output<T>());
  }

 private:
  /// The warps of a block read the same pixels, and so find them in its cache.
  static int warps_for(int64_t tiles) { return static_cast<int>(divide_up(tiles, divide_up(tiles, tile::most_warps))); }

  tiled_weight_gradient(const gradient_geometry& size, bool adds, device_context& device)
      : size_(size), columns_(size.outputs * size.columns / 4, 8), adds_(adds), device_(device) {
    workspace_bytes = sizeof(float) * static_cast<size_t>(size.parts * size.outputs * size.columns);
  }

  gradient_geometry size_;
  column_tiles columns_;
  bool adds_;
  device_context& device_;
};

}  // namespace tenon::detail::gpu
