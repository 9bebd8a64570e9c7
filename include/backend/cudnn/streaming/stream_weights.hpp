#pragma once

#include "../../../dsl/ops/elementwise/activation.hpp"
#include "../../../dsl/ops/elementwise/smooth_activation.hpp"
#include "../device/tensor_cores.hpp"
#include "staged_input.hpp"
#include "weight_packets.hpp"

// Linear layers on a few rows, which only stream their weights. Unlike cuBLASLt's kernels, this one fetches them while
// the step before it still runs.
//
// A block takes a tile of 16 outputs at a time. Its last warp finishes them, and the others share the depth. As on the
// tensor cores, a thread of those has output lane / 4 of each half of the tile, and every fourth packet of its weights.
namespace tenon::detail::gpu {

/// How many packets of each half a thread has under way.
template <class W>
inline constexpr int packets_ahead = Floating<W> ? 8 : 4;

template <class T>
struct streamed_job {
  using function = op::streamed_linear::function;

  struct layer {
    const std::byte* weights;
    const T* bias;
    void* y;
    bool is_wide;  ///< y is `float`
    int outputs;
    int end_tile;
  };

  /// The halves of a gated tile are the same outputs of two layers.
  [[nodiscard]] __device__ const layer& find(int tile, int half, int& output) const {
    const int which = is_gated ? half : (tile >= layers[0].end_tile ? 1 : 0) + (tile >= layers[1].end_tile ? 1 : 0);
    output += is_gated ? 8 * tile : 16 * (tile - (which > 0 ? layers[which - 1].end_tile : 0)) + 8 * half;
    return layers[which];
  }

  /// An output past the end repeats the last.
  [[nodiscard]] __device__ const std::byte* weights_of(int tile, int half, int output) const {
    const layer& own = find(tile, half, output);
    return own.weights + ::min(output, own.outputs - 1) * rows.pitch;
  }

  [[nodiscard]] __device__ float activated(float sum) const {
    if (activation == function::none) return sum;
    if (activation == function::relu) return functor::relu{}(sum);
    if (activation == function::relu6) return sum > 6 ? 6 : functor::relu{}(sum);
    if (activation == function::silu) return functor::silu{}(sum);
    return activation == function::gelu ? functor::gelu{}(sum) : functor::gelu_tanh{}(sum);
  }

  staged_input<T> input;
  device_rows rows;
  layer layers[op::streamed_linear::most_layers];
  const T* term;
  function activation;
  bool is_gated;
  bool is_constant;  ///< the weights are, so they may be read before `await_inputs`
  int count;         ///< of the input's rows
  int each;          ///< of those for a block
  int tiles;
  int packets;  ///< of a row's weights
  int steps;    ///< in which the warps go through those
  int slots;    ///< that a thread has for them
};

/// The lane that finishes one output of a tile, for one row. It loads what it needs before the sums are there.
template <class T>
struct tile_end {
  enum { bias, other_bias, term };

  __device__ tile_end(const streamed_job<T>& job, int tile, int first_row, int own_row, int count) : row(own_row) {
    int output = own_lane() % 8;
    const auto& own = job.find(tile, own_lane() / 8 % 2, output);
    if (row >= count || output >= own.outputs || own.y == nullptr) return;
    const int64_t place = int64_t{first_row + row} * own.outputs + output;
    is_wide = own.is_wide;
    to = static_cast<std::byte*>(own.y) + place * (is_wide ? 4 : sizeof(T));
    if (own.bias != nullptr) places[bias] = own.bias + output;
    if (job.is_gated && job.layers[1].bias != nullptr) places[other_bias] = job.layers[1].bias + output;
    if (job.term != nullptr) places[term] = job.term + place;
  }

  __device__ void fetch() {
    for_lanes<3>([&](int which) {
      if (places[which] != nullptr) terms[which] = *places[which];
    });
  }

