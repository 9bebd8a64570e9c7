#pragma once

#include "../device/packets.hpp"

namespace tenon::detail::gpu {

/// Blocks over channels-last data, in which each thread keeps one packet of channels and goes down the pixels. So what
/// belongs to a channel stays in registers. Blocks count through the tiles of columns first, and then through `parts`.
struct column_tiles {
  column_tiles(int64_t packets, int widest)
      : columns(static_cast<int>(packets)),
        count(static_cast<int>(divide_up(packets, widest))),
        across(static_cast<int>(divide_up(packets, count))),
        along(block_threads / across) {}

  [[nodiscard]] int64_t blocks(int64_t parts) const { return parts * count; }

  __device__ int part() const { return static_cast<int>(blockIdx.x / count); }
  __device__ int parts() const { return static_cast<int>(gridDim.x / count); }
  __device__ int first_column() const { return static_cast<int>(blockIdx.x % count) * across; }
  __device__ int column() const { return first_column() + static_cast<int>(threadIdx.x % across); }
  __device__ int row() const { return static_cast<int>(threadIdx.x / across); }
  __device__ bool has_work() const { return row() < along && column() < columns; }

  /// Adds each of the threads' `Count` numbers down the block, in a fixed order, and has one thread call
  /// `take(column, which, total)` for each.
  template <class Number, int Count, class Take>
  __device__ void add_down(const Number (&own)[Count], Take take) const {
    __shared__ Number shared[Count][block_threads + 1];
#pragma unroll
    for (int which = 0; which < Count; ++which) shared[which][threadIdx.x] = own[which];
    __syncthreads();
    for (int item = static_cast<int>(threadIdx.x); item < Count * across; item += block_threads) {
      const int which = item % Count;
      const int inside = item / Count;
      Number total = 0;
#pragma unroll 8
      for (int below = 0; below < along; ++below) total += shared[which][below * across + inside];
      if (first_column() + inside < columns) take(first_column() + inside, which, total);
    }
  }

  int columns;
  int count;
  int across;
  int along;
};

}  // namespace tenon::detail::gpu
