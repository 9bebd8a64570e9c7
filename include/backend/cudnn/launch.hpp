#pragma once

#include "device_context.hpp"

namespace tenon::detail::gpu {

inline constexpr int block_threads = 256;

/// Kernels loop over the grid, so no extent is limited by its size.
inline int64_t blocks_for(int64_t items, int64_t each = block_threads) {
  return greater(lesser(divide_up(items, each), 1 << 20), 1);
}

struct launch_shape {
  int64_t blocks;
  int threads = block_threads;
};

template <class... Parameters>
void launch(void (*function)(Parameters...), launch_shape size, cudaStream_t stream,
            std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {&arguments...};
  check(cudaLaunchKernel(reinterpret_cast<const void*>(function), dim3(static_cast<unsigned>(size.blocks)),
                         dim3(static_cast<unsigned>(size.threads)), addresses, 0, stream),
        "cudaLaunchKernel");
}

__device__ inline int64_t grid_position() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t grid_size() { return int64_t{gridDim.x} * blockDim.x; }

/// Takes the innermost index off a position. 64-bit division is slow, so it is kept for positions that need it.
__device__ inline int64_t peel(int64_t& position, int64_t extent) {
  const int64_t whole = position;
  position = ((position | extent) >> 32) == 0 ? static_cast<unsigned>(position) / static_cast<unsigned>(extent)
                                              : position / extent;
  return whole - position * extent;
}

/// Neighbouring elements that move in one instruction.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) bundle {
  T items[Count];
};

template <class To, class From, int Count>
__device__ bundle<To, Count> converted(const bundle<From, Count> from) {
  bundle<To, Count> result;
  for (int lane = 0; lane < Count; ++lane) result.items[lane] = static_cast<To>(from.items[lane]);
  return result;
}

template <int Count, class T>
__device__ bundle<T, Count> repeated(T item) {
  bundle<T, Count> result;
  for (T& lane : result.items) lane = item;
  return result;
}

inline constexpr int warp_threads = 32;

/// Combines the numbers of `width` neighbouring lanes, and gives each of them the result.
template <class T, class Combine>
__device__ T across_lanes(T own, int width, Combine combine) {
  for (int distance = width / 2; distance > 0; distance /= 2) own = combine(own, __shfl_xor_sync(~0U, own, distance));
  return own;
}

template <class T>
__device__ T lane_sum(T own, int width) {
  return across_lanes(own, width, [](T a, T b) { return a + b; });
}

/// Gives every thread of a block the sum of their numbers.
__device__ inline double block_sum(double own) {
  __shared__ double warp_totals[warp_threads];
  own = lane_sum(own, warp_threads);
  __syncthreads();
  if (threadIdx.x % warp_threads == 0) warp_totals[threadIdx.x / warp_threads] = own;
  __syncthreads();
  const unsigned warp = threadIdx.x % warp_threads;
  return lane_sum(warp < blockDim.x / warp_threads ? warp_totals[warp] : 0, warp_threads);
}

}  // namespace tenon::detail::gpu
