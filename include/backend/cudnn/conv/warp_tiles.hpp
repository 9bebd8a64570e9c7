#pragma once

#include "../../../dsl/ops/windows/sliding.hpp"
#include "../device/packets.hpp"
#include "../device/tensor_cores.hpp"

// A convolution as a product on the tensor cores, whose operands go from memory straight to registers. A warp takes 32
// pixels and 16 * Stack output channels. Without staging it starts at once and needs no barrier, which suits problems
// that are small or bound by memory; a deep, large one is faster on cuDNN's engines.
//
// The order of a sum's terms is free, so a lane loads 16 neighbouring bytes of a pixel, and the weights are packed to
// match. The order of the output channels is free too, and is such that a lane ends up with neighbouring ones.
namespace tenon::detail::gpu {

inline constexpr int tile_pixels = 32;
inline constexpr int most_sharing_warps = 8;

/// Channels-last, over three spatial axes. All offsets fit 31 bits, and the window's sizes add up to at most 31.
struct tile_geometry {
  struct axis {
    divisor positions;
    divisor size;
    int extent;
    int stride;
    int dilation;
    int before;
    int pitch;
    int first_bit;  ///< of its taps, in a mask of those that lie inside the data
  };

  axis along[max_spatial_rank];
  int image_pitch;
  divisor inputs;
  int outputs;
  int pixels;
  int depth;   ///< inputs times the cells of the window
  int steps;   ///< of 64 bytes, that cover the depth
  int listed;  ///< entries in the table of terms
  /// Loaded in pairs, the terms of a row of the window begin `row_start` early, and may end one late. The pairs then
  /// stand for the cells of the last axis, with two channels each.
  int row_start;
  int row_length;
  divisor row_terms;
  divisor column_tiles;
  int tiles;
  int sharing;  ///< how many warps share the depth of one tile
  unsigned weight_bytes;
};

/// Where something starts in x, and a mask of taps.
struct alignas(8) tapped {
  int offset;
  unsigned taps;
};

/// A pixel's window, and the taps of it that lie inside the data.
__device__ inline tapped window_at(const tile_geometry& size, int pixel) {
  tapped found{0, 0};
  if (pixel >= size.pixels) return found;
#pragma unroll
  for (int axis = max_spatial_rank - 1; axis >= 0; --axis) {
    const tile_geometry::axis& own = size.along[axis];
    const int start = own.positions.peel(pixel) * own.stride - own.before;
    found.offset += start * own.pitch;
    if (start >= 0 && start + (own.size.value - 1) * own.dilation < own.extent) {
      found.taps |= ((1U << own.size.value) - 1) << own.first_bit;
      continue;
    }
#pragma unroll 1
    for (int tap = 0; tap < own.size.value; ++tap) {
      if (static_cast<unsigned>(start + tap * own.dilation) < own.extent) found.taps |= 1U << (own.first_bit + tap);
    }
  }
  found.offset += pixel * size.image_pitch;
  return found;
}

/// A term of the sum within a window, and the taps that it needs. No window has those of a term past the end.
__device__ inline tapped term_at(const tile_geometry& size, int term) {
  if (term >= size.depth) return {0, 1U << 31};
  tapped found{size.inputs.peel(term), 0};
#pragma unroll
  for (int axis = max_spatial_rank - 1; axis >= 0; --axis) {
    const tile_geometry::axis& own = size.along[axis];
    const int tap = own.size.peel(term);
    found.offset += tap * own.dilation * own.pitch;
    found.taps |= 1U << (own.first_bit + tap);
  }
  return found;
}

/// In the table, the second term of a pair holds a mask of those of the two that are real.
template <class T>
__device__ tapped real_halves(const tile_geometry& size, int term) {
  constexpr unsigned one = ~0U >> (32 - 8 * sizeof(T));
  const int first = size.row_terms.peel(term) - 1 - size.row_start;
  return {0, (first >= 0 ? one : 0) | (first + 1 < size.row_length ? one << (8 * sizeof(T) % 32) : 0)};
}

/// How x is loaded: in runs of 16 bytes if its channels are whole runs; else in pairs, if each row of a window is a
/// stretch of x whose pairs are aligned; and else element by element.
enum class tile_loads { runs, pairs, elements };

/// How a step's terms are dealt to four lanes.
template <class T, tile_loads Loads>
struct step_terms {
  static constexpr int run = widest_packet<T>;
  static constexpr int unit = Loads == tile_loads::runs ? run : Loads == tile_loads::pairs ? 2 : 1;
  static constexpr int spacing = Loads == tile_loads::runs ? run : 1;  ///< of the terms in the table
  static constexpr int listed = 4 * run / spacing;
  /// How many steps' loads are under way together.
  static constexpr int at_once = Loads == tile_loads::runs ? 2 : unit * sizeof(T) == 4 ? 3 : 1;