  /// `partial` is [warps, rows, 8] sums of both halves.
  __device__ void write(const streamed_job<T>& job, const float2* partial, int warps) const {
    if (to == nullptr) return;
    float2 sums{};
    partial += row * 8 + own_lane() % 8;
#pragma unroll 4
    for (int warp = 0; warp < warps; ++warp) {
      const float2 part = partial[warp * job.each * 8];
      sums.x += part.x, sums.y += part.y;
    }
    float y = job.activated(T((own_lane() / 8 % 2 == 0 ? sums.x : sums.y) + float(terms[bias])));
    if (job.is_gated) y *= float(T(sums.y + float(terms[other_bias])));
    if (job.term != nullptr) y += float(terms[term]);
    is_wide ? void(*static_cast<float*>(to) = y) : void(*static_cast<T*>(to) = T(y));
  }

  int row;
  void* to = nullptr;
  bool is_wide = false;
  const T* places[3]{};
  T terms[3]{};
};

/// A thread's weights, on their way through its slots in shared memory. They run on from one tile to the next.
template <class T, class W>
class weight_queue {
 public:
  /// For a warp.
  static constexpr int slot_words = warp_threads * (Floating<W> ? 8 : 10) / 4;

  __device__ weight_queue(const streamed_job<T>& job, uint4* memory, int warps, int tile, int tile_step)
      : job_(job), slots_(memory + own_warp() * job.slots * slot_words), stride_(4 * warps), tile_step_(tile_step) {
    aim(tile);
  }

  [[nodiscard]] __device__ static int first_place() { return own_warp() * 4 + own_lane() % 4; }

  __device__ void fetch(int slot) {
    if (tile_ < job_.tiles) {
      const int place = ::min(place_, job_.packets - 1);
      for_lanes<2>([&](int half) {
        start_copy(packet_at(slot, half), rows_[half] + 16 * place, place_ < job_.packets);
        if constexpr (!Floating<W>)
          start_copy(scale_at(slot, half), rows_[half] + job_.rows.scales + weight_packet<W>::scale_word(place), true);
      });
      place_ += stride_;
      if (--steps_left_ == 0) aim(tile_ + tile_step_);
    }
    end_copies();
  }

  /// Waits for the oldest, which is packet number `place` of its rows.
  __device__ void take(int slot, int place, weight_packet<W> (&own)[2]) const {
    await_copies<packets_ahead<W> - 1>();
    for_lanes<2>([&](int half) {
      own[half].words = *packet_at(slot, half);
      if constexpr (!Floating<W>) own[half].take_scale(*scale_at(slot, half), ::min(place, job_.packets - 1));
    });
  }

 private:
  __device__ void aim(int tile) {
    tile_ = tile;
    place_ = first_place();
    steps_left_ = job_.steps;
    if (tile < job_.tiles) for_lanes<2>([&](int half) { rows_[half] = job_.weights_of(tile, half, own_lane() / 4); });
  }

  __device__ uint4* packet_at(int slot, int half) const {
    return slots_ + slot * slot_words + half * warp_threads + own_lane();
  }
  __device__ unsigned* scale_at(int slot, int half) const {
    return reinterpret_cast<unsigned*>(slots_ + slot * slot_words + 2 * warp_threads) + half * warp_threads +
           own_lane();
  }

