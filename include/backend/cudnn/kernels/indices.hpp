#pragma once

#include "../device/chores.hpp"
#include "../device/grid.hpp"
#include "../device/packets.hpp"

namespace tenon::detail {
namespace gpu {

/// An item is a few indices, which are so many `items` apart.
template <class Index>
struct check_indices {
  static constexpr int few = 8;

  void bind(const buffers& data) {
    in = data.input<Index>(0);
    out = copies ? data.output<int64_t>() : nullptr;
  }

  __device__ void operator()(int64_t /*outer*/, int64_t first, int64_t /*end*/) const {
    Index held[few];
    for_lanes<few>([&](int round) { held[round] = in[lesser(first + round * items, count - 1)]; });
    for_lanes<few>([&](int round) {
      const int64_t position = first + round * items;
      if (position >= count) return;
      if (out != nullptr) out[position] = check.holds(held[round]) ? int64_t{held[round]} : -1;
      if (!check.holds(held[round])) report_index(faults, check, held[round], position);
    });
  }

  int64_t count;
  int64_t items;
  bool copies;
  index_check check;
  fault_site faults;
  const Index* in = nullptr;
  int64_t* out = nullptr;
};

}  // namespace gpu

template <>
struct kernel<op::checked_indices, backend::cudnn_t> {
  template <class Indices, class... Like>
  static launcher_ptr prepare(const op::checked_indices& op, const problem& task) {
    using checker = gpu::check_indices<element_t<Indices>>;
    const int64_t count = task.in[0].size();
    const checker body{count, divide_up(count, count > 1 << 16 ? checker::few : 1), !task.fuses("in place"),
                       op.for_problem(task), gpu::device_context::of(task).faults()};
    launcher_ptr made = make_portable<backend::cudnn_t>(task, body, {1, body.items});
    if (std::is_same_v<element_t<Indices>, int64_t> && count <= chore::most_items)
      made->chore = {chore::check, count, 0, body.check.wording, body.check.bound, body.check.least};
    return made;
  }
};

}  // namespace tenon::detail
