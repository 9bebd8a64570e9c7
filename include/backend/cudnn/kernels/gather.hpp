#pragma once

#include "../../portable/gather.hpp"
#include "../device/grid.hpp"
#include "moves.hpp"

namespace tenon::detail {
namespace gpu {

/// The third operand is the indices. `step` is that of the gathered axis.
template <class Word>
__global__ void __launch_bounds__(block_threads)
    gather_words(const __grid_constant__ word_loops<3> loops, const Word* x, const int64_t* indices, int step,
                 std::uint64_t bound, Word* y) {
  await_inputs();
  move_block(loops, static_cast<int>(blockIdx.x), y, [&](const auto& offsets, int item) {
    const auto index = static_cast<std::uint64_t>(indices[offsets[2][item]]);
    return index >= bound ? Word{} : x[offsets[1][item] + static_cast<int>(index) * step];
  });
}

/// The result, x and the indices.
inline strided_move<3> move_of(const gather_layout& layout, int element_size) {
  const geometry all[] = {{layout.extents, layout.out}, {layout.extents, layout.in}, {layout.extents, layout.index}};
  const geometry* layouts[] = {all, all + 1, all + 2};
  return {layouts, element_size};
}

class word_gather final : public launcher {
 public:
  [[TENON_COLD]] word_gather(const gather_layout& layout, const problem& task)
      : move_(move_of(layout, task.elements[0].size)),
        step_bytes_(layout.step * task.elements[0].size),
        bound_(static_cast<std::uint64_t>(layout.bound)),
        bytes_(move_.widest_word(static_cast<std::uintptr_t>(step_bytes_))),
        device_(device_context::of(task)) {}

  void run(const buffers& data) override {
    with_word(bytes_, [&]<class Word>(Word /*type*/) {
      const word_loops<3> loops = move_.in_words(bytes_);
      launch(gather_words<Word>, {divide_up(loops.size, words_each<Word> * block_threads)}, device_.stream(), loops,
             data.input<Word>(0), data.input<int64_t>(1), static_cast<int>(step_bytes_ / bytes_), bound_,
             data.output<Word>());
    });
  }

 private:
  strided_move<3> move_;
  int64_t step_bytes_;
  std::uint64_t bound_;
  int bytes_;
  device_context& device_;
};

/// As `return_cells` without parts, where offsets fit 31 bits. An item is a few cells, which are so many `items` apart.
template <class T>
struct return_near_cells {
  static constexpr int few = 4;

  void bind(const buffers& data) { far.bind(data); }

  __device__ void operator()(int64_t /*outer*/, int64_t first, int64_t /*end*/) const {
    int places[few];
    int offsets[3][few]{};
    for_lanes<few>([&](int cell) { places[cell] = ::min(static_cast<int>(first) + cell * items, loops.size - 1); });
    loops.find(places, offsets);
    T terms[few];
    int64_t indices[few];
    for_lanes<few>(
        [&](int cell) { terms[cell] = far.dy[offsets[0][cell]], indices[cell] = far.indices[offsets[2][cell]]; });
    for_lanes<few>([&](int cell) {
      if (first + cell * items < loops.size && far.layout.holds(indices[cell]) && indices[cell] != far.frozen)
        far.put(far.dx[offsets[1][cell] + indices[cell] * far.layout.step], terms[cell]);
    });
  }

  return_cells<T> far;
  word_loops<3> loops;
  int items;
};

/// An embedding's gradient: dx [rows, columns], which has been cleared, from dy [count, columns].
template <class T>
struct row_returns {
  static constexpr int each = 4;  ///< columns for a lane

