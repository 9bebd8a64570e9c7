#pragma once

#include <bit>

#include "launch.hpp"

// What a kernel's threads do besides its own work: wait, find their places, and add up together.
namespace tenon::detail::gpu {

/// Waits until the kernels before this one are done, and lets the next one get ready.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Lets the next kernel get ready already before `await_inputs`, so that several can fetch their weights meanwhile.
__device__ inline void admit_next() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Hints that bring memory to the L2 cache. They read nothing, so they may come before `await_inputs`.

__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// A stretch that is a multiple of 16 bytes.
__device__ inline void prefetch([[maybe_unused]] const void* start, [[maybe_unused]] unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

/// The whole grid shares one.
__device__ inline void prefetch_together(const void* start, unsigned bytes) {
  constexpr unsigned piece = 4096;
  for (unsigned done = (threadIdx.x * gridDim.x + blockIdx.x) * piece; done < bytes;
       done += blockDim.x * gridDim.x * piece) {
    prefetch(static_cast<const char*>(start) + done, bytes - done < piece ? bytes - done : piece);
  }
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

/// Divides numbers below 2^31 with a multiplication.
struct divisor {
  divisor() = default;
  explicit divisor(int64_t number)
      : value(static_cast<int>(number)),
        shift(static_cast<int>(std::bit_width(static_cast<unsigned>(number - 1)))),
        multiplier(static_cast<unsigned>((((int64_t{1} << shift) - number) << 32) / number + 1)) {}

  /// As the function of this name.
  __device__ int peel(int& position) const {
    const int whole = position;
    position = static_cast<int>((__umulhi(whole, multiplier) + whole) >> shift);
    return whole - position * value;
  }

  int value;
  int shift;
  unsigned multiplier;
};

inline constexpr int warp_threads = 32;

__device__ inline int own_lane() { return static_cast<int>(threadIdx.x % warp_threads); }
__device__ inline int own_warp() { return static_cast<int>(threadIdx.x / warp_threads); }

/// As `__syncthreads`, for so many threads, whose warps may come to it at different places in the code.
template <int Barrier>
__device__ void meet_with(int threads) {
  __syncwarp();
  asm volatile("bar.sync %0, %1;" ::"n"(Barrier), "r"(threads) : "memory");
}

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

/// The sum of this lane's number and those of the lanes before it.
template <class T>
__device__ T lanes_up_to(T own) {
#pragma unroll
  for (int distance = 1; distance < warp_threads; distance *= 2) {
    const T earlier = __shfl_up_sync(~0U, own, distance);
    if (own_lane() >= distance) own += earlier;
  }
  return own;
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
