#pragma once

#include "../../portable/sort.hpp"
#include "../../portable/top_k.hpp"
#include "../device/grid.hpp"
#include "../device/line_team.hpp"
#include "../device/packets.hpp"

namespace tenon::detail {

namespace gpu {

struct top_search {
  reduction_extents size;
  int count;
  bool largest;
  int room = count > 384 ? count : 2 * count + 64;  ///< for a line's candidates
};

/// A number that exactly `wanted` of a block's entries don't exceed. It is found a byte at a time.
template <class Entry, class Visit>
__device__ Entry bound_of_least(int wanted, const Visit& each_entry) {
  __shared__ int counts[256];
  __shared__ int chosen[3];  // a byte, how many are still wanted, and how many have that byte
  Entry prefix = 0;
  for (int shift = 8 * sizeof(Entry) - 8;; shift -= 8) {
    __syncthreads();
    for (int bin = static_cast<int>(threadIdx.x); bin < 256; bin += static_cast<int>(blockDim.x)) counts[bin] = 0;
    __syncthreads();
    each_entry([&](Entry own) {
      if (own >> shift >> 8 == prefix) atomicAdd(&counts[static_cast<int>(own >> shift & 255)], 1);
    });
    __syncthreads();
    if (threadIdx.x < warp_threads) {
      int before = 0;
      for_lanes<8>([&](int bin) { before += counts[8 * own_lane() + bin]; });
      before = lanes_up_to(before) - before;
      for (int bin = 8 * own_lane(); bin < 8 * own_lane() + 8; before += counts[bin++]) {
        if (before < wanted && wanted <= before + counts[bin])
          chosen[0] = bin, chosen[1] = wanted - before, chosen[2] = counts[bin];
      }
    }
    __syncthreads();
    prefix = prefix << 8 | static_cast<Entry>(chosen[0]);
    if ((wanted = chosen[1]) == chosen[2]) return ((prefix + 1) << shift) - 1;
  }
}

/// A block takes a line. It gathers some entries that the wanted ones are among, and has each count those before it.
/// A bound on the threads' own least entries usually leaves few. If more than `room`, it looks for the exact one.
template <class T>
__global__ void __launch_bounds__(most_threads)
    select_by_radix(top_search search, const T* x, typename sort_entry<T>::type* found, int64_t* indices) {
  using entry = typename sort_entry<T>::type;
  __shared__ int count;
  await_inputs();
  const auto [outer, length, inner] = search.size;
  entry* const kept = found + int64_t{blockIdx.x} * search.room;
  for (int64_t line = blockIdx.x; line < outer * inner; line += gridDim.x) {
    const T* const cells = x + line / inner * length * inner + line % inner;
    entry bound = ~entry{0};
    const auto each_entry = [&, end = length, pitch = inner](auto function) {
      for (int64_t first = threadIdx.x; first < end; first += 8 * blockDim.x) {
        T held[8];
        for_lanes<8>([&](int round) { held[round] = cells[lesser(first + round * blockDim.x, end - 1) * pitch]; });
        for_lanes<8>([&](int round) {
          const entry own = sort_entry<T>::of(held[round], first + round * blockDim.x, search.largest);
          if (first + round * blockDim.x < end && own <= bound) function(own);
        });
      }
    };
    const auto gather = [&] {
      if (threadIdx.x == 0) count = 0;
      __syncthreads();
      each_entry([&](entry own) {
        if (const int place = atomicAdd(&count, 1); place < search.room) kept[place] = own;
      });
      __syncthreads();
    };
    const bool guesses = search.count <= static_cast<int>(blockDim.x);
    if (guesses) {
      entry least = bound;
      each_entry([&](entry own) { least = own < least ? own : least; });
      bound = bound_of_least<entry>(search.count, [&](auto function) { function(least); });
      gather();
    }
    if (!guesses || count > search.room) {
      bound = bound_of_least<entry>(search.count, each_entry);
      gather();
    }
    const int candidates = count;
    for (int place = static_cast<int>(threadIdx.x); place < candidates; place += static_cast<int>(blockDim.x)) {
      const entry own = kept[place];
      int rank = 0;
#pragma unroll 8
      for (int other = 0; other < candidates; ++other) rank += kept[other] < own ? 1 : 0;
      if (rank < search.count)
        indices[(line / inner * search.count + rank) * inner + line % inner] = sort_entry<T>::place_of(own);
    }
  }
}

template <class T>
class radix_selection final : public launcher {
  using entry = typename sort_entry<T>::type;

 public:
  radix_selection(const top_search& search, device_context& device)
      : search_(search),
        device_(device),
        threads_(std::max(power_covering(search.size.length / 8, most_threads), warp_threads)),
        blocks_(lesser(search.size.outer * search.size.inner, 2048 / threads_ * device.multiprocessors())) {
    workspace_bytes = static_cast<size_t>(blocks_ * search.room) * sizeof(entry);
  }

  void run(const buffers& data) override {
    launch(select_by_radix<T>, {blocks_, threads_}, device_.stream(), search_, data.input<T>(0),
           static_cast<entry*>(data.workspace), data.output<int64_t>());
  }

 private:
  top_search search_;
  device_context& device_;
  int threads_;
  int64_t blocks_;
};

}  // namespace gpu

/// A short line is left to one thread.
template <>
struct kernel<op::any_top_indices, backend::cudnn_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_top_indices& op, const problem& task) {
    const reduction_extents size = op.extents_of(task.in[0].extents);
    if (size.length <= 32 || size.length >= int64_t{1} << 31)
      return plan_heaps<element_t<X>, backend::cudnn_t>(op, task);
    return new gpu::radix_selection<element_t<X>>({size, static_cast<int>(lesser(op.count, size.length)), op.largest},
                                                  gpu::device_context::of(task));
  }
};

}  // namespace tenon::detail
