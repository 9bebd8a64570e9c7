#pragma once

#include "../device/chores.hpp"
#include "../device/grid.hpp"

namespace tenon::detail {
namespace gpu {

template <class Index>
struct check_indices {
  void bind(const buffers& data) {
    in = data.input<Index>(0);
    out = data.output<int64_t>();
  }

  __device__ void operator()(int64_t /*outer*/, int64_t position, int64_t /*end*/) const {
    const int64_t index = in[position];
    out[position] = check.holds(index) ? index : -1;
    if (!check.holds(index)) report_index(faults, check, index, position);
  }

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
    const gpu::check_indices<element_t<Indices>> body{op.for_problem(task), gpu::device_context::of(task).faults()};
    launcher_ptr made = make_portable<backend::cudnn_t>(task, body, {1, task.in[0].size()});
    if (std::is_same_v<element_t<Indices>, int64_t> && task.in[0].size() <= chore::most_items)
      made->chore = {chore::check, task.in[0].size(), 0, body.check.wording, body.check.bound, body.check.least};
    return made;
  }
};

}  // namespace tenon::detail
