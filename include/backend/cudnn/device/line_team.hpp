#pragma once

#include "threads.hpp"

namespace tenon::detail::gpu {

inline constexpr int most_threads = 1024;

/// The least power of 2 that is at least `count`, unless that is past `most`, which is one too.
inline int power_covering(int64_t count, int64_t most) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(lesser(count, most))));
}

/// The threads of a block that share a line: so many, at this distance from each other. Both are powers of 2.
struct line_team {
  /// Gives each of them the combination of their numbers. The whole block calls it.
  template <class T, class Combine>
  __device__ T combined(T own, Combine combine) const {
    __shared__ T others[most_threads];
    int distance = lanes * spacing / 2;
    if (spacing == 1 && lanes > warp_threads) {
      own = across_lanes(own, warp_threads, combine);
      __syncthreads();
      if (own_lane() == 0) others[own_warp()] = own;
      __syncthreads();
      const int warps = lanes / warp_threads;
      return across_lanes(others[(own_warp() & -warps) + (own_lane() & (warps - 1))], warps, combine);
    }
    for (; distance >= spacing && distance >= warp_threads; distance /= 2) {
      others[threadIdx.x] = own;
      __syncthreads();
      own = combine(own, others[threadIdx.x ^ distance]);
      __syncthreads();
    }
    for (; distance >= spacing; distance /= 2) own = combine(own, __shfl_xor_sync(~0U, own, distance));
    return own;
  }

  template <class T>
  __device__ T sum(T own) const {
    return combined(own, [](T a, T b) { return a + b; });
  }

  int lanes;
  int spacing = 1;
};

}  // namespace tenon::detail::gpu
