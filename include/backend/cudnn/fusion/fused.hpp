#pragma once

#include "../../portable/grid.hpp"
#include "generated.hpp"
#include "source.hpp"

namespace tenon::detail {

template <>
struct kernel<op::fused, backend::cudnn_t> {
  [[TENON_COLD]] static launcher_ptr prepare(const op::fused& op, const problem& task) {
    const int64_t multiprocessors = gpu::device_context::of(task).multiprocessors();
    const size_t count = task.in.size() + task.out.size();
    launcher_ptr all;
    for (const fused_region& region : op.regions) {
      const launcher_ptr next = new gpu::generated_launcher(gpu::region_source(region, count, multiprocessors), task);
      all = all ? launcher_ptr(new in_turn(all, next)) : next;
    }
    all->signature = op.signature();
    return all;
  }
};

}  // namespace tenon::detail