  using cell = packet<unsigned, 4>;

  __device__ static int term(int step, int quarter, int item) {
    return 4 * run * step + (item / unit * 4 + quarter) * unit + item % unit;
  }

  __device__ static tapped entry(const tile_geometry& size, int number) {
    return unit == 2 && number % 2 == 1 ? real_halves<T>(size, number) : term_at(size, number * spacing);
  }

  /// A lane's 16 bytes of four pixels. `table` is at its first term of the step.
  __device__ static void fetch(cell (&found)[4], const T* x, const tapped (&windows)[4], const tapped* table) {
    constexpr int bytes = unit * sizeof(T);
    for_lanes<4>([&](int pixel) { found[pixel] = {}; });
    for_lanes<run / unit>([&](int item) {
      const tapped own = table[4 * unit * item];
      for_lanes<4>([&](int pixel) {
        const T* const from = x + (windows[pixel].offset + own.offset);
        const bool inside = (own.taps & ~windows[pixel].taps) == 0;
        if constexpr (bytes == 16) {
          if (inside) found[pixel] = *reinterpret_cast<const cell*>(from);
        } else {
          using bits =
              std::conditional_t<bytes == 4, unsigned, std::conditional_t<bytes == 2, std::uint16_t, std::uint8_t>>;
          const unsigned loaded = inside ? *reinterpret_cast<const bits*>(from) : 0;
          found[pixel].items[item * bytes / 4] += loaded << (item * bytes % 4 * 8);
        }
      });
    });
  }

  /// A term that isn't real has a weight of zero, which a NaN would survive.
  __device__ static void keep_real(cell (&found)[4], const tapped* table) {
    if constexpr (Loads == tile_loads::pairs && Floating<T>) {
      for_lanes<16>([&](int word) { found[word % 4].items[word / 4] &= table[word / 4 * 8 + 1].taps; });
    }
  }
};

/// The weights as [column tile, step, half of the step, Stack, lane] times 16 bytes. An item is one element of that.
template <class T, tile_loads Loads>
struct pack_tiles {
  __device__ void operator()(int64_t /*outer*/, int64_t element, int64_t /*end*/) const {
    constexpr int in_word = 4 / sizeof(T);
    int64_t rest = element;
    const auto next = [&](int extent) { return static_cast<int>(peel(rest, extent)); };
    const int item = next(in_word), odd = next(2), word = next(2), quarter = next(4), group = next(8),
              level = next(stack), half = next(2), step = next(size.steps);
    const int output = ((static_cast<int>(rest) * 8 + group) * stack + level) * 2 + odd;
    int row = step_terms<T, Loads>::term(step, quarter, (2 * half + word) * in_word + item);
    const bool exists = output < size.outputs && row < size.depth;
    const int along = size.row_terms.peel(row) - size.row_start;
    const bool present = exists && along >= 0 && along < size.row_length;
    const int tap = (row * size.row_length + along) / inputs;
    const int input = along % inputs;
    packed[element] =
        present ? as_operand<T>(w[first_tap + output * output_pitch + tap * tap_pitch + input * input_pitch]) : T{};
  }

