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
  int64_t items;
  int64_t outer;
  int64_t inner;
  int64_t in_size;
  int64_t out_size;
  int lanes;  ///< that share an item's innermost runs
  int64_t extents[max_spatial_rank];
  int64_t pitch[max_spatial_rank];
  const int64_t* starts[max_spatial_rank];
  const device_run<Number>* runs;
};

/// `fetch(offset)` gives `Count` cells.
template <int Axis, int Count, class Number, class Fetch>
__device__ packet<Number, Count> weigh(const Fetch& fetch, int64_t offset, const device_table<Number>& table,
                                       const int64_t (&cell)[max_spatial_rank][2]) {
  packet<Number, Count> all{};
  if constexpr (Axis == max_spatial_rank) {
    all = converted<Number>(fetch(offset));
  } else {
    const int lanes = Axis + 1 == max_spatial_rank ? table.lanes : 1;
#pragma unroll 1
    for (int64_t next = cell[Axis][0]; next < cell[Axis][1]; ++next) {
      const device_run<Number> run = table.runs[next];
      packet<Number, Count> some{};
#pragma unroll(Axis + 1 == max_spatial_rank ? 2 : 1)
      for (int place = own_lane() & (lanes - 1); place < run.count; place += lanes) {
        const auto term = weigh<Axis + 1, Count>(fetch, offset + run.offset + place * table.pitch[Axis], table, cell);
        for (int lane = 0; lane < Count; ++lane) some.items[lane] += term.items[lane];
      }
      for (int lane = 0; lane < Count; ++lane) all.items[lane] += run.weight * some.items[lane];
    }
  }
  return all;
}

/// An item is `Count` cells that have the same sources: neighbouring channels of one pixel if it is `Wide`, which has
/// at most two axes, and otherwise one cell of neighbouring planes.
template <class T, int Count, bool Wide>
__global__ void resample_cells(const T* x, T* y, const __grid_constant__ device_table<resampled<T>> table) {
  constexpr int first_axis = Wide ? 1 : 0;
  await_inputs();
  for (int64_t thread = grid_position(); thread < table.items * table.lanes; thread += grid_size()) {
    const int64_t item = table.lanes > 1 ? thread / warp_threads : thread;
    int64_t rest = Wide ? item * Count : item;
    const int64_t channel = table.inner == 1 ? 0 : peel(rest, table.inner);
    int64_t cell[max_spatial_rank][2]{};
#pragma unroll
    for (int axis = max_spatial_rank - 1; axis >= first_axis; --axis) {
      const int64_t* start = table.starts[axis] + (table.extents[axis] == 1 ? 0 : peel(rest, table.extents[axis]));
      cell[axis][0] = start[0];
      cell[axis][1] = start[1];
    }
    const int64_t plane = Wide ? rest : rest * Count;
    const T* const from = x + plane * table.in_size + channel;
    const auto fetch = [&](int64_t offset) {
      packet<T, Count> own{};
      if constexpr (Wide) {
        own = load<Count>(from + offset, 0);
      } else {
        for_lanes<Count>([&](int lane) {
          if (plane + lane < table.outer) own.items[lane] = from[lane * table.in_size + offset];
        });
      }
      return own;
    };
    auto all = weigh<first_axis, Count>(fetch, 0, table, cell);
    if (table.lanes > 1) {
      for (auto& each : all.items) each = lane_sum(each, warp_threads);
      if (own_lane() > 0) continue;
    }
    if constexpr (Wide) {
      store(y, item, converted<T>(all));
    } else {
      for_lanes<Count>([&](int lane) {
        if (plane + lane < table.outer)
          y[item + (plane + lane - rest) * table.out_size] = static_cast<T>(all.items[lane]);
      });
    }
  }
}

template <class T>
class resample final : public launcher {
  using number = resampled<T>;
  static constexpr int channels = sizeof(T) == 2 ? 8 : 4;
  static constexpr int planes = 32 / sizeof(number);

 public:
  [[TENON_COLD]] resample(const resample_table& table, int axis_count, const problem& task)
      : device_(device_context::of(task)),
        starts_(table.starts.size() * sizeof(int64_t), device_.where),
        runs_(table.runs.size() * sizeof(device_run<number>), device_.where),
        wide_(table.inner % channels == 0 && axis_count < max_spatial_rank),
        table_{wide_ ? task.out[0].size() / channels : divide_up(table.outer, planes) * table.out_size,
               table.outer,
               table.inner,
               table.in_size,
               table.out_size,
               1,
               {},
               {},
               {},
               static_cast<const device_run<number>*>(runs_.data)} {
    std::vector<device_run<number>> runs;
    for (int axis = max_spatial_rank - 1; axis >= 0; --axis) {
      table_.extents[axis] = table.extents[axis];
      table_.pitch[axis] = table.pitch[axis];
      table_.starts[axis] = static_cast<const int64_t*>(starts_.data) + table.first_start[axis];
      while (std::ssize(runs) < table.starts[static_cast<size_t>(table.first_start[axis] + table.extents[axis])]) {
        const cell_run& run = table.runs[runs.size()];
        if (axis + 1 == max_spatial_rank && run.count >= 16 && table_.items <= 1 << 14) table_.lanes = warp_threads;
        runs.push_back({run.first * table.pitch[axis], static_cast<int>(run.count), static_cast<number>(run.weight)});
      }
    }
    copy_bytes(starts_.data, device_.where, table.starts.data(), host, starts_.bytes);
    copy_bytes(runs_.data, device_.where, runs.data(), host, runs_.bytes);
  }

  void run(const buffers& data) override {
    launch(wide_ ? resample_cells<T, channels, true> : resample_cells<T, planes, false>,
           {blocks_for(table_.items * table_.lanes)}, device_.stream(), data.input<T>(0), data.output<T>(), table_);
  }

 private:
  device_context& device_;
  block starts_;
  block runs_;
  bool wide_;
  device_table<number> table_;
};

}  // namespace gpu

template <bool Pools>
struct kernel<op::any_resample<Pools>, backend::cudnn_t> {
  /// A pooling goes by channels last, as convolutions do, unless all that it meets is row-major.
  static void arrange(const op::any_resample<Pools>& op, span<geometry> in, span<geometry> out) {
    const geometry& x = in[op.backward ? 1 : 0];
    Pools && !(in[0].is_row_major() && x.is_row_major()) ? arranged<channels_last>::arrange(in, out)
                                                         : resample_arrangement<Pools>::arrange(op, in, out);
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
