#pragma once

#include "../../../dsl/ops/activation.hpp"
#include "../../../dsl/ops/smooth_activation.hpp"
#include "../device/tensor_cores.hpp"
#include "staged_input.hpp"
#include "weight_packets.hpp"

// Linear layers on a few rows, which only stream their weights. Unlike cuBLASLt's kernels, this one fetches them while
// the step before it still runs.
//
// A block takes a tile of 16 outputs at a time, and its warps share the depth. As on the tensor cores, a thread has
// output lane / 4 of each half of the tile, and every fourth packet of its weights.
namespace tenon::detail::gpu {

inline constexpr int streaming_warps = 8;

template <class T>
struct streamed_job {
  using function = op::streamed_linear::function;

  struct layer {
    const std::byte* weights;
    const T* bias;
    T* y;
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
  int parts;         ///< blocks that share a tile, each with its rows
  int tiles;
  int packets;     ///< of a row's weights
  int rounds;      ///< in which a warp goes through its share of those
  int64_t row_bytes;  ///< less than their pitch, if they are part of a wider matrix
  int lead_bytes;  ///< of each of a thread's rows in turn, that are asked for ahead
};

/// The thread that finishes one output of a tile, for one row. It loads what it needs before the sums are there.
template <class T>
struct tile_end {
  __device__ void aim(const streamed_job<T>& job, int tile, int first_row, int count) {
    const int row = static_cast<int>(threadIdx.x / 16);
    int output = static_cast<int>(threadIdx.x % 8);
    const auto& own = job.find(tile, static_cast<int>(threadIdx.x / 8 % 2), output);
    to = nullptr;
    if (row >= count || output >= own.outputs || own.y == nullptr) return;
    const int64_t place = int64_t{first_row + row} * own.outputs + output;
    to = own.y + place;
    bias = own.bias != nullptr ? own.bias[output] : T{};
    if (job.is_gated) other_bias = job.layers[1].bias != nullptr ? job.layers[1].bias[output] : T{};
    if (job.term != nullptr) term = job.term[place];
  }

  /// `partial` is [warps, rows, 8] sums of both halves.
  __device__ void write(const streamed_job<T>& job, const float2* partial) const {
    if (to == nullptr) return;
    float2 sums{};
    for_lanes<streaming_warps>([&](int warp) {
      if (warp * warp_threads >= static_cast<int>(blockDim.x)) return;
      const float2 part = partial[(warp * job.each + threadIdx.x / 16) * 8 + threadIdx.x % 8];
      sums.x += part.x, sums.y += part.y;
    });
    float y = job.activated((threadIdx.x / 8 % 2 == 0 ? sums.x : sums.y) + float(bias));
    if (job.is_gated) y *= sums.y + float(other_bias);
    *to = T(job.term != nullptr ? y + float(term) : y);
  }

