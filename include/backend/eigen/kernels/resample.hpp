#pragma once

#include "../../portable/resample_table.hpp"
#include "../simd/lanes.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

template <class T>
class resample final : public launcher {
 public:
  [[TENON_COLD]] resample(resample_table table, const problem& task)
      : table_(std::move(table)),
        rows_(task, {table_.outer * table_.extents[0] * table_.extents[1], table_.extents[2],
                     table_.inner * (2 + table_.in_size / table_.out_size)}) {}

  void run(const buffers& data) override {
    rows_([&](int64_t row, int64_t first, int64_t end) { compute(data, row, first, end); });
  }

 private:
  using cell = span<const cell_run>[max_spatial_rank];

  [[nodiscard]] span<const cell_run> runs_of(int axis, int64_t place) const {
    const int64_t* start = table_.starts.data() + table_.first_start[axis] + place;
    return {table_.runs.data() + start[0], static_cast<size_t>(start[1] - start[0])};
  }

  [[gnu::flatten]] void compute(const buffers& data, int64_t row, int64_t first, int64_t end) const {
    const auto [deep, high, wide] = table_.extents;
    const T* x = data.input<T>(0) + row / high / deep * table_.in_size;
    cell runs{runs_of(0, row / high % deep), runs_of(1, row % high)};
    for (; first < end; ++first) {
      runs[2] = runs_of(2, first);
      T* y = data.output<T>() + (row * wide + first) * table_.inner;
      sweep<T>(table_.inner,
               [&]<class V>(V /*zero*/, int64_t channel) { store(total<V, 0>(x + channel, runs), y + channel); });
    }
  }

  template <class V, int Axis>
  V total(const T* x, const cell& runs) const {
    if constexpr (Axis == max_spatial_rank) {
      return load<V>(x);
    } else {
      V all(0);
      for (const cell_run& run : runs[Axis]) {
        V some(0);
        for (int64_t place = run.first; place < run.first + run.count; ++place) {
          some = static_cast<V>(some + total<V, Axis + 1>(x + place * table_.pitch[Axis], runs));
        }
        if constexpr (std::is_floating_point_v<T>) some = some * V(run.weight);
        all = static_cast<V>(all + some);
      }
      return all;
    }
  }

  resample_table table_;
  grid<backend::eigen_t> rows_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <bool Pools>
struct kernel<op::any_resample<Pools>, backend::eigen_t> : resample_arrangement<Pools> {
  template <class X>
  static launcher_ptr prepare(const op::any_resample<Pools>& op, const problem& task) {
    return new cpu::resample<element_t<X>>(kernel::table_of(op, task), task);
  }
};

}  // namespace tenon::detail
