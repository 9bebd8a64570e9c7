#pragma once

#include "../../portable/grid.hpp"
#include "threads.hpp"

namespace tenon::detail {
namespace gpu {

template <class Body>
__global__ void for_each_item(const __grid_constant__ Body body, int64_t count, int64_t inner, const int* skip) {
  await_inputs();
  if (skip != nullptr && *skip != 0) return;
  for (int64_t item = grid_position(); item < count; item += grid_size()) {
    int64_t outer = item;
    const int64_t first = peel(outer, inner);
    body(outer, first, first + 1);
  }
}

}  // namespace gpu

template <>
class grid<backend::cudnn_t> {
 public:
  static constexpr int64_t filling_items = 1 << 17;
  static constexpr bool is_device = true;

  struct team {
    TENON_HOST_DEVICE static double sum(double term) {
#ifdef __CUDA_ARCH__
      term = gpu::block_sum(term);
#endif
      return term;
    }

    int64_t own;
    int64_t size;
  };

  grid(const problem& task, const grid_extents& size)
      : size_(size),
        device_(gpu::device_context::of(task)),
        skip_(size.guarded ? device_.faults().in_this_call : nullptr) {}

  template <class Body>
  void operator()(const Body& body) const {
    const int64_t count = size_.outer * size_.inner;
    if (count > 0) {
      const int threads = size_.are_together && size_.inner > 1 ? static_cast<int>(size_.inner) : gpu::block_threads;
      // Starting a thread costs more than most items do, so past a few waves each takes several.
      const int64_t blocks = lesser(gpu::blocks_for(count, threads), 4 * (2048 / threads) * device_.multiprocessors());
      gpu::launch(gpu::for_each_item<Body>, {blocks, threads}, device_.stream(), body, count, size_.inner, skip_);
    }
  }

 private:
  grid_extents size_;
  gpu::device_context& device_;
  const int* skip_;
};

}  // namespace tenon::detail
