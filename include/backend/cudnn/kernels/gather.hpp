#pragma once

#include "../../portable/gather.hpp"
#include "../device/grid.hpp"
#include "../device/packets.hpp"

namespace tenon::detail {
namespace gpu {

/// An embedding's gradient: dx [rows, columns], which has been cleared, from dy [count, columns].
template <class T>
struct row_returns {
  static constexpr int each = 4;  ///< columns for a lane

  int64_t count;
  int64_t columns;
  int64_t frozen;
  int64_t stretches;  ///< of a row
  int64_t parts;      ///< a power of two
  const T* dy = nullptr;
  const int64_t* indices = nullptr;
  T* dx = nullptr;
};

/// As `return_cells`, and with its order of sums, but the lanes of a warp share the search through the indices.
template <class T>
__global__ void __launch_bounds__(block_threads) return_rows(const __grid_constant__ row_returns<T> job) {
  constexpr int each = row_returns<T>::each;
  constexpr int ahead = 4;
  await_inputs();
  const int lane = own_lane();
  for (int64_t warp = grid_position() / warp_threads; warp < job.parts * job.stretches;
       warp += grid_size() / warp_threads) {
    int64_t part = warp;
    const int64_t column = peel(part, job.stretches) * each * warp_threads + lane;
    for (int64_t first = 0; first < job.count; first += ahead * warp_threads) {
      int64_t indices[ahead];
      for_lanes<ahead>([&](int round) {
        const int64_t place = first + round * warp_threads + lane;
        indices[round] = place < job.count ? job.indices[place] : -1;
      });
      for_lanes<ahead>([&](int round) {
        const int64_t index = indices[round];
        const bool is_own = index >= 0 && index != job.frozen && (index & (job.parts - 1)) == part;
        for (unsigned found = __ballot_sync(~0U, is_own); found != 0; found &= found - 1) {
          const int source = __ffs(static_cast<int>(found)) - 1;
          const T* const from = job.dy + (first + round * warp_threads + source) * job.columns + column;
          T* const to = job.dx + __shfl_sync(~0U, index, source) * job.columns + column;
          T sums[each]{};
          for_lanes<each>([&](int item) {
            const int place = item * warp_threads;
            if (column + place < job.columns) sums[item] = to[place] + from[place];
          });
          for_lanes<each>([&](int item) {
            if (column + item * warp_threads < job.columns) to[item * warp_threads] = sums[item];
          });
        }
      });
    }
  }
}

template <class T>
class embedding_gradient final : public launcher {
 public:
  embedding_gradient(const gathering& how, const problem& task) : device_(device_context::of(task)) {
    constexpr int64_t filling_warps = 4096;
    const int64_t count = task.in[1].size();
    const int64_t columns = task.out[0].extents[1];
    const int64_t stretches = divide_up(columns, row_returns<T>::each * warp_threads);
    const auto wanted = static_cast<std::uint64_t>(greater(lesser(filling_warps / stretches, count), 1));
    job_ = {count, columns, how.frozen(task.out[0].extents[0]), stretches,
            static_cast<int64_t>(std::bit_floor(wanted))};
  }

  void run(const buffers& data) override {
    job_.dy = data.input<T>(0);
    job_.indices = data.input<int64_t>(1);
    job_.dx = data.output<T>();
    launch(return_rows<T>, {blocks_for(job_.parts * job_.stretches * warp_threads)}, device_.stream(), job_);
  }

 private:
  device_context& device_;
  row_returns<T> job_{};
};

}  // namespace gpu

template <>
struct kernel<op::gather_gradient<false>, backend::cudnn_t> {
  template <class Gradient>
  static launcher_ptr prepare(const op::gather_gradient<false>& op, const problem& task) {
    using T = element_t<Gradient>;
    const bool by_rows = op.how.whole && task.out[0].rank() == 2 && resolve_axis(op.how.axis, 2) == 0;
    if (!by_rows || (!op.how.is_embedding && !task.options.deterministic))
      return plan_gather_gradient<T, backend::cudnn_t>(op.how, task);
    return new in_turn(make_portable<backend::cudnn_t>(task, clear_output<T>{}, {1, task.out[0].size()}),
                       new gpu::embedding_gradient<T>(op.how, task));
  }
};

}  // namespace tenon::detail