  tile_geometry size;
  int stack;
  int inputs;
  int first_tap;
  int tap_pitch;
  int input_pitch;
  int output_pitch;
  const T* w = nullptr;
  T* packed = nullptr;
};

/// Adds the sums of the warps that share a tile. They take its four groups of pixels in turn, and only those sums are
/// whole.
template <class Sum, int Stack>
__device__ void join_warps(Sum (&sums)[Stack][4][4], int sharing) {
  __shared__ packet<Sum, 4> shared[most_sharing_warps][Stack][4][warp_threads];
  const int warp = static_cast<int>(threadIdx.x) / warp_threads;
  const int lane = static_cast<int>(threadIdx.x) % warp_threads;
  const int first = warp & (sharing - 1);
#pragma unroll
  for (int level = 0; level < Stack; ++level) {
#pragma unroll
    for (int group = 0; group < 4; ++group) {
      const Sum(&own)[4] = sums[level][group];
      shared[warp][level][group][lane] = {{own[0], own[1], own[2], own[3]}};
    }
  }
  __syncthreads();
#pragma unroll
  for (int group = 0; group < 4; ++group) {
    for (int other = 1; (group & (sharing - 1)) == first && other < sharing; ++other) {
#pragma unroll
      for (int level = 0; level < Stack; ++level) {
        const packet<Sum, 4> theirs = shared[warp ^ other][level][group][lane];
#pragma unroll
        for (int place = 0; place < 4; ++place) sums[level][group][place] += theirs.items[place];
      }
    }
  }
  __syncthreads();
}

/// A `Finish` has
///
///     void expect(int place) const;                               // these 64 or so outputs will soon be finished
///     template <int Count> auto for_channels(int first) const;    // gives own, with
///     auto own.fetch(int place) const;
///     void own.write(int place, const packet<sum, Count>&, fetched) const;
template <class T, int Stack, tile_loads Loads, class Finish>
__global__ void __launch_bounds__(Stack == 2 ? 256 : 128, Stack == 2 ? 2 : 3)
    convolve_tiles(const __grid_constant__ tile_geometry size, const T* x, const uint4* w, const Finish finish) {
  using terms = step_terms<T, Loads>;
  extern __shared__ tapped table[];
  for (int entry = static_cast<int>(threadIdx.x); entry < size.listed; entry += static_cast<int>(blockDim.x)) {
    table[entry] = terms::entry(size, entry);
  }
  prefetch_together(w, size.weight_bytes);
  __syncthreads();
  await_inputs();
  asm("" : "+l"(x));  // keeps it in a register; otherwise it is read anew for each load
  __builtin_assume(__isGlobal(x));

  const int sharing = Stack == 2 ? size.sharing : 1;
  const int warp = static_cast<int>(threadIdx.x) / warp_threads;
  const int lane = static_cast<int>(threadIdx.x) % warp_threads;
  const int share = warp & (sharing - 1);
  const int in_block = static_cast<int>(blockDim.x) / warp_threads / sharing;
  // Warps past the last tile have no pixels, but keep up with the barriers.
  for (int tile = static_cast<int>(blockIdx.x) * in_block; tile < size.tiles;
       tile += static_cast<int>(gridDim.x) * in_block) {
    int first = tile + warp / sharing;
    const int column = size.column_tiles.peel(first);
    first *= tile_pixels;
    const tapped own = window_at(size, first + lane);
    if (first + lane < size.pixels && share == 0) finish.expect((first + lane) * size.outputs + column * 16 * Stack);
    __syncwarp();
    tapped windows[4];
    for_lanes<4>([&](int group) {
      windows[group] = {__shfl_sync(~0U, own.offset, 8 * group + lane / 4),
                        __shfl_sync(~0U, own.taps, 8 * group + lane / 4)};
    });

    tensor_core_sum<T> sums[Stack][4][4]{};
    for (int step = share * terms::at_once; step < size.steps; step += sharing * terms::at_once) {
      const uint4* const weights = w + (column * size.steps + step) * 2 * Stack * warp_threads + lane;
      const tapped* const entries = table + terms::term(step, lane % 4, 0) / terms::spacing;
      typename terms::cell cells[terms::at_once][4];
      for_lanes<terms::at_once>(
          [&](int next) { terms::fetch(cells[next], x, windows, entries + next * terms::listed); });
#pragma unroll
      for (int next = 0; next < terms::at_once; ++next) {
        if (Loads == tile_loads::pairs && next > 0 && step + next >= size.steps) break;
        terms::keep_real(cells[next], entries + next * terms::listed);
        for_lanes<2 * Stack>([&](int place) {
          const uint4 filters = weights[(2 * Stack * next + place) * warp_threads];
          for_lanes<4>([&](int group) {
            const unsigned* const pair = cells[next][group].items + place / Stack * 2;
            multiply_add<T>(sums[place % Stack][group], filters, pair[0], pair[1]);
          });
        });
      }
    }
    if constexpr (Stack == 2) {
      if (sharing > 1) join_warps(sums, sharing);
    }

    const int channel = (column * 8 + lane / 4) * 2 * Stack;
    if (channel >= size.outputs) continue;
    const auto mine = finish.template for_channels<2 * Stack>(channel);
    const auto pixel_of = [&](int slot) { return first + slot / 2 * 8 + lane % 4 * 2 + slot % 2; };
    const auto is_mine = [&](int slot) { return (slot / 2 & (sharing - 1)) == share && pixel_of(slot) < size.pixels; };
    decltype(mine.fetch(0)) fetched[8]{};
#pragma unroll
    for (int slot = 0; slot < 8; ++slot) {
      if (is_mine(slot)) fetched[slot] = mine.fetch(pixel_of(slot) * size.outputs + channel);
    }
#pragma unroll
    for (int slot = 0; slot < 8; ++slot) {
      packet<tensor_core_sum<T>, 2 * Stack> found;
#pragma unroll
      for (int place = 0; place < 2 * Stack; ++place) {
        found.items[place] = sums[place / 2][slot / 2][place % 2 * 2 + slot % 2];
      }
      if (is_mine(slot)) mine.write(pixel_of(slot) * size.outputs + channel, found, fetched[slot]);
    }
  }
}

}  // namespace tenon::detail::gpu
