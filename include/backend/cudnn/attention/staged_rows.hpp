#pragma once

#include "../device/tensor_cores.hpp"
#include "attention_tiles.hpp"

// Attention's two kinds of product on the tensor cores, over rows of 16-bit numbers that are whole packets and are
// padded with zeros to `Features`. A warp holds 16 rows of one side, and its block stages 32 of the other.
namespace tenon::detail::gpu {

inline constexpr int staging_threads = 128;
inline constexpr int held_count = 16;
inline constexpr int staged_count = 32;

/// A thread's share of [16, Columns] sums, as `multiply_add` has them.
template <int Columns>
struct warp_sums {
  [[nodiscard]] __device__ static int row_of(int half) { return own_lane() / 4 + 8 * half; }
  [[nodiscard]] __device__ static int column_of(int tile, int item) { return 8 * tile + own_lane() % 4 * 2 + item % 2; }

  /// Calls `function(tile, item)` for each. `item / 2` is the half of the rows that it is in.
  __device__ static void for_each(auto function) {
    for_lanes<Columns / 8>([&](int tile) { for_lanes<4>([&](int item) { function(tile, item); }); });
  }

  template <class T>
  [[nodiscard]] __device__ unsigned pair(int tile, int half, float factor = 1) const {
    return T(items[tile][2 * half] * factor).bits | unsigned{T(items[tile][2 * half + 1] * factor).bits} << 16;
  }

  template <class T>
  __device__ void write(int half, T* row, int64_t features, float factor) const {
    for_lanes<Columns / 8>([&](int tile) {
      if (8 * tile < features) *reinterpret_cast<unsigned*>(row + column_of(tile, 0)) = pair<T>(tile, half, factor);
    });
  }

  float items[Columns / 8][4]{};
};

using warp_scores = warp_sums<staged_count>;

/// The first 16 rows of a side, as left operands.
template <class T, int Features>
struct held_rows {
  __device__ explicit held_rows(const tile_side<T>& side) {
    const auto word = [&](int half, int tile) {
      const int row = warp_scores::row_of(half);
      const T* const place = side.first + row * side.pitch + warp_scores::column_of(tile, 0);
      return row < side.count && 8 * tile < side.features ? *reinterpret_cast<const unsigned*>(place) : 0;
    };
    for_lanes<Features / 16>([&](int step) {
      steps[step] = {word(0, 2 * step), word(1, 2 * step), word(0, 2 * step + 1), word(1, 2 * step + 1)};
    });
  }

  /// Of the row in that half with the same row of `other`. The whole warp calls it.
  [[nodiscard]] __device__ float dot(const held_rows& other, int half) const {
    float sum = 0;
    const auto add = [&](unsigned a, unsigned b) {
      for_lanes<2>([&](int item) { sum += float(items_of<T>(a).items[item]) * float(items_of<T>(b).items[item]); });
    };
    for_lanes<Features / 16>([&](int step) {
      const uint4 a = steps[step];
      const uint4 b = other.steps[step];
      half == 0 ? (add(a.x, b.x), add(a.z, b.z)) : (add(a.y, b.y), add(a.w, b.w));
    });
    return lane_sum(sum, 4);
  }

  uint4 steps[Features / 16];
};

/// It lives in shared memory.
template <class T, int Features>
class staged_rows {
 public:
  /// Starts the copy. The whole block calls it.
  __device__ void fetch([[maybe_unused]] const tile_side<T>& side) {
#if __CUDA_ARCH__ >= 800
    constexpr int across = Features / 8;
    for_lanes<staged_count * across / staging_threads>([&](int round) {
      const int place = round * staging_threads + static_cast<int>(threadIdx.x);
      const int row = place / across;
      const int feature = place % across * 8;
      const bool present = row < side.count && feature < side.features;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(row, feature)),
                   "l"(present ? side.first + row * side.pitch + feature : side.first), "r"(present ? 16 : 0)
                   : "memory");
    });
#endif
  }

  /// The products of the held rows with these.
  [[nodiscard]] __device__ warp_scores times(const held_rows<T, Features>& held) const {
    warp_scores sums;
    for_lanes<Features / 16>([&](int step) {
      for_lanes<staged_count / 16>([&](int part) {
        const uint4 b =
            matrices<false>(16 * part + own_lane() % 8 + own_lane() / 16 * 8, 16 * step + own_lane() / 8 % 2 * 8);
        multiply_add<T>(sums.items[2 * part], held.steps[step], b.x, b.y);
        multiply_add<T>(sums.items[2 * part + 1], held.steps[step], b.z, b.w);
      });
    });
    return sums;
  }

  /// Adds these rows, each times its weight, which is rounded to T.
  __device__ void add_to(warp_sums<Features>& sums, const warp_scores& weights) const {
    for_lanes<staged_count / 16>([&](int step) {
      const uint4 a{weights.pair<T>(2 * step, 0), weights.pair<T>(2 * step, 1), weights.pair<T>(2 * step + 1, 0),
                    weights.pair<T>(2 * step + 1, 1)};
      for_lanes<Features / 16>([&](int part) {
        const uint4 b = matrices<true>(16 * step + own_lane() % 16, 16 * part + own_lane() / 16 * 8);
        multiply_add<T>(sums.items[2 * part], a, b.x, b.y);
        multiply_add<T>(sums.items[2 * part + 1], a, b.z, b.w);
      });
    });
  }

 private:
  [[nodiscard]] __device__ unsigned address(int row, int feature) const {
    return static_cast<unsigned>(__cvta_generic_to_shared(&items_[row][feature]));
  }

  /// Four of 8 x 8, for each of whose rows one lane names the start.
  template <bool Turned>
  [[nodiscard]] __device__ uint4 matrices(int row, int feature) const {
    uint4 found;
    if constexpr (Turned) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(found.x), "=r"(found.y), "=r"(found.z), "=r"(found.w)
                   : "r"(address(row, feature)));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(found.x), "=r"(found.y), "=r"(found.z), "=r"(found.w)
                   : "r"(address(row, feature)));
    }
    return found;
  }

  // The padding puts eight rows in different banks.
  alignas(16) T items_[staged_count][Features + 8];
};

/// Calls `fetch(step, buffer)` and then `use(step, buffer)` for each step, so that one's copies into its buffer, 0 or
/// 1, overlap the use of the one before. The whole block calls it.
__device__ void in_stages(int64_t steps, auto fetch, auto use) {
  __syncthreads();
  if (steps > 0) fetch(0, 0);
  for (int64_t step = 0; step < steps; ++step) {
    const int buffer = static_cast<int>(step & 1);
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
    if (step + 1 < steps) fetch(step + 1, 1 - buffer);
    use(step, buffer);
  }
}

}  // namespace tenon::detail::gpu
