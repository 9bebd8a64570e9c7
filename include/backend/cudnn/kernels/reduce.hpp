#pragma once

#include "../../../dsl/core/math.hpp"
#include "../../../dsl/ops/reductions/reduce.hpp"
#include "../device/packets.hpp"
#include "../legacy/library_call.hpp"

namespace tenon::detail {
namespace gpu {

/// What one thread takes of a line: x[index * pitch], for every `step`th index from `first` to `end`.
struct line_part {
  int64_t outer, column, first, end, step, pitch;
};

/// Floats are added a few at a time, and those sums in double, so that a long sum doesn't stall.
template <class T, class Result, int Count = 1>
struct summing {
  using number = std::conditional_t<Floating<T>, double, int64_t>;
  using element = words<T, Count>;
  using total = packet<number, Count>;
  using result = packet<Result, Count>;

  __device__ static total nothing() { return {}; }
  __device__ static total join(total a, const total& b) {
    for_lanes<Count>([&](int lane) { a.items[lane] += b.items[lane]; });
    return a;
  }
  __device__ result finish(total all) const {
    for_lanes<Count>([&](int lane) { all.items[lane] /= divisor; });
    return converted<Result>(all);
  }

  __device__ static total over(const element* x, const line_part& part) {
    constexpr int few = 8;
    total all{};
    for (int64_t first = part.first; first < part.end; first += few * part.step) {
      element terms[few]{};
      for_lanes<few>([&](int term) {
        if (first + term * part.step < part.end) terms[term] = x[(first + term * part.step) * part.pitch];
      });
      for_lanes<Count>([&](int lane) {
        std::conditional_t<Floating<T>, computed<T>, number> some = 0;
        for_lanes<few>([&](int term) { some += static_cast<computed<T>>(items_of<T>(terms[term]).items[lane]); });
        all.items[lane] += some;
      });
    }
    return all;
  }

  number divisor;
};

template <class T, reducer Kind>
struct searching {
  using element = T;
  static constexpr bool largest = seeks_largest(Kind);
  static constexpr bool wants_index = gives_index(Kind);

  struct total {
    computed<T> best;
    int64_t index;
  };
  using result = std::conditional_t<wants_index, std::int32_t, T>;

  __device__ static total nothing() { return {0, -1}; }
  __device__ static total join(total a, total b) {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    return (a.index < b.index ? math::beats<largest>(b.best, a.best) : !math::beats<largest>(a.best, b.best)) ? b : a;
  }
  __device__ result finish(total all) const {
    return wants_index ? static_cast<result>(all.index) : static_cast<result>(all.best);
  }

  __device__ static total over(const T* x, const line_part& part) {
    total all = nothing();
    constexpr int few = 8;
    for (int64_t first = part.first; first < part.end; first += few * part.step) {
      // Those past the end repeat the first, which can't win again.
      T terms[few];
      for_lanes<few>([&](int term) {
        terms[term] = x[(first + term * part.step < part.end ? first + term * part.step : first) * part.pitch];
      });
      computed<T> best = terms[0];
      int winner = 0;
      for_lanes<few>([&](int term) {
        if (math::beats<largest, computed<T>>(terms[term], best)) best = terms[term], winner = term;
      });
      if (all.index < 0 || math::beats<largest>(best, all.best)) all = {best, first + winner * part.step};
    }
    return all;
  }
};

/// How the threads of a block lie over [outer, length, inner], and into how many parts the length is cut.
struct reduction_grid {
  /// It depends on the extents alone, so results are the same on every run.
  reduction_grid(const reduction_extents& extents, bool may_split) : size(extents) {
    const auto covering = [](int64_t items, int most) {
      return static_cast<int>(lesser(static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(items))), most));
    };
    // Where the terms are few, as the totals of the first launch are, the threads spread along the lines.
    const bool are_many = may_split && size.outer * size.length * size.inner > few_terms;
    across = covering(size.inner, are_many || size.length < (may_split ? 32 : 64) ? 32 : 4);
    // Where the lines alone fill the device, only as many threads share one as make a warp's loads neighbours.
    const int64_t sharing =
        greater(filling_threads / greater(size.outer * size.inner, 1), across < 8 ? 32 / across : 1);
    along = covering(lesser(divide_up(size.length, 4), sharing), block_threads / across);
    column_tiles = divide_up(size.inner, across);
    tiles = column_tiles * divide_up(size.outer, block_threads / across / along);
    const int64_t wanted = may_split ? lesser(busy_blocks / tiles, size.length / (least_terms * along)) : 1;
    part_length = greater(divide_up(size.length, greater(wanted, 1)), 1);
    parts = greater(divide_up(size.length, part_length), 1);
  }