  const streamed_job<T>& job_;
  uint4* slots_;
  int stride_;
  int tile_step_;
  int tile_;
  int place_;
  int steps_left_;
  const std::byte* rows_[2];
};

#if __CUDA_ARCH__ >= 800
template <class T>
inline constexpr bool streams_on_tensor_cores = ShortFloat<T>;
inline constexpr int streaming_blocks = 2;
#else
template <class T>
inline constexpr bool streams_on_tensor_cores = false;
inline constexpr int streaming_blocks = 1;
#endif

/// Adds the products of packet number `place` of both halves, to sums as `multiply_add` has them.
template <class T, class W>
__device__ void multiply_packets(const weight_packet<W> (&own)[2], const uint4* x, bool has_row, int place,
                                 float (&sums)[4]) {
  constexpr int lanes = widest_packet<T>;
  constexpr int pieces = weight_packet<W>::size / lanes;
  for_lanes<pieces>([&](int piece) {
    const uint4 other = has_row ? x[place * pieces + piece] : uint4{};
    if constexpr (streams_on_tensor_cores<T>) {
      const auto pairs = [&](int first) {
        return uint4{own[0].template pair<T>(first), own[1].template pair<T>(first), own[0].template pair<T>(first + 1),
                     own[1].template pair<T>(first + 1)};
      };
      multiply_add<T>(sums, pairs(4 * piece), other.x, other.y);
      multiply_add<T>(sums, pairs(4 * piece + 2), other.z, other.w);
    } else {
      for_lanes<2 * lanes>([&](int item) {
        sums[item % 2 * 2] += own[item % 2].item(piece * lanes + item / 2) * float(items_of<T>(other).items[item / 2]);
      });
    }
  });
}

/// It takes at most half a multiprocessor, so that the next kernel's blocks can wait there.
template <class T, class W>
__global__ void __launch_bounds__((streaming_warps + 1) * warp_threads, streaming_blocks)
    stream_weights(const __grid_constant__ streamed_job<T> job) {
  extern __shared__ uint4 streaming_memory[];
  __shared__ typename staged_input<T>::totals totals;
  admit_next();
  const int warps = static_cast<int>(blockDim.x / warp_threads) - 1;
  const int first_tile = static_cast<int>(blockIdx.x);
  const int tile_step = static_cast<int>(gridDim.x);
  const int first_row = static_cast<int>(blockIdx.y) * job.each;
  const int count = ::min(job.each, job.count - first_row);
  const int partial_count = warps * job.each * 8;
  auto* const partial = reinterpret_cast<float2*>(streaming_memory);
  uint4* const slots = streaming_memory + partial_count;
  uint4* const staged = slots + warps * job.slots * weight_queue<T, W>::slot_words;

  if (own_warp() == warps) {
    tile_end<T> end(job, first_tile, first_row, own_lane() / 16, count);
    await_inputs();
    for (int tile = first_tile, row = 0, turn = 0;;) {
      end.fetch();
      if (row == 0) meet_with<1>(job.input.threads + warp_threads);
      end.write(job, partial + turn * partial_count, warps);
      if ((row += 2) >= count) row = 0, tile += tile_step, turn ^= 1;
      if (tile >= job.tiles) return;
      end = tile_end<T>(job, tile, first_row, row + own_lane() / 16, count);
    }
  }

  weight_queue<T, W> queue(job, slots, warps, first_tile, tile_step);
  if (!job.is_constant) await_inputs();
#pragma unroll 1
  for (int slot = 0; slot < packets_ahead<W>; ++slot) queue.fetch(slot);
  job.input.prepare(staged);
  if (job.is_constant) await_inputs();

  job.input.stage(staged, totals, job.input.x + first_row * job.rows.depth, count);
  const uint4* const x = staged + (streams_on_tensor_cores<T> ? own_lane() / 4 : 0) * job.input.pitch;
  const bool has_row = !streams_on_tensor_cores<T> || own_lane() / 4 < count;
  for (int tile = first_tile, slot = 0, turn = 0; tile < job.tiles; tile += tile_step, turn ^= 1) {
    float sums[4]{};
#pragma unroll 1
    for (int step = 0, place = queue.first_place(); step < job.steps; ++step, place += 4 * warps) {
      weight_packet<W> own[2];
      queue.take(slot, place, own);
      if ((place & ~3) < job.packets) multiply_packets<T>(own, x, has_row, place, sums);
      queue.fetch(slot);
      if (++slot == packets_ahead<W>) slot = 0;
    }
    if constexpr (!streams_on_tensor_cores<T>) sums[0] = lane_sum(sums[0], 4), sums[2] = lane_sum(sums[2], 4);
    float2* const own = partial + turn * partial_count + own_warp() * job.each * 8 + own_lane() / 4;
    for_lanes<2>([&](int column) {
      const int row = own_lane() % 4 * 2 + column;
      if (row < count) own[row * 8] = {sums[column], sums[2 + column]};
    });
    meet_with<1>(job.input.threads + warp_threads);
  }
}

}  // namespace tenon::detail::gpu
