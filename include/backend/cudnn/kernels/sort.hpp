#pragma once

#include "../../portable/sort.hpp"
#include "../device/line_team.hpp"
#include "../device/packets.hpp"

// A merge sort. Each thread finds where its share of a merged run begins in the two that it comes from, and merges
// that.
namespace tenon::detail {
namespace gpu {

template <class T>
struct sorting {
  using entry = typename sort_entry<T>::type;
  static constexpr int each = 7;  ///< for a thread. An odd count keeps them off each other's banks.
  static constexpr int tile = each * block_threads;

  /// Replaces the tile's `cells`, of which this thread gives those from `skipped` on in the merger of a and b.
  __device__ static void merge(entry* cells, const entry* a, int a_count, const entry* b, int b_count, int skipped) {
    skipped = ::min(skipped, a_count + b_count);
    int from_a = ::max(0, skipped - b_count);
    for (int high = ::min(skipped, a_count); from_a < high;) {
      const int middle = (from_a + high) / 2;
      a[middle] < b[skipped - 1 - middle] ? from_a = middle + 1 : high = middle;
    }
    int from_b = skipped - from_a;
    entry next_a = from_a < a_count ? a[from_a] : ~entry{0};
    entry next_b = from_b < b_count ? b[from_b] : ~entry{0};
    entry own[each];
    for (entry& item : own) {
      if (next_a < next_b) {
        item = next_a, next_a = ++from_a < a_count ? a[from_a] : ~entry{0};
      } else {
        item = next_b, next_b = ++from_b < b_count ? b[from_b] : ~entry{0};
      }
    }
    __syncthreads();
    for_lanes<each>([&](int item) { cells[threadIdx.x * each + item] = own[item]; });
    __syncthreads();
  }

  __device__ void put(int64_t place, entry item) const {
    to != nullptr ? void(to[place] = item) : void(order[place] = sort_entry<T>::place_of(item));
  }

