#pragma once

#include "../../dsl/core/math.hpp"
#include "../../dsl/ops/reduce.hpp"
#include "launch.hpp"

namespace tenon::detail {
namespace gpu {

/// Floats are added a few at a time, and those sums in double, so that a long sum doesn't stall.
template <class T, class Result>
struct summing {
  using total = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  using result = Result;

  __device__ static total nothing() { return 0; }
  __device__ static total join(total a, total b) { return a + b; }
  __device__ Result finish(total all) const { return static_cast<Result>(all / divisor); }

  /// Over x[index * pitch], for every `step`th index from `first` to `end`.
  __device__ static total over(const T* x, int64_t first, int64_t end, int64_t step, int64_t pitch) {
    constexpr int few = 8;
    total all = 0;
    for (; first < end; first += few * step) {
      std::conditional_t<std::is_floating_point_v<T>, T, total> some = 0;
#pragma unroll
      for (int term = 0; term < few; ++term) {
        some += first + term * step < end ? x[(first + term * step) * pitch] : T{0};
      }
      all += some;
    }
    return all;
  }

  total divisor;
};

template <class T>
struct searching {
  struct total {
    T best;
    std::int32_t index;
  };
  using result = std::int32_t;

  __device__ static total nothing() { return {T{}, -1}; }
  __device__ static total join(total a, total b) {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    return (a.index < b.index ? math::beats(b.best, a.best) : !math::beats(a.best, b.best)) ? b : a;
  }
  __device__ result finish(total all) const { return all.index; }

  __device__ static total over(const T* x, int64_t first, int64_t end, int64_t step, int64_t pitch) {
    total all = nothing();
    for (; first < end; first += step) all = join(all, {x[first * pitch], static_cast<std::int32_t>(first)});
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
    across = covering(size.inner, 32);
    along = covering(divide_up(size.length, 4), block_threads / across);
    column_tiles = divide_up(size.inner, across);
    tiles = column_tiles * divide_up(size.outer, block_threads / across / along);
    const int64_t wanted = may_split ? lesser(busy_blocks / tiles, size.length / (least_terms * along)) : 1;
    part_length = greater(divide_up(size.length, greater(wanted, 1)), 1);
    parts = greater(divide_up(size.length, part_length), 1);
  }

  static constexpr int64_t busy_blocks = 512;
  static constexpr int64_t least_terms = 16;

  reduction_extents size;
  int across = 1;
  int along = 1;
  int64_t column_tiles = 1;
  int64_t tiles = 1;
  int64_t parts = 1;
  int64_t part_length = 1;
};

/// With several parts it writes totals [outer, parts, inner], which a second launch, with `Joins`, reduces.
template <class Reducer, class T, bool Joins>
__global__ void reduce_lines(const T* x, reduction_grid grid, Reducer reducer, void* out) {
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
        all = Reducer::over(line, part * grid.part_length + row, end, grid.along, grid.size.inner);
      }
    }
    for (int half = grid.along / 2; half > 0; half /= 2) {
      shared[own] = all;
      __syncthreads();
      if (row < half) all = Reducer::join(all, shared[own + half * grid.across]);
      __syncthreads();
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

template <class Reducer, class T>
class reduction final : public launcher {
  using total = typename Reducer::total;

 public:
  reduction(const Reducer& reducer, const reduction_extents& size, device_context& device)
      : reducer_(reducer), first_(size, true), second_({size.outer, first_.parts, size.inner}, false), device_(device) {
    if (first_.parts > 1) workspace_bytes = static_cast<size_t>(size.outer * first_.parts * size.inner) * sizeof(total);
  }

  void run(const buffers& data) override {
    launch(reduce_lines<Reducer, T, false>, {blocks_for(first_.tiles * first_.parts, 1)}, device_.stream(),
           data.input<T>(0), first_, reducer_, first_.parts > 1 ? data.workspace : data.out[0]);
    if (first_.parts == 1) return;
    launch(reduce_lines<Reducer, total, true>, {blocks_for(second_.tiles, 1)}, device_.stream(),
           static_cast<const total*>(data.workspace), second_, reducer_, data.out[0]);
  }

 private:
  Reducer reducer_;
  reduction_grid first_;
  reduction_grid second_;
  device_context& device_;
};

}  // namespace gpu

template <Reduction Op>
struct kernel<Op, backend::cudnn_t> : reduction_arrangement<Op> {
  template <class X, class... Like>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    using T = element_t<X>;
    const reduction_extents size = reduction_arrangement<Op>::extents_of(task);
    gpu::device_context& device = gpu::device_context::of(task);
    if constexpr (Op::reducer_kind == reducer::argmax) {
      return new gpu::reduction<gpu::searching<T>, T>({}, size, device);
    } else {
      using adder = gpu::summing<T, typename Op::template result<T>>;
      const auto divisor = static_cast<typename adder::total>(Op::reducer_kind == reducer::mean ? size.length : 1);
      return new gpu::reduction<adder, T>({divisor}, size, device);
    }
  }
};

}  // namespace tenon::detail
