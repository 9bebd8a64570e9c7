#pragma once

#include "../../portable/resample_table.hpp"
#include "../device/packets.hpp"
#include "../legacy/legacy_pooling.hpp"

namespace tenon::detail {
namespace gpu {

/// What a cell is summed in.
template <class T>
using resampled = std::conditional_t<Floating<T>, computed<T>, int64_t>;

template <class Number>
struct device_run {
  int64_t offset;
  int count;
  Number weight;
};

template <class Number>
struct device_table {
  int64_t size;  ///< of the output
  int64_t inner;
  int64_t in_size;
  int64_t extents[max_spatial_rank];
  int64_t pitch[max_spatial_rank];
  const int64_t* starts[max_spatial_rank];
  const device_run<Number>* runs;
};

template <int Axis, int Count, class T, class Number>
__device__ packet<Number, Count> weigh(const T* x, const device_table<Number>& table,
                                       const int64_t (&cell)[max_spatial_rank][2]) {
  packet<Number, Count> all{};
  if constexpr (Axis == max_spatial_rank) {
    all = converted<Number>(*reinterpret_cast<const packet<T, Count>*>(x));
  } else {
#pragma unroll 1
    for (int64_t next = cell[Axis][0]; next < cell[Axis][1]; ++next) {
      const device_run<Number> run = table.runs[next];
      packet<Number, Count> some{};
#pragma unroll(Axis + 1 == max_spatial_rank ? 2 : 1)
      for (int place = 0; place < run.count; ++place) {
        const auto term = weigh<Axis + 1, Count>(x + run.offset + place * table.pitch[Axis], table, cell);
        for (int lane = 0; lane < Count; ++lane) some.items[lane] += term.items[lane];
      }
      for (int lane = 0; lane < Count; ++lane) all.items[lane] += run.weight * some.items[lane];
    }
  }
  return all;
}

/// A thread takes `Count` neighbouring channels of one pixel. The axes before `First` have one cell.
template <class T, int Count, int First>
__global__ void resample_cells(const T* x, T* y, const __grid_constant__ device_table<resampled<T>> table) {
  await_inputs();
  for (int64_t element = grid_position() * Count; element < table.size; element += grid_size() * Count) {
    int64_t rest = element;
    const int64_t channel = peel(rest, table.inner);
    int64_t cell[max_spatial_rank][2]{};
#pragma unroll
    for (int axis = max_spatial_rank - 1; axis >= First; --axis) {
      const int64_t* start = table.starts[axis] + peel(rest, table.extents[axis]);
      cell[axis][0] = start[0];
      cell[axis][1] = start[1];
    }
    *reinterpret_cast<packet<T, Count>*>(y + element) =
        converted<T>(weigh<First, Count>(x + rest * table.in_size + channel, table, cell));
  }
}

template <class T>
class resample final : public launcher {
  using number = resampled<T>;

 public:
  [[TENON_COLD]] resample(const resample_table& table, int axis_count, const problem& task)
      : device_(device_context::of(task)),
        starts_(table.starts.size() * sizeof(int64_t), device_.where),
        runs_(table.runs.size() * sizeof(device_run<number>), device_.where),
        table_{task.out[0].size(),
               table.inner,
               table.in_size,
               {},
               {},
               {},
               static_cast<const device_run<number>*>(runs_.data)},
        wide_(table.inner % 4 == 0 && axis_count < max_spatial_rank) {
    std::vector<device_run<number>> runs;
    for (int axis = max_spatial_rank - 1; axis >= 0; --axis) {
      table_.extents[axis] = table.extents[axis];
      table_.pitch[axis] = table.pitch[axis];
      table_.starts[axis] = static_cast<const int64_t*>(starts_.data) + table.first_start[axis];
      while (std::ssize(runs) < table.starts[static_cast<size_t>(table.first_start[axis] + table.extents[axis])]) {
        const cell_run& run = table.runs[runs.size()];
        runs.push_back({run.first * table.pitch[axis], static_cast<int>(run.count), static_cast<number>(run.weight)});
      }
    }
    copy_bytes(starts_.data, device_.where, table.starts.data(), host, starts_.bytes);
    copy_bytes(runs_.data, device_.where, runs.data(), host, runs_.bytes);
  }

  void run(const buffers& data) override {
    launch(wide_ ? resample_cells<T, 4, 1> : resample_cells<T, 1, 0>, {blocks_for(table_.size / (wide_ ? 4 : 1))},
           device_.stream(), data.input<T>(0), data.output<T>(), table_);
  }

 private:
  device_context& device_;
  block starts_;
  block runs_;
  device_table<number> table_;
  bool wide_;
};

}  // namespace gpu

template <bool Pools>
struct kernel<op::any_resample<Pools>, backend::cudnn_t> {
  static void arrange(const op::any_resample<Pools>& op, span<geometry> in, span<geometry> out) {
    Pools ? arranged<channels_last>::arrange(in, out) : resample_arrangement<Pools>::arrange(op, in, out);
  }

  template <class X>
  static launcher_ptr prepare(const op::any_resample<Pools>& op, const problem& task) {
    using T = element_t<X>;
    if constexpr (Pools) {
      verdict unused;
      const sliding window = op.window_for(unused, task.in[0].rank());
      if (gpu::has_legacy_pooling<T>(window, (op.backward ? task.out : task.in)[0],
                                     (op.backward ? task.in : task.out)[0], task.options)) {
        using mode = cudnn::pooling_mode;
        return gpu::legacy_pooling<T>(op.counts_padding ? mode::average : mode::average_excluding_padding, window,
                                      op.backward, task);
      }
    }
    const resample_table table = resample_arrangement<Pools>::table_of(op, task);
    if (const geometry view = table.as_repetition(); view.rank() > 0)
      return task.device.copier(view, laid_out<row_major>(view.extents), sizeof(T), false);
    return new gpu::resample<T>(table, op.axis_count(task.in[0].rank()), task);
  }
};

}  // namespace tenon::detail