  int64_t count;
  int64_t columns;
  int64_t rows;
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
        const bool is_own = index >= 0 && index < job.rows && index != job.frozen && (index & (job.parts - 1)) == part;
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

/// A warp takes 32 rows of dy, and adds up those with one index before it adds to dx. So an index that is very common
/// doesn't make all warps queue for its row.
template <class T>
__global__ void __launch_bounds__(block_threads) add_rows(const __grid_constant__ row_returns<T> job) {
  constexpr int each = row_returns<T>::each;
  await_inputs();
  const int lane = own_lane();
  for (int64_t warp = grid_position() / warp_threads; warp < divide_up(job.count, warp_threads) * job.stretches;
       warp += grid_size() / warp_threads) {
    int64_t first = warp;
    const int64_t column = peel(first, job.stretches) * each * warp_threads + lane;
    first *= warp_threads;
    const int64_t own = first + lane < job.count ? job.indices[first + lane] : -1;
    for (unsigned left = __ballot_sync(~0U, own >= 0 && own < job.rows && own != job.frozen); left != 0;) {
      const int64_t index = __shfl_sync(~0U, own, __ffs(static_cast<int>(left)) - 1);
      unsigned equals = __ballot_sync(~0U, own == index);
      T sums[each]{};
      for (left &= ~equals; equals != 0; equals &= equals - 1) {
        const T* const from = job.dy + (first + __ffs(static_cast<int>(equals)) - 1) * job.columns + column;
        for_lanes<each>([&](int item) {
          if (column + item * warp_threads < job.columns) sums[item] += from[item * warp_threads];
        });
      }
      for_lanes<each>([&](int item) {
        const int64_t place = column + item * warp_threads;
        if (place < job.columns) add_to(job.dx[index * job.columns + place], sums[item], true);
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
    job_ = {count,
            columns,
            task.out[0].extents[0],
            how.frozen(task.out[0].extents[0]),
            stretches,
            static_cast<int64_t>(std::bit_floor(wanted))};
  }

  void run(const buffers& data) override {
    job_.dy = data.input<T>(0);
    job_.indices = data.input<int64_t>(1);
    job_.dx = data.output<T>();
    const bool is_ordered = device_.options.deterministic;
    const int64_t warps = (is_ordered ? job_.parts : divide_up(job_.count, warp_threads)) * job_.stretches;
    launch(is_ordered ? return_rows<T> : add_rows<T>, {blocks_for(warps * warp_threads)}, device_.stream(), job_);
  }

 private:
  device_context& device_;
  row_returns<T> job_{};
};

template <class T>
[[TENON_COLD]] launcher_ptr plan_device_returns(const gathering& how, const problem& task) {
  if (how.whole && task.out[0].rank() == 2 && resolve_axis(how.axis, 2) == 0)
    return new embedding_gradient<T>(how, task);
  if (task.options.deterministic || !strided_move<3>::fits(task.in[0]) || !strided_move<3>::fits(task.out[0]))
    return plan_returns<T, backend::cudnn_t>(how, task);
  const gather_layout layout(how, task.out[0], task.in[1].extents, false);
  const int64_t items = divide_up(task.in[0].size(), return_near_cells<T>::few);
  const return_near_cells<T> body{{layout, how.frozen(layout.bound), 0, how.keeps_largest},
                                  move_of(layout, sizeof(T)).in_words(sizeof(T)),
                                  static_cast<int>(items)};
  return make_portable<backend::cudnn_t>(task, body, {1, items});
}

}  // namespace gpu

template <>
struct kernel<op::any_gather, backend::cudnn_t> : gather_kernel<backend::cudnn_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_gather& op, const problem& task) {
    if (!gpu::strided_move<3>::fits(task.in[0]) || !gpu::strided_move<3>::fits(task.out[0]))
      return gather_kernel::prepare<X>(op, task);
    static_cast<void>(op.how.frozen(task.in[0].extents[0]));
    return new gpu::word_gather({op.how, task.in[0], task.in[1].extents, false}, task);
  }
};

template <>
struct kernel<op::gather_gradient<false>, backend::cudnn_t> {
  template <class Gradient>
  static launcher_ptr prepare(const op::gather_gradient<false>& op, const problem& task) {
    const launcher_ptr clear = plan_clearing<backend::cudnn_t>(task);
    return task.in[0].size() == 0 ? clear
                                  : new in_turn(clear, gpu::plan_device_returns<element_t<Gradient>>(op.how, task));
  }
};

}  // namespace tenon::detail
