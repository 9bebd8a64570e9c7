#pragma once

#include "../device/packets.hpp"
#include "../device/tensor_cores.hpp"
#include "route.hpp"

// How the threads of recurrence.hpp divide a step, and pass its result to each other.
namespace tenon::detail::gpu::on_chip {

inline constexpr int samples = 8;
inline constexpr int threads = 128;
inline constexpr int steps_ahead = 6;

template <class T>
using pair = packet<T, 2>;

/// The addresses of an op's inputs and outputs, in its order.
struct arguments {
  void* in[7];
  void* out[6];
  int64_t batch;
  int64_t steps;
  bool reverse;
};

/// A thread's two numbers of each line of an array. Absent ones are zero. A step takes as long as its instructions do,
/// so the address only moves on.
template <class T, int Hidden>
struct own_pairs {
  __device__ pair<T> load(int line = 0, bool wanted = true) const {
    return items_of<T>(present && wanted ? load_words<2>(now + line * Hidden, 0) : words<T, 2>{});
  }

  __device__ void store(int line, pair<T> items) const {
    if (present) gpu::store(now + line * Hidden, 0, items);
  }

  /// Asks for a later step's, as a read of memory takes longer than a step.
  __device__ void hint(int line, bool wanted) const {
    if (present && wanted) prefetch(now + steps_ahead * pitch + line * Hidden);
  }

  __device__ void advance() { now += pitch; }

  T* now;
  int pitch;
  bool present;
};

/// A thread's place in the work.
template <class T, int Hidden>
struct worker {
  __device__ worker(const arguments& given, const void* lengths)
      : sample(blockIdx.x / (Hidden / block_units) * int64_t{samples} + row()),
        present(sample < given.batch),
        length(!present             ? 0
               : lengths != nullptr ? static_cast<const int64_t*>(lengths)[sample]
                                    : given.steps) {}

  /// The sample among the cluster's eight; and of the weights, the unit among the warp's eight.
  __device__ static int row() { return threadIdx.x % warp_threads / 4; }
  __device__ static int quarter() { return threadIdx.x % 4; }
  __device__ static int first_of_warp() {
    return blockIdx.x % (Hidden / block_units) * block_units + threadIdx.x / warp_threads * 8;
  }
  __device__ static int unit() { return first_of_warp() + 2 * quarter(); }

  /// In an array of [batch, Hidden], which may be null.
  __device__ own_pairs<T, Hidden> in_state(void* array) const { return at(array, sample, 0); }

  /// In one of [batch, steps, lines, Hidden], at the step that this pass starts with.
  __device__ own_pairs<T, Hidden> in_sequence(void* array, int lines, int64_t steps, bool descends) const {
    return at(array, (sample * steps + (descends ? steps - 1 : 0)) * lines, descends ? -lines : lines);
  }

  __device__ own_pairs<T, Hidden> at(void* array, int64_t line, int lines_a_step) const {
    return {static_cast<T*>(array) + (array != nullptr ? line * Hidden + unit() : 0), lines_a_step * Hidden,
            present && array != nullptr};
  }

  const int64_t sample;
  const bool present;
  const int64_t length;
};

/// Eight rows of `Depth` numbers, of which every block of the cluster has a copy, times `Columns` tiles of eight
/// columns. Steps take turns in two sets of rows. No warp can get further ahead, since it needs the others' results.
template <class T, int Hidden, int Depth, int Columns>
class cluster_product {
  using place = worker<T, Hidden>;
  /// Neighbouring rows start 64 bytes apart, modulo the 128 of the banks.
  static constexpr int pitch = Depth % 64 == 0 ? Depth + 32 : Depth;
  /// A tile is summed in several chains, which the tensor core overlaps.
  static constexpr int chains = Columns == 1 ? 8 : 2;
  static constexpr unsigned blocks = Hidden / block_units;

 public:
  struct rows {
    alignas(16) T items[2][samples][pitch];
    std::uint64_t filled[2];  ///< barriers that count the bytes of a set
  };

