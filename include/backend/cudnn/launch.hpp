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

}  // namespace tenon::detail::gpu
