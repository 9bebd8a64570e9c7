#pragma once

#include "../../portable/sort.hpp"
#include "../../portable/top_k.hpp"
#include "../device/grid.hpp"
#include "../device/line_team.hpp"

namespace tenon::detail {

namespace gpu {

struct top_search {
  reduction_extents size;
  int count;
  bool largest;
};

/// A block takes a line. Its elements are ordered by their keys and then their places. It finds the `count`th in that
/// order a byte at a time, gathers those up to it in `found`, and has each count the others that precede it.
template <class T>
__global__ void __launch_bounds__(most_threads)
    select_by_radix(top_search search, const T* x, sort_entry* found, int64_t* indices) {
  constexpr int key_bytes = std::is_same_v<T, float> ? 5 : 8;  // the others are alike
  __shared__ int counts[256];
  __shared__ int chosen[3];  // a byte, how many are still wanted, and how many have that byte
  await_inputs();
  const auto [outer, length, inner] = search.size;
  for (int64_t line = blockIdx.x; line < outer * inner; line += gridDim.x) {
    const T* const cells = x + line / inner * length * inner + line % inner;
    const auto each_entry = [&, end = length, pitch = inner](auto function) {
#pragma unroll 4
      for (int64_t place = threadIdx.x; place < end; place += blockDim.x)
        function(sort_entry::of(cells[place * pitch], place, search.largest));
    };
    // The bits that are known of the last one, and which those are.
    sort_entry last{};
    sort_entry known{};
    for (int byte = 0, wanted = search.count; byte < key_bytes + 4; ++byte) {
      const bool in_key = byte < key_bytes;
      const int shift = in_key ? 56 - 8 * byte : 24 - 8 * (byte - key_bytes);
      __syncthreads();
      for (int bin = static_cast<int>(threadIdx.x); bin < 256; bin += static_cast<int>(blockDim.x)) counts[bin] = 0;
      __syncthreads();
      each_entry([&](const sort_entry& own) {
        if ((own.key & known.key) == last.key && (own.place & known.place) == last.place)
          atomicAdd(&counts[(in_key ? own.key : static_cast<std::uint64_t>(own.place)) >> shift & 255], 1);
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
      if (in_key) {
        last.key |= static_cast<std::uint64_t>(chosen[0]) << shift, known.key |= std::uint64_t{255} << shift;
      } else {
        last.place |= int64_t{chosen[0]} << shift, known.place |= int64_t{255} << shift;
      }
      if ((wanted = chosen[1]) == chosen[2]) break;
    }

    sort_entry* const kept = found + int64_t{blockIdx.x} * search.count;
    if (threadIdx.x == 0) counts[0] = 0;
    __syncthreads();
    each_entry([&](const sort_entry& own) {
      if (!(last < sort_entry{own.key & known.key, own.place & known.place})) kept[atomicAdd(counts, 1)] = own;
    });
    __syncthreads();
    for (int place = static_cast<int>(threadIdx.x); place < search.count; place += static_cast<int>(blockDim.x)) {
      const sort_entry own = kept[place];
      int64_t rank = 0;
#pragma unroll 8
      for (int other = 0; other < search.count; ++other) rank += kept[other] < own ? 1 : 0;
      indices[(line / inner * search.count + rank) * inner + line % inner] = own.place;
    }
  }
}

template <class T>
class radix_selection final : public launcher {
 public:
  radix_selection(const top_search& search, device_context& device)
      : search_(search),
        device_(device),
        threads_(std::max(power_covering(search.size.length / 8, most_threads), warp_threads)),
        blocks_(lesser(search.size.outer * search.size.inner, 2048 / threads_ * device.multiprocessors())) {
    workspace_bytes = static_cast<size_t>(blocks_ * search.count) * sizeof(sort_entry);
  }

  void run(const buffers& data) override {
    launch(select_by_radix<T>, {blocks_, threads_}, device_.stream(), search_, data.input<T>(0),
           static_cast<sort_entry*>(data.workspace), data.output<int64_t>());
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
