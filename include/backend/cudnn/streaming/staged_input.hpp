#pragma once

#include "../../../dsl/ops/quantized/streamed.hpp"
#include "../device/packets.hpp"

namespace tenon::detail::gpu {

inline constexpr int streaming_warps = 16;

/// The few rows that a block multiplies, in shared memory and padded with zeros. Each block normalises them for itself,
/// which takes less time than starting a kernel.
///
/// Its few warps run one instruction after another, so as few as possible follow `await_inputs`.
template <class T>
struct staged_input {
  using norm_kind = op::streamed_linear::norm_kind;
  static constexpr int lanes = widest_packet<T>;

  /// For each row and pass, each warp's sum of elements and of their squares.
  using totals = float2[op::streamed_linear::most_normalised][2][streaming_warps];

  /// Reads only the norm's weights, which are constant. A thread keeps those that it will use.
  __device__ void prepare(uint4* staged) const {
#pragma unroll 1
    for (int row = 0; row < most_rows; ++row) {
      for (int place = packets + own_lane(); own_warp() == 0 && place < pitch; place += warp_threads)
        staged[row * pitch + place] = uint4{};
    }
    if (norm == norm_kind::none) return;
    along([&](int place) {
      store(factors_in(staged), place, load<lanes>(weight, place));
      if (bias != nullptr) store(factors_in(staged), packets + place, load<lanes>(bias, place));
    });
  }

  /// All its `threads` call it.
  __device__ void stage(uint4* staged, totals& sums, const T* rows, int count) const {
#pragma unroll 1
    for (int row = 0; row < count; ++row, rows += packets * lanes) {
      T* const to = reinterpret_cast<T*>(staged + row * pitch);
      norm == norm_kind::none ? copy(rows, to) : normalise(rows, to, factors_in(staged), sums[row]);
    }
    meet_with<2>(threads);
  }

  int threads;    ///< the first of the block
  int packets;    ///< in a row
  int most_rows;  ///< that shared memory has room for
  int pitch;      ///< of the rows there
  norm_kind norm;
  float eps;
  float share;  ///< of one element in a mean
  const T* x = nullptr;
  const float* weight = nullptr;
  const float* bias = nullptr;

 private:
  __device__ float* factors_in(uint4* staged) const { return reinterpret_cast<float*>(staged + most_rows * pitch); }

  __device__ void along(auto function) const {
#pragma unroll 1
    for (auto place = static_cast<int>(threadIdx.x); place < packets; place += threads) function(place);
  }

  __device__ void copy(const T* from, T* to) const {
    constexpr int few = 4;
#pragma unroll 1
    for (unsigned first = threadIdx.x; static_cast<int>(first) < packets; first += few * threads) {
      const auto place = [&](int round) { return static_cast<int>(first + round * threads); };
      words<T, lanes> own[few];
      for_lanes<few>([&](int round) {
        if (place(round) < packets) own[round] = load_words<lanes>(from, place(round));
      });
      for_lanes<few>([&](int round) {
        if (place(round) < packets) store(to, place(round), items_of<T>(own[round]));
      });
    }
  }

  /// The means of the elements less their origin and a `shift`, and of the squares of those.
  __device__ float2 moments(const T* from, float shift, float2* all) const {
    float2 own{};
    along([&](int place) {
      const packet<T, lanes> items = load<lanes>(from, place);
      const float origin = origin_of(from);
      for_lanes<lanes>([&](int lane) {
        const float item = float(items.items[lane]) - origin - (ShortFloat<T> ? 0 : shift);
        own.x += item, own.y += item * item;
      });
    });
    own = {lane_sum(own.x, warp_threads), lane_sum(own.y, warp_threads)};
    if (own_lane() == 0) all[own_warp()] = own;
    meet_with<2>(threads);
    own = own_lane() * warp_threads < threads ? all[own_lane()] : float2{};
    return {lane_sum(own.x, warp_threads) * share, lane_sum(own.y, warp_threads) * share};
  }

  /// Taking it off keeps the digits of a mean that dwarfs the spread.
  __device__ float origin_of(const T* from) const {
    const float first = *from;
    return norm == norm_kind::layer ? first : 0;
  }

  /// If the origin is an outlier, one pass loses a few digits of the variance, which only `float` would miss.
  __device__ void normalise(const T* from, T* to, const float* factors, float2 (&sums)[2][streaming_warps]) const {
    const bool centres = norm == norm_kind::layer;
    float2 means = moments(from, 0, sums[0]);
    const float mean = centres ? means.x : 0;
    if (!ShortFloat<T> && centres) means = moments(from, mean, sums[1]);
    const float variance = centres ? means.y - means.x * means.x : means.y;
    const float inverse = rsqrtf((variance < 0 ? 0 : variance) + eps);
    along([&](int place) {
      packet<T, lanes> own = load<lanes>(from, place);
      const float origin = origin_of(from);
      const auto gains = load<lanes>(factors, place);
      const auto shifts = bias != nullptr ? load<lanes>(factors, packets + place) : repeated<lanes>(0.F);
      for_lanes<lanes>([&](int lane) {
        own.items[lane] =
            T((float(own.items[lane]) - origin - mean) * inverse * gains.items[lane] + shifts.items[lane]);
      });
      store(to, place, own);
    });
  }
};

}  // namespace tenon::detail::gpu
