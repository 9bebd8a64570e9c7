#pragma once

#include "../../dsl/ops/windows/resample.hpp"

namespace tenon::detail {

/// A resampling over dense data that is [outer, three axes, inner], with the runs of each output cell worked out.
struct resample_table {
  using source_function = cell_sources (*)(const resampled_axis&, int64_t cell);

  /// The resampled axes must follow each other in memory, which they do in both layouts unless one is the channels.
  [[TENON_COLD]] static void arrange(int count, span<geometry> in, span<geometry> out) {
    const geometry& x = in[0];
    const bool last = x.rank() - count >= 2 && x.addresses_like(laid_out<channels_last>(x.extents));
    last ? arranged<channels_last>::arrange(in, out) : arranged<row_major>::arrange(in, out);
  }

  [[TENON_COLD]] resample_table(source_function sources, int count, bool backward, const geometry& x,
                                const geometry& y) {
    const int rank = x.rank();
    inner = count > 0 ? x.strides[rank - 1] : 1;
    in_size = out_size = inner;
    for (int back = 0; back < max_spatial_rank; ++back) {
      const int axis = max_spatial_rank - 1 - back;
      const int64_t from = back < count ? x.extents[rank - 1 - back] : 1;
      extents[axis] = back < count ? y.extents[rank - 1 - back] : 1;
      first_start[axis] = static_cast<int64_t>(starts.size());
      const resampled_axis along{rank, back, backward ? extents[axis] : from, backward ? from : extents[axis]};
      list(back < count ? sources : &unchanged, along, backward);
      pitch[axis] = in_size;
      in_size *= from;
      out_size *= extents[axis];
    }
    outer = y.size() / out_size;
  }

  /// Whether each cell of the output is one of the input.
  [[nodiscard, TENON_COLD]] bool only_copies() const {
    bool copies = static_cast<int64_t>(runs.size()) == extents[0] + extents[1] + extents[2];
    for (const cell_run& run : runs) copies &= run.count == 1 && run.weight == 1;
    for (size_t cell = 1; cell < starts.size(); ++cell) copies &= starts[cell] <= starts[cell - 1] + 1;
    return copies;
  }

  /// If it only repeats each cell a whole number of times: the input, under strides that do so. Otherwise of rank 0.
  [[nodiscard, TENON_COLD]] geometry as_repetition() const {
    geometry view{axes_of(outer), axes_of(in_size)};
    for (int axis = 0; axis < max_spatial_rank; ++axis) {
      const int64_t from = (axis == 0 ? in_size : pitch[axis - 1]) / greater(pitch[axis], 1);
      if (from == 0 || extents[axis] % from != 0) return {};
      const int64_t times = extents[axis] / from;
      for (int64_t cell = 0; cell < extents[axis]; ++cell) {
        const int64_t* const start = &starts[static_cast<size_t>(first_start[axis] + cell)];
        if (start[1] != start[0] + 1) return {};
        const cell_run& run = runs[static_cast<size_t>(start[0])];
        if (run.first != cell / times || run.count != 1 || run.weight != 1) return {};
      }
      view.extents.push_back(from), view.extents.push_back(times);
      view.strides.push_back(pitch[axis]), view.strides.push_back(0);
    }
    view.extents.push_back(inner), view.strides.push_back(1);
    return view;
  }

  int64_t outer = 1;
  int64_t inner = 1;
  int64_t in_size = 1;  ///< of one item of `outer`
  int64_t out_size = 1;
  int64_t extents[max_spatial_rank]{};      ///< of the output
  int64_t pitch[max_spatial_rank]{};        ///< of the input
  int64_t first_start[max_spatial_rank]{};  ///< where each axis begins in `starts`
  vector<int64_t> starts;                   ///< where each cell begins in `runs`, and then where the last ends
  vector<cell_run> runs;

 private:
  /// A run is summed by itself, so that a long sum doesn't stall.
  static constexpr int64_t longest_run = 1024;

  static cell_sources unchanged(const resampled_axis& /*axis*/, int64_t cell) { return one_run({cell, 1}); }

  static void extend(vector<cell_run>& cell, int64_t source, double weight) {
    if (!cell.empty() && cell.back().first + cell.back().count == source && cell.back().weight == weight &&
        cell.back().count < longest_run) {
      ++cell.back().count;
    } else {
      cell.push_back({source, 1, weight});
    }
  }

  [[TENON_COLD]] void list(source_function sources, const resampled_axis& along, bool backward) {
    const vector<vector<cell_run>> cells(static_cast<size_t>(backward ? along.in : along.out));
    for (int64_t cell = 0; cell < along.out; ++cell) {
      for (const cell_run& run : sources(along, cell)) {
        for (int64_t source = run.first; source < run.first + run.count; ++source) {
          extend(cells[static_cast<size_t>(backward ? source : cell)], backward ? cell : source, run.weight);
        }
      }
    }
    for (const vector<cell_run>& cell : cells) {
      starts.push_back(static_cast<int64_t>(runs.size()));
      for (const cell_run& run : cell) runs.push_back(run);
    }
    starts.push_back(static_cast<int64_t>(runs.size()));
  }
};

template <bool Pools>
struct resample_arrangement {
  static void arrange(const op::any_resample<Pools>& op, span<geometry> in, span<geometry> out) {
    resample_table::arrange(op.axis_count(in[0].rank()), in, out);
  }

  static resample_table table_of(const op::any_resample<Pools>& op, const problem& task) {
    return {op.sources, op.axis_count(task.in[0].rank()), op.backward, task.in[0], task.out[0]};
  }
};

}  // namespace tenon::detail
