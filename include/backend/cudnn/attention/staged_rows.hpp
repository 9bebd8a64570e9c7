#pragma once

#include "../device/short_pairs.hpp"
#include "../device/tensor_cores.hpp"
#include "attention_tiles.hpp"

// Attention's two kinds of product on the tensor cores, over rows of 16-bit or TF32 numbers that are whole packets and
// are padded with zeros to `Features`. A warp holds 16 rows of one side, and its block stages `Count` of the other.
namespace tenon::detail::gpu {

inline constexpr int staging_threads = 128;
inline constexpr int held_count = 16;

/// Of the held rows, a thread has one in each half.
__device__ inline int held_row(int half) { return own_lane() / 4 + 8 * half; }

/// A thread's share of [16, Columns] sums, as `multiply_add` has them: in each half, two neighbours of every eight.
template <int Columns>
struct warp_sums {
  static constexpr int run = Columns / 4;

  /// Calls `function(half, place in the thread's run, sum)` for each.
  __device__ void for_each(auto function) {
    for_lanes<2>([&](int half) { for_lanes<run>([&](int place) { function(half, place, at(half, place)); }); });
  }

  __device__ float& at(int half, int place) { return items[place / 2][2 * half + place % 2]; }

  template <class T>
  __device__ void write(int half, T* row, int64_t features, float factor) const {
    for_lanes<Columns / 8>([&](int tile) {
      T* const to = row + 8 * tile + own_lane() % 4 * 2;
      const float2 both{items[tile][2 * half] * factor, items[tile][2 * half + 1] * factor};
      if (8 * tile >= features) return;
      if constexpr (ShortFloat<T>) {
        *reinterpret_cast<unsigned*>(to) = packed_pair<T>(both.x, both.y);
      } else {
        *reinterpret_cast<float2*>(to) = both;
      }
    });
  }

  float items[Columns / 8][4]{};
};

/// The first 16 rows of a side, as left operands.
template <class T, int Features>
struct held_rows {
  static constexpr int lanes = widest_packet<T>;
  static constexpr int step_count = Features / lanes / 2;

  __device__ explicit held_rows(const tile_side<T>& side) {
    const auto word = [&](int half, int packet) {
      const auto* const row = reinterpret_cast<const unsigned*>(side.first + held_row(half) * side.pitch);
      const bool present = held_row(half) < side.count && packet * lanes < side.features;
      return as_operand<T>(present ? row[4 * packet + own_lane() % 4] : 0U);
    };
    for_lanes<step_count>([&](int step) {
      steps[step] = {word(0, 2 * step), word(1, 2 * step), word(0, 2 * step + 1), word(1, 2 * step + 1)};
    });
  }

  /// Of the row in that half with the same row of `other`. The whole warp calls it.
  [[nodiscard]] __device__ float dot(const held_rows& other, int half) const {
    float sum = 0;
    const auto add = [&](unsigned a, unsigned b) {
      for_lanes<lanes / 4>(
          [&](int item) { sum += float(items_of<T>(a).items[item]) * float(items_of<T>(b).items[item]); });
    };
    for_lanes<step_count>([&](int step) {
      const uint4 a = steps[step];
      const uint4 b = other.steps[step];
      half == 0 ? (add(a.x, b.x), add(a.z, b.z)) : (add(a.y, b.y), add(a.w, b.w));
    });
    return lane_sum(sum, 4);
  }

  uint4 steps[step_count];
};

/// It lives in shared memory. Its rows lie in such an order that a thread's run of products is with neighbouring ones,
/// from `first_of_run` on, and so its part of a mask is one piece.
template <class T, int Features, int Count>
class staged_rows {
  static constexpr int lanes = widest_packet<T>;

 public:
  using scores = warp_sums<Count>;

  [[nodiscard]] __device__ static int first_of_run() { return own_lane() % 4 * scores::run; }

