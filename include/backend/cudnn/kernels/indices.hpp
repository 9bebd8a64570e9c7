#pragma once

#include "../device/grid.hpp"

namespace tenon::detail {
namespace gpu {

/// Makes this call skip its effects. The first thread to do so leaves the record, unless an earlier call's is still
/// there.
__device__ inline void report_index(const fault_site& site, const index_check& check, int64_t index, int64_t position) {
  if (atomicExch(site.in_this_call, 1) != 0) return;
  volatile fault_record& record = *site.record;
  if (record.filled != 0) return;
  record.wording = check.wording;
  record.index = index;
  record.position = position;
  record.bound = check.bound;
  __threadfence_system();
  record.filled = 1;
}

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
    return make_portable<backend::cudnn_t>(task, body, {1, task.in[0].size()});
  }
};

}  // namespace tenon::detail
