#pragma once

#include "../../../dsl/ops/streamed.hpp"
#include "../device/packets.hpp"

namespace tenon::detail::gpu {

/// The few rows that a block multiplies, in shared memory if they fit. Each block normalises them for itself, which
/// takes less time than starting a kernel.
template <class T>
struct staged_input {
  using norm_kind = op::streamed_linear::norm_kind;
  static constexpr int lanes = widest_packet<T>;

  /// Reads only the norm's weights, which are constant. A thread keeps those that it will use.
  __device__ void fetch_factors(uint4* staged) const {
#pragma unroll 1
    for (int place = static_cast<int>(threadIdx.x); weight != nullptr && place < packets; place += blockDim.x) {
      store(factors_in(staged), place, load<lanes>(weight, place));
      if (bias != nullptr) store(factors_in(staged), packets + place, load<lanes>(bias, place));
    }
  }

  /// Gives the first row. The whole block calls it.
  __device__ const uint4* stage(uint4* staged, int first_row, int count) const {
    const uint4* const rows = reinterpret_cast<const uint4*>(x) + int64_t{first_row} * packets;
    if (most_rows == 0) return rows;
#pragma unroll 1
    for (int row = 0; row < count; ++row) {
#pragma unroll 1
      for (int place = static_cast<int>(threadIdx.x); place < packets; place += blockDim.x)
        staged[row * pitch + place] = rows[row * packets + place];
    }
#pragma unroll 1
    for (int row = 0; norm != norm_kind::none && row < count; ++row) {
      const float origin = norm == norm_kind::layer ? float(*reinterpret_cast<const T*>(rows + row * packets)) : 0;
      normalise(reinterpret_cast<T*>(staged + row * pitch), origin, factors_in(staged));
    }
    __syncthreads();
    return staged;
  }

  int packets;    ///< in a row
  int most_rows;  ///< that shared memory has room for
  int pitch;      ///< of the rows that `stage` gives
  norm_kind norm;
  float eps;
  const T* x = nullptr;
  const float* weight = nullptr;
  const float* bias = nullptr;

 private:
  __device__ float* factors_in(uint4* staged) const { return reinterpret_cast<float*>(staged + most_rows * pitch); }

  /// The mean is taken from an `origin`, which keeps its digits where it dwarfs the spread.
  __device__ void normalise(T* row, float origin, const float* factors) const {
    const auto mean_of = [&](auto term) {
      float sum = 0;
#pragma unroll 1
      for (int place = static_cast<int>(threadIdx.x); place < packets; place += blockDim.x) {
        for (const float item : load<lanes>(row, place).items) sum += term(item - origin);
      }
      return block_sum<float>(sum) / static_cast<float>(packets * lanes);
    };
    const float mean = norm == norm_kind::layer ? mean_of([](float item) { return item; }) : 0;
    const float inverse = 1 / sqrtf(mean_of([=](float item) { return (item - mean) * (item - mean); }) + eps);
#pragma unroll 1
    for (int place = static_cast<int>(threadIdx.x); place < packets; place += blockDim.x) {
      packet<T, lanes> own = load<lanes>(row, place);
      const auto gains = load<lanes>(factors, place);
      const auto shifts = bias != nullptr ? load<lanes>(factors, packets + place) : repeated<lanes>(0.F);
      for_lanes<lanes>([&](int lane) {
        own.items[lane] = T((float(own.items[lane]) - origin - mean) * inverse * gains.items[lane] + shifts.items[lane]);
      });
      store(row, place, own);
    }
  }
};

}  // namespace tenon::detail::gpu