  /// Starts the copy. The whole block calls it.
  __device__ void fetch([[maybe_unused]] const tile_side<T>& side) {
#if __CUDA_ARCH__ >= 800
    constexpr int across = Features / lanes;
    const int feature = static_cast<int>(threadIdx.x % across) * lanes;
    for_lanes<Count * across / staging_threads>([&](int round) {
      const int place = round * (staging_threads / across) + static_cast<int>(threadIdx.x / across);
      const int row = place % 8 / 2 * scores::run + place / 8 * 2 + place % 2;
      const bool present = row < side.count && feature < side.features;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(place, feature)),
                   "l"(present ? side.first + row * side.pitch + feature : side.first), "r"(present ? 16 : 0)
                   : "memory");
    });
#endif
  }

  /// The products of the held rows with these.
  [[nodiscard]] __device__ scores times(const held_rows<T, Features>& held) const {
    scores sums;
    for_lanes<held_rows<T, Features>::step_count>([&](int step) {
      for_lanes<Count / 16>([&](int part) {
        const uint4 b =
            matrices<false>(16 * part + own_lane() % 8 + own_lane() / 16 * 8, (2 * step + own_lane() / 8 % 2) * lanes);
        multiply_add<T>(sums.items[2 * part], held.steps[step], b.x, b.y);
        multiply_add<T>(sums.items[2 * part + 1], held.steps[step], b.z, b.w);
      });
    });
    return sums;
  }

  /// Adds these rows, each times its weight, which is rounded as they are.
  __device__ void add_to(warp_sums<Features>& sums, const scores& weights) const {
    if constexpr (ShortFloat<T>) {
      const auto pair = [&](int tile, int half) {
        return packed_pair<T>(weights.items[tile][2 * half], weights.items[tile][2 * half + 1]);
      };
      for_lanes<Count / 16>([&](int step) {
        const uint4 a{pair(2 * step, 0), pair(2 * step, 1), pair(2 * step + 1, 0), pair(2 * step + 1, 1)};
        for_lanes<Features / 16>([&](int part) {
          const uint4 b = matrices<true>(16 * step + own_lane() % 16, 16 * part + own_lane() / 16 * 8);
          multiply_add<T>(sums.items[2 * part], a, b.x, b.y);
          multiply_add<T>(sums.items[2 * part + 1], a, b.z, b.w);
        });
      });
    } else {
      for_lanes<Count / 8>([&](int step) {
        const auto word = [&](int item) { return as_operand<T>(same_bits<unsigned>(weights.items[step][item])); };
        const uint4 a{word(0), word(2), word(1), word(3)};
        const T* const upper = &items_[8 * step + own_lane() % 4 * 2][own_lane() / 4];
        for_lanes<Features / 8>([&](int part) {
          multiply_add<T>(sums.items[part], a, same_bits<unsigned>(upper[8 * part]),
                          same_bits<unsigned>(upper[8 * part + Features + lanes]));
        });
      });
    }
  }

 private:
  [[nodiscard]] __device__ unsigned address(int row, int feature) const {
    return static_cast<unsigned>(__cvta_generic_to_shared(&items_[row][feature]));
  }

  /// Four of 8 rows of a packet, for each of whose rows one lane names the start.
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
  alignas(16) T items_[Count][Features + lanes];
};

/// Calls `fetch(step, buffer)` and then `use(step, buffer)` for each step, so that one's copies into its buffer, 0 or
/// 1, overlap the use of the one before. The whole block calls it.
__device__ void in_stages(int64_t steps, auto fetch, auto use) {
  __syncthreads();
  if (steps > 0) fetch(0, 0);
  for (int64_t step = 0; step < steps; ++step) {
    const int buffer = static_cast<int>(step & 1);
    end_copies();
    await_copies<0>();
    __syncthreads();
    if (step + 1 < steps) fetch(step + 1, 1 - buffer);
    use(step, buffer);
  }
}

}  // namespace tenon::detail::gpu