  int64_t lines;
  int64_t length;
  int64_t tiles;  ///< of a line
  int lanes;      ///< that share a line's tile. With fewer than a block's, that takes several lines.
  bool descending;
  int64_t width = 0;  ///< of the runs that are sorted already
  const T* x = nullptr;
  const entry* from = nullptr;
  entry* to = nullptr;  ///< null in the last pass
  int64_t* order = nullptr;
};

template <class T>
__global__ void __launch_bounds__(block_threads) sort_tiles(const __grid_constant__ sorting<T> job) {
  using entry = typename sorting<T>::entry;
  constexpr int each = sorting<T>::each;
  __shared__ entry cells[sorting<T>::tile];
  const int thread = static_cast<int>(threadIdx.x);
  const int lane = thread & (job.lanes - 1);
  int64_t line = int64_t{blockIdx.x} * (block_threads / job.lanes) + thread / job.lanes;
  const int64_t first = peel(line, job.tiles) * sorting<T>::tile + lane;
  const int64_t end = line < job.lines ? job.length : 0;
  await_inputs();
  entry own[each];
  for_lanes<each>([&](int item) {
    const int64_t place = first + item * job.lanes;
    own[item] = place < end ? sort_entry<T>::of(job.x[line * job.length + place], place, job.descending) : ~entry{0};
  });
  for_lanes<each*(each / 2)>([&](int step) {
    const int low = step % (each / 2) * 2 + step / (each / 2) % 2;
    const entry kept = own[low];
    if (own[low + 1] < kept) own[low] = own[low + 1], own[low + 1] = kept;
  });
  for_lanes<each>([&](int item) { cells[thread * each + item] = own[item]; });
  __syncthreads();
  for (int half = 1; half < job.lanes; half *= 2) {
    const entry* const a = cells + (thread & -(2 * half)) * each;
    job.merge(cells, a, half * each, a + half * each, half * each, (thread & (2 * half - 1)) * each);
  }
  for_lanes<each>([&](int item) {
    const int64_t place = first + item * job.lanes;
    if (place < end) job.put(line * job.length + place, cells[(thread - lane) * each + item * job.lanes + lane]);
  });
}

/// A block gives one tile of the merger of two runs.
template <class T>
__global__ void __launch_bounds__(block_threads) merge_runs(const __grid_constant__ sorting<T> job) {
  using entry = typename sorting<T>::entry;
  constexpr int tile = sorting<T>::tile;
  __shared__ entry cells[tile];
  __shared__ int64_t cuts[2];  // how many of a come before the tile's start, and before its end
  int64_t line = blockIdx.x;
  const int64_t first = peel(line, job.tiles) * tile;
  int64_t pair = first;
  const int64_t skipped = peel(pair, 2 * job.width);
  const int count = static_cast<int>(lesser(tile, job.length - first));
  const int64_t a_count = lesser(job.width, job.length - (first - skipped));
  const int64_t b_count = lesser(job.width, job.length - (first - skipped) - a_count);
  const entry* const a = job.from + line * job.length + first - skipped;
  const entry* const b = a + a_count;
  await_inputs();
  if (own_warp() < 2) {
    const int64_t before = skipped + own_warp() * count;
    int64_t low = greater(0, before - b_count);
    for (int64_t high = lesser(before, a_count); low < high;) {
      const int64_t pace = divide_up(high - low, warp_threads);
      const int64_t probe = low + own_lane() * pace;
      const int passed = __popc(__ballot_sync(~0U, probe < high && a[probe] < b[before - 1 - probe]));
      high = lesser(high, low + passed * pace);
      if (passed > 0) low += (passed - 1) * pace + 1;
    }
    if (own_lane() == 0) cuts[own_warp()] = low;
  }
  __syncthreads();
  const auto of_a = static_cast<int>(cuts[1] - cuts[0]);
  const auto each_cell = [&](auto function) {
    for_lanes<sorting<T>::each>([&](int round) {
      if (const int place = round * block_threads + static_cast<int>(threadIdx.x); place < count) function(place);
    });
  };
  each_cell([&](int place) {
    cells[place] = *(place < of_a ? a + cuts[0] + place : b + (skipped - cuts[0]) + (place - of_a));
  });
  __syncthreads();
  job.merge(cells, cells, of_a, cells + of_a, count - of_a, static_cast<int>(threadIdx.x) * sorting<T>::each);
  each_cell([&](int place) { job.put(line * job.length + first + place, cells[place]); });
}

template <class T>
class merge_sort final : public launcher {
  using entry = typename sorting<T>::entry;

 public:
  merge_sort(int64_t length, bool descending, const problem& task)
      : job_{task.in[0].size() / length, length, divide_up(length, sorting<T>::tile),
             power_covering(divide_up(length, sorting<T>::each), block_threads), descending},
        device_(device_context::of(task)) {
    if (job_.tiles > 1) workspace_bytes = 2 * static_cast<size_t>(task.in[0].size()) * sizeof(entry);
  }

  void run(const buffers& data) override {
    job_.x = data.input<T>(0);
    job_.order = data.output<int64_t>();
    const launch_shape shape{divide_up(job_.lines * job_.tiles, block_threads / job_.lanes)};
    int64_t turn = 0;
    for (int64_t width = sorting<T>::tile; turn == 0 || width / 2 < job_.length; width *= 2, ++turn) {
      job_.width = width / 2;
      job_.from = job_.to;
      job_.to =
          width < job_.length ? static_cast<entry*>(data.workspace) + turn % 2 * job_.lines * job_.length : nullptr;
      launch(turn == 0 ? sort_tiles<T> : merge_runs<T>, shape, device_.stream(), job_);
    }
  }

 private:
  sorting<T> job_;
  device_context& device_;
};

}  // namespace gpu

template <>
struct kernel<op::sorting_order, backend::cudnn_t> {
  template <class X>
  static launcher_ptr prepare(const op::sorting_order& op, const problem& task) {
    return new gpu::merge_sort<element_t<X>>(sorted_length(task.in[0]), op.descending, task);
  }
};

}  // namespace tenon::detail