  static constexpr int64_t filling_threads = 1 << 18;
  static constexpr int64_t busy_blocks = filling_threads / block_threads;
  static constexpr int64_t few_terms = 1 << 16;
  static constexpr int64_t least_terms = 16;

  reduction_extents size;
  int across = 1;
  int along = 1;
  int64_t column_tiles = 1;
  int64_t tiles = 1;
  int64_t parts = 1;
  int64_t part_length = 1;
};

/// What the thread so many places on has, if that is in the block. A `distance` below a warp's must stay inside it.
template <class Total>
__device__ Total from_later_thread(Total own, int distance, Total* shared) {
  if (distance < warp_threads) {
    auto words = same_bits<packet<unsigned, sizeof(Total) / 4>>(own);
    for (unsigned& word : words.items) word = __shfl_down_sync(~0U, word, distance);
    return same_bits<Total>(words);
  }
  __syncthreads();
  shared[threadIdx.x] = own;
  __syncthreads();
  return shared[(threadIdx.x + distance) % block_threads];
}

/// With several parts it writes totals [outer, parts, inner], which a second launch, with `Joins`, reduces.
template <class Reducer, class T, bool Joins>
__global__ void reduce_lines(const T* x, reduction_grid grid, Reducer reducer, void* out) {
  await_inputs();
  using total = typename Reducer::total;
  __shared__ total shared[block_threads];
  const int own = static_cast<int>(threadIdx.x);
  const int row = own / grid.across % grid.along;
  for (int64_t job = blockIdx.x; job < grid.tiles * grid.parts; job += gridDim.x) {
    int64_t rest = job;
    const int64_t column = peel(rest, grid.column_tiles) * grid.across + own % grid.across;
    const int64_t part = peel(rest, grid.parts);
    const int64_t outer = rest * (block_threads / grid.across / grid.along) + own / grid.across / grid.along;
    const bool present = column < grid.size.inner && outer < grid.size.outer;
    total all = Reducer::nothing();
    if (present) {
      const T* line = x + outer * grid.size.length * grid.size.inner + column;
      const int64_t end = part + 1 < grid.parts ? (part + 1) * grid.part_length : grid.size.length;
      if constexpr (Joins) {
#pragma unroll 8
        for (int64_t index = row; index < end; index += grid.along) {
          all = Reducer::join(all, line[index * grid.size.inner]);
        }
      } else {
        all = reducer.over(line, {outer, column, part * grid.part_length + row, end, grid.along, grid.size.inner});
      }
    }
    for (int half = grid.along / 2; half > 0; half /= 2) {
      const total other = from_later_thread(all, half * grid.across, shared);
      if (row < half) all = Reducer::join(all, other);
    }
    if (!present || row > 0) continue;
    const int64_t place = (outer * grid.parts + part) * grid.size.inner + column;
    if (grid.parts > 1) {
      static_cast<total*>(out)[place] = all;
    } else {
      static_cast<typename Reducer::result*>(out)[place] = reducer.finish(all);
    }
  }
}

class reduction_plan {
 public:
  explicit reduction_plan(const reduction_extents& size)
      : first_(size, true), second_({size.outer, first_.parts, size.inner}, false) {}

  /// How many the scratch memory must hold.
  [[nodiscard]] size_t partial_totals() const {
    return first_.parts > 1 ? static_cast<size_t>(first_.size.outer * first_.parts * first_.size.inner) : 0;
  }