  /// `weight(column tile, k)` gives this thread's column. In each 32 of k a thread takes eight neighbours, of the
  /// weights and of the rows alike; the order of a sum is free.
  template <class Weight>
  __device__ cluster_product(rows& shared, Weight weight) : shared_(shared) {
#pragma unroll
    for (int column = 0; column < Columns; ++column) {
#pragma unroll
      for (int word = 0; word < Depth / 8; ++word) {
        const int k = word / 4 * 32 + place::quarter() * 8 + word % 4 * 2;
        weights_[column][word] = weight(column, k).bits | static_cast<unsigned>(weight(column, k + 1).bits) << 16;
      }
    }
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x < 2) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(
                       address_of(&shared_.filled[threadIdx.x]))
                   : "memory");
    }
#endif
    meet();  // no block may be written to before it has started
  }

  /// Four threads join their pairs, and divide the blocks between them. Unlike a barrier of the cluster, such a store
  /// doesn't wait for the thread's earlier writes to global memory.
  __device__ void publish([[maybe_unused]] int64_t step, [[maybe_unused]] int line,
                          [[maybe_unused]] pair<T> items) const {
#if __CUDA_ARCH__ >= 900
    unsigned words[4];
    for_lanes<4>([&](int lane) { words[lane] = __shfl_sync(~0U, same_bits<unsigned>(items), lane, 4); });
    const unsigned to = address_of(&shared_.items[step & 1][place::row()][line * Hidden + place::first_of_warp()]);
#pragma unroll
    for (unsigned first = 0; first < blocks; first += 4) {
      if (first + place::quarter() >= blocks) break;
      asm volatile(
          "{ .reg .u32 to, barrier; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 barrier, %1, %2;"
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [barrier]; }" ::
              "r"(to),
          "r"(address_of(&shared_.filled[step & 1])), "r"(first + place::quarter()), "r"(words[0]), "r"(words[1]),
          "r"(words[2]), "r"(words[3])
          : "memory");
    }
#endif
  }

  /// Waits for all that the cluster publishes in this step.
  __device__ void wait([[maybe_unused]] int64_t step) const {
#if __CUDA_ARCH__ >= 900
    const unsigned barrier = address_of(&shared_.filled[step & 1]);
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier),
                   "n"(samples * Depth * static_cast<int>(sizeof(T)))
                   : "memory");
    }
    for (unsigned is_done = 0; is_done == 0;) {
      asm volatile("{ .reg .pred done; mbarrier.try_wait.parity.shared.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }"
                   : "=r"(is_done)
                   : "r"(barrier), "r"(static_cast<unsigned>(step >> 1 & 1))
                   : "memory");
    }
    __syncwarp();
#endif
  }

  __device__ static void meet() {
#if __CUDA_ARCH__ >= 900
    __syncwarp();
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
  }

  /// Adds this thread's two columns of each tile to `totals`.
  __device__ void add_product(int64_t step, float (&totals)[2][Columns]) const {
    float sums[Columns * chains][4]{};
#pragma unroll
    for (int part = 0; part < Depth / 32; ++part) {
      const uint4 left =
          *reinterpret_cast<const uint4*>(&shared_.items[step & 1][place::row()][part * 32 + place::quarter() * 8]);
#pragma unroll
      for (int column = 0; column < Columns; ++column) {
        // The instruction takes the odd words for eight more rows. So of each result, only one half counts.
        for_lanes<2>([&](int odd) {
          multiply_add<T>(sums[column * chains + (2 * part + odd) % chains], left, weights_[column][4 * part + odd],
                          weights_[column][4 * part + 2 + odd]);
        });
      }
    }
#pragma unroll
    for (int sum = 0; sum < Columns * chains; ++sum) {
      totals[0][sum / chains] += sums[sum][sum % 2 * 2];
      totals[1][sum / chains] += sums[sum][sum % 2 * 2 + 1];
    }
  }

 private:
  __device__ static unsigned address_of(const void* item) {
    return static_cast<unsigned>(__cvta_generic_to_shared(item));
  }

  rows& shared_;
  unsigned weights_[Columns][Depth / 8];
};

}  // namespace tenon::detail::gpu::on_chip