  T* to = nullptr;
  T bias{};
  T other_bias{};
  T term{};
};

#if __CUDA_ARCH__ >= 800
template <class T>
inline constexpr bool streams_on_tensor_cores = ShortFloat<T>;
#else
template <class T>
inline constexpr bool streams_on_tensor_cores = false;
#endif

/// Adds the products of packet number `place` of both halves, to sums as `multiply_add` has them.
template <class T, class W>
__device__ void multiply_packets(const weight_packet<W> (&own)[2], const uint4* x, int place, int x_packets,
                                 float (&sums)[4]) {
  constexpr int lanes = widest_packet<T>;
  constexpr int pieces = weight_packet<W>::size / lanes;
  for_lanes<pieces>([&](int piece) {
    const uint4 other = place * pieces + piece < x_packets ? x[place * pieces + piece] : uint4{};
    if constexpr (streams_on_tensor_cores<T>) {
      const auto pairs = [&](int first) {
        return uint4{own[0].template pair<T>(first), own[1].template pair<T>(first),
                     own[0].template pair<T>(first + 1), own[1].template pair<T>(first + 1)};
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

/// How many packets of each half a thread has under way.
template <class W>
inline constexpr int packets_ahead = Floating<W> ? 4 : 2;

/// Three blocks fit a multiprocessor, so that the next kernel's can wait there.
template <class T, class W>
__global__ void __launch_bounds__(streaming_warps* warp_threads, 3)
    stream_weights(const __grid_constant__ streamed_job<T> job) {
  extern __shared__ uint4 streaming_memory[];
  constexpr int ahead = packets_ahead<W>;
  const int warps = static_cast<int>(blockDim.x) / warp_threads;
  const int first_tile = static_cast<int>(blockIdx.x) / job.parts;
  const int tile_step = static_cast<int>(gridDim.x) / job.parts;
  const int first_row = static_cast<int>(blockIdx.x) % job.parts * job.each;
  const int count = ::min(job.each, job.count - first_row);
  const int partial_count = warps * job.each * 8;
  uint4* const staged = streaming_memory + partial_count;

  weight_packet<W> held[ahead][2];
  const std::byte* weights[2];
  const auto aim = [&](int tile) {
    for_lanes<2>([&](int half) { weights[half] = job.weights_of(tile, half, own_lane() / 4); });
  };
  const auto start_of = [&](int round) { return (round * warps + own_warp()) * ahead * 4 + own_lane() % 4; };
  const auto fetch = [&](int slot, int start) {
    for_lanes<2>([&](int half) {
      held[slot][half] = {};
      if (start + 4 * slot < job.packets) held[slot][half].fetch(weights[half], start + 4 * slot, job.rows);
    });
  };

  if (!job.is_constant) await_inputs();
  aim(first_tile);
  for_lanes<ahead>([&](int slot) { fetch(slot, start_of(0)); });
  const int lead_tile = first_tile + static_cast<int>(threadIdx.x) / 16 * tile_step;
  const int64_t lead = lesser(job.lead_bytes - threadIdx.x / 16 * job.row_bytes, job.row_bytes);
  if (lead > 0 && lead_tile < job.tiles && first_row == 0)
    prefetch(job.weights_of(lead_tile, threadIdx.x / 8 % 2, threadIdx.x % 8), static_cast<unsigned>(lead));
  job.input.fetch_factors(staged);
  if (job.is_constant) await_inputs();

  tile_end<T> end;
  end.aim(job, first_tile, first_row, count);
  const uint4* const x = job.input.stage(staged, first_row, count) + ::min(own_lane() / 4, count - 1) * job.input.pitch;
  for (int tile = first_tile, turn = 0;; turn ^= 1) {
    float sums[4]{};
    tile += tile_step;
    for (int round = 0; round < job.rounds; ++round) {
      const bool is_last = round + 1 == job.rounds;
      if (is_last && tile < job.tiles) aim(tile);
      const int next = !is_last ? start_of(round + 1) : tile < job.tiles ? start_of(0) : job.packets;
      for_lanes<ahead>([&](int slot) {
        multiply_packets<T>(held[slot], x, start_of(round) + 4 * slot, job.input.packets, sums);
        fetch(slot, next);
      });
    }
    if constexpr (!streams_on_tensor_cores<T>) sums[0] = lane_sum(sums[0], 4), sums[2] = lane_sum(sums[2], 4);
    float2* const partial = reinterpret_cast<float2*>(streaming_memory) + turn * partial_count;
    for_lanes<2>([&](int column) {
      const int row = own_lane() % 4 * 2 + column;
      if (row < count) partial[(own_warp() * job.each + row) * 8 + own_lane() / 4] = {sums[column], sums[2 + column]};
    });
    __syncthreads();
    end.write(job, partial);
    if (tile >= job.tiles) return;
    end.aim(job, tile, first_row, count);
  }
}

inline int knob(const char* name, int usual) { return getenv(name) != nullptr ? atoi(getenv(name)) : usual; }

/// Its buffers are those of `op::streamed_linear`.
template <class T, class W>
class streamed_product : public launcher {
  using op = op::streamed_linear;

 public:
  /// `outputs` has a number for each layer.
  [[TENON_COLD]] streamed_product(const op& how, int64_t count, span<const int64_t> outputs, bool is_constant,
                                  device_context& device)
      : device_(device), layer_count_(outputs.size()) {
    const int64_t depth = how.rows.depth;
    const bool has_columns = ShortFloat<T> && architecture_of(stream_weights<T, W>) >= first_with_tensor_cores;
    const int64_t each = has_columns ? lesser(count, 8) : 1;
    const int64_t staged_bytes = how.staged_bytes(each, sizeof(T));
    const int64_t packets = divide_up(depth, weight_packet<W>::size);
    const int64_t rounds = divide_up(packets, 4 * packets_ahead<W> * knob("WARPS", streaming_warps));
    const int64_t warps = greater(divide_up(packets, 4 * packets_ahead<W> * rounds), 4);
    const int64_t partial_bytes = 2 * warps * each * 8 * sizeof(float2);
    const bool stages = partial_bytes + staged_bytes <= op::most_staged_bytes + (8 << 10);
    int64_t tiles = 0;
    for (size_t layer = 0; layer < op::most_layers; ++layer) {
      const int64_t own = layer < outputs.size() ? outputs[layer] : 0;
      tiles = how.is_gated ? divide_up(outputs[0], 8) : tiles + divide_up(own, 16);
      job_.layers[layer] = {nullptr, nullptr, nullptr, static_cast<int>(own), static_cast<int>(tiles)};
    }
    const int64_t parts = divide_up(count, each);
    const int64_t room = device.multiprocessors() * greater((parts > 1 ? 24 : knob("ROOM", 16)) / warps, 1);
    const int64_t turns = divide_up(tiles, greater(room / parts, 1));
    const int64_t blocks = divide_up(tiles, turns);

    job_.input = {static_cast<int>(depth / widest_packet<T>), static_cast<int>(stages ? each : 0),
                  static_cast<int>(stages ? how.staged_pitch(sizeof(T)) / 16 : depth / widest_packet<T>), how.norm,
                  static_cast<float>(how.eps)};
    job_.rows = how.rows;
    job_.activation = how.activation;
    job_.is_gated = how.is_gated;
    job_.is_constant = is_constant;
    job_.count = static_cast<int>(count);
    job_.each = static_cast<int>(each);
    job_.parts = static_cast<int>(parts);
    job_.tiles = static_cast<int>(tiles);
    job_.packets = static_cast<int>(packets);
    job_.row_bytes = Floating<W> ? 16 * packets : how.rows.pitch;
    job_.rounds = static_cast<int>(rounds);
    job_.lead_bytes = turns * rounds > 1 ? static_cast<int>((int64_t{knob("LEAD", 16)} << 20) / (16 * blocks) / 16 * 16) : 0;
    shape_ = {blocks * parts, static_cast<int>(warps * warp_threads),
              static_cast<size_t>(partial_bytes + (stages ? staged_bytes : 0))};
    if (knob("CARVE", -1) >= 0 || true)
      cudaFuncSetAttribute(stream_weights<T, W>, cudaFuncAttributePreferredSharedMemoryCarveout, knob("CARVE", -1));
    if constexpr (!std::is_same_v<T, W>) note = text({"weights in ", bits_of(format_of<W>), " bits"});
  }

  void run(const buffers& data) override {
    job_.input.x = data.input<T>(op::x);
    job_.input.weight = data.input<float>(op::norm_weight);
    job_.input.bias = data.input<float>(op::norm_bias);
    job_.term = data.input<T>(op::term);
    for (size_t layer = 0; layer < layer_count_; ++layer) {
      job_.layers[layer].weights = data.input<std::byte>(op::weights + 2 * layer);
      job_.layers[layer].bias = data.input<T>(op::bias + 2 * layer);
      job_.layers[layer].y = job_.is_gated && layer > 0 ? nullptr : data.output<T>(layer);
    }
    launch(stream_weights<T, W>, shape_, device_.stream(), job_);
  }

 private:
  device_context& device_;
  size_t layer_count_;
  streamed_job<T> job_{};
  launch_shape shape_{};
};

template <class T, class W>
[[TENON_COLD]] launcher_ptr plan_streamed(const op::streamed_linear& how, const problem& task) {
  vector<int64_t> outputs;
  bool is_constant = true;
  for (size_t input = how.weights; input < task.in.size(); input += 2) {
    outputs.push_back(task.in[input].extents[0]);
    is_constant &= task.is_constant(input);
  }
  return new streamed_product<T, W>(how, task.in[how.x].size() / how.rows.depth, outputs, is_constant,
                                    device_context::of(task));
}

}  // namespace tenon::detail::gpu