  template <class Reducer, class T>
  void run(const Reducer& reducer, const T* x, void* out, void* scratch, cudaStream_t stream) const {
    using total = typename Reducer::total;
    launch(reduce_lines<Reducer, T, false>, {blocks_for(first_.tiles * first_.parts, 1)}, stream, x, first_, reducer,
           first_.parts > 1 ? scratch : out);
    if (first_.parts == 1) return;
    launch(reduce_lines<Reducer, total, true>, {blocks_for(second_.tiles, 1)}, stream,
           static_cast<const total*>(scratch), second_, reducer, out);
  }

 private:
  reduction_grid first_;
  reduction_grid second_;
};

template <class Reducer>
class reduce final : public launcher {
 public:
  reduce(const Reducer& reducer, const reduction_extents& size, device_context& device)
      : reducer_(reducer), plan_(size), device_(device) {
    workspace_bytes = plan_.partial_totals() * sizeof(typename Reducer::total);
  }

  void run(const buffers& data) override {
    plan_.run(reducer_, data.input<typename Reducer::element>(0), data.out[0], data.workspace, device_.stream());
  }

 private:
  Reducer reducer_;
  reduction_plan plan_;
  device_context& device_;
};

/// The bias gradient of dense data, as cuDNN's call; null off the legacy path, and for bfloat16, which it refuses.
template <class T>
[[TENON_COLD]] launcher_ptr legacy_bias_gradient(const reduction_extents& size, const problem& task) {
  if (!takes_legacy_path(task.options) || !fits_descriptor<T>(task.in[0]) || std::is_same_v<T, bfloat16>) {
    return nullptr;
  }
  handle_cache& handles = device_context::of(task).handles;
  // Gathering the reduced axes has put the channels first or last.
  const cudnn::tensor_descriptor subject =
      describe_tensor(cudnn::data_type_of<T>, size.inner > 1 ? cudnn::tensor_format::nhwc : cudnn::tensor_format::nchw,
                      axes_of(1, task.out[0].size(), size.length));
  const auto dy = handles(subject);
  const auto bias = handles(describe_tensor(subject.type, cudnn::tensor_format::nchw, axes_of(1, task.out[0].size())));
  return new library_call(task, subject, [=](const call_context& with, const buffers& data) {
    check_with(cudnnConvolutionBackwardBias(with.library, with.one, *dy, data.in[0], with.zero, *bias, data.out[0]),
               "cudnnConvolutionBackwardBias", *dy);
  });
}

}  // namespace gpu

template <reducer Kind>
requires(Kind != reducer::variance) struct kernel<op::any_reduction<Kind>, backend::cudnn_t>
    : reduction_arrangement<Kind> {
  template <class X>
  static launcher_ptr prepare(const op::any_reduction<Kind>& op, const problem& task) {
    using T = element_t<X>;
    const reduction_extents size = op.extents_of(task);
    gpu::device_context& device = gpu::device_context::of(task);
    if constexpr (Kind == reducer::sum && Floating<T>) {
      if (op.sums_channels) {
        if (launcher_ptr call = gpu::legacy_bias_gradient<T>(size, task)) return call;
      }
    }
    if constexpr (is_search(Kind)) {
      return new gpu::reduce<gpu::searching<T, Kind>>({}, size, device);
    } else {
      using result = reduced_type<Kind, T>;
      using number = typename gpu::summing<T, result>::number;
      const auto divisor = static_cast<number>(Kind == reducer::mean ? size.length : 1);
      if constexpr (std::is_same_v<computed<T>, float>) {
        constexpr int lanes = gpu::widest_packet<T>;
        if (size.inner % lanes == 0) {
          return new gpu::reduce<gpu::summing<T, result, lanes>>({divisor},
                                                                 {size.outer, size.length, size.inner / lanes}, device);
        }
      }
      return new gpu::reduce<gpu::summing<T, result>>({divisor}, size, device);
    }
  }
};

}  // namespace tenon::detail
