#pragma once

#include "../../../dsl/ops/reductions/softmax.hpp"
#include "../device/line_team.hpp"
#include "exponentials.hpp"

// cuDNN's softmax is wrong for a line that holds only the lowest finite number, as one that a mask hides wholly does.
namespace tenon::detail {
namespace gpu {

/// What the shifted cells lose, or their exponentials are multiplied by.
template <class T>
__device__ T softmax_term(const line_team& team, T own_total, bool logarithm) {
  const T total = team.sum(own_total);
  return logarithm ? math::log(total) : 1 / total;
}

/// A lane keeps so many cells in its registers.
inline constexpr int held_cells = 8;

/// Over the middle axis of [outer, length, inner]. A line is read once if its team `Holds` it, and otherwise twice.
template <class Element, bool Holds>
__global__ void __launch_bounds__(most_threads)
    softmax_lines(const Element* x, Element* y, reduction_extents size, line_team team, bool logarithm) {
  using T = computed<Element>;
  await_inputs();
  const int lane = static_cast<int>(threadIdx.x) >> (__ffs(team.spacing) - 1) & (team.lanes - 1);
  const int lane_bits = __ffs(team.lanes) - 1;
  const int64_t per_block = blockDim.x >> lane_bits;
  const int64_t lines = size.outer * size.inner;
  const auto larger = [](T a, T b) { return fmax(a, b); };
  // Whole blocks stay in the loop, as their barriers require.
  for (int64_t first = blockIdx.x * per_block; first < lines; first += gridDim.x * per_block) {
    int64_t outer = first + (team.spacing == 1 ? threadIdx.x >> lane_bits : threadIdx.x & (team.spacing - 1));
    const int64_t length = outer < lines ? size.length : 0;
    const int64_t column = size.inner == 1 ? 0 : peel(outer, size.inner);
    const int64_t start = outer * size.length * size.inner + column;
    if constexpr (Holds) {
      const int64_t own = start + lane * size.inner;
      const int64_t step = team.lanes * size.inner;
      const int count = static_cast<int>(length - lane + team.lanes - 1) >> lane_bits;
      T cells[held_cells];
      T peak = -static_cast<T>(INFINITY);
      for_lanes<held_cells>([&](int cell) {
        cells[cell] = cell < count ? T(x[own + cell * step]) : -static_cast<T>(INFINITY);
        peak = larger(peak, cells[cell]);
      });
      peak = team.combined(peak, larger);
      T total = 0;
      for_lanes<held_cells>([&](int cell) {
        const T power = math::exp(cells[cell] - peak);
        cells[cell] = logarithm ? cells[cell] - peak : power;
        total += power;
      });
      const T term = softmax_term(team, total, logarithm);
      for_lanes<held_cells>([&](int cell) {
        if (cell < count) y[own + cell * step] = logarithm ? cells[cell] - term : cells[cell] * term;
      });
    } else {
      const auto along_line = [&](auto function) {
        if (size.inner == 1) return along_stretch(x, start, start + length, lane, team.lanes, function);
        for (int64_t cell = lane; cell < length; cell += team.lanes) {
          function(start + cell * size.inner, load<1>(x, start + cell * size.inner));
        }
      };
      running_exponentials<T> found;
      along_line([&](int64_t /*place*/, const auto& own) { found.add(own); });
      found.rise_to(team.combined(found.peak, larger));
      const T term = softmax_term(team, found.total, logarithm);
      along_line([&](int64_t place, auto own) {
        for (Element& item : own.items)
          item = logarithm ? T(item) - found.peak - term : math::exp(T(item) - found.peak) * term;
        store(y, place, own);
      });
    }
  }
}

inline constexpr int longest_staged_row = 16;

/// A thread takes a row. They go through shared memory, so that a warp's loads and stores are neighbours.
template <class Element>
__global__ void __launch_bounds__(block_threads)
    softmax_short_rows(const Element* x, Element* y, int64_t size, divisor length, bool logarithm) {
  using T = computed<Element>;
  __shared__ T cells[block_threads * (longest_staged_row + 1)];
  const int pitch = length.value | 1;
  T* const row = cells + threadIdx.x * pitch;
  await_inputs();
  for (int64_t first = int64_t{blockIdx.x} * block_threads * length.value; first < size;
       first += grid_size() * length.value) {
    const auto each = [&](auto function) {
#pragma unroll 8
      for (int place = static_cast<int>(threadIdx.x); place < block_threads * length.value; place += block_threads) {
        int line = place;
        const int column = length.peel(line);
        function(cells[line * pitch + column], first + place);
      }
    };
    each([&](T& cell, int64_t place) { cell = x[lesser(place, size - 1)]; });
    __syncthreads();
    T peak = row[0];
    T total = 0;
    for (int column = 1; column < length.value; ++column) peak = fmax(peak, row[column]);
    for (int column = 0; column < length.value; ++column) {
      const T power = math::exp(row[column] - peak);
      row[column] = logarithm ? row[column] - peak : power;
      total += power;
    }
    const T term = logarithm ? math::log(total) : 1 / total;
    for (int column = 0; column < length.value; ++column)
      row[column] = logarithm ? row[column] - term : row[column] * term;
    __syncthreads();
    each([&](T cell, int64_t place) {
      if (place < size) y[place] = cell;
    });
  }
}

template <class T>
class softmax final : public launcher {
 public:
  softmax(const reduction_extents& size, bool logarithm, device_context& device)
      : device_(device), size_(size), logarithm_(logarithm) {
    // Strided lines lie side by side in a warp, unless a lane's sum would get too long to be accurate.
    const int64_t abreast = power_covering(size.inner, warp_threads);
    team_.lanes = static_cast<int>(greater(power_covering(divide_up(size.length, held_cells), most_threads / abreast),
                                           power_covering(divide_up(size.length, 4096), most_threads)));
    threads_ = static_cast<int>(lesser(greater(team_.lanes * abreast, block_threads), most_threads));
    team_.spacing = size.inner == 1 ? 1 : threads_ / team_.lanes;
  }

  void run(const buffers& data) override {
    if (size_.inner == 1 && size_.length <= longest_staged_row && size_.length > 0 && size_.outer >= 1 << 14) {
      return launch(softmax_short_rows<T>, {blocks_for(size_.outer)}, device_.stream(), data.input<T>(0),
                    data.output<T>(), size_.outer * size_.length, divisor(size_.length), logarithm_);
    }
    launch(size_.length <= team_.lanes * held_cells ? softmax_lines<T, true> : softmax_lines<T, false>,
           {blocks_for(size_.outer * size_.inner * team_.lanes, threads_), threads_}, device_.stream(),
           data.input<T>(0), data.output<T>(), size_, team_, logarithm_);
  }

 private:
  device_context& device_;
  reduction_extents size_;
  bool logarithm_;
  line_team team_{};
  int threads_;
};

}  // namespace gpu

template <>
struct kernel<op::any_softmax, backend::cudnn_t> : softmax_arrangement {
  template <class X>
  static launcher_ptr prepare(const op::any_softmax& op, const problem& task) {
    return new gpu::softmax<element_t<X>>(op.extents_of(task.in[0]), op.logarithm, gpu::device_context::of(task));
  }
};

}  // namespace tenon::detail
