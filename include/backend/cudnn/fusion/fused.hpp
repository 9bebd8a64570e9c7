#pragma once

#include "source.hpp"

namespace tenon::detail {
namespace gpu {

/// A kernel that can't do the region after it, and then that region.
class with_region final : public launcher {
 public:
  [[TENON_COLD]] with_region(launcher_ptr first, const problem& own)
      : first_(std::move(first)), region_(source_of(own.after->regions, own.step()), own.step()) {
    workspace_bytes = std::max(first_->workspace_bytes, region_.workspace_bytes);
    packed_input = first_->packed_input;
    packs_next_too = first_->packs_next_too;
    packed_bytes = first_->packed_bytes;
    signature = first_->signature;
    note = first_->note + ", then generated";
    ends_in_region = true;
  }

  /// It does the region of `own`, if there is one.
  [[TENON_COLD]] static launcher_ptr finished(launcher_ptr first, const problem& own) {
    return own.after == nullptr || first->ends_in_region ? first : launcher_ptr(new with_region(std::move(first), own));
  }

  void pack(const buffers& data) override { first_->pack(data); }
  void warm() override { first_->warm(), region_.warm(); }
  void run(const buffers& data) override { first_->run(data), region_.run(data); }

 private:
  launcher_ptr first_;
  generated_launcher region_;
};

}  // namespace gpu

template <>
struct kernel<op::fused, backend::cudnn_t> {
  [[TENON_COLD]] static launcher_ptr prepare(const op::fused& op, const problem& task) {
    if (!op.first) {
      launcher_ptr made = new gpu::generated_launcher(gpu::source_of(op.regions, task), task);
      made->signature = op.signature();
      return made;
    }
    vector<element_kind> elements(task.elements.data(), op.first_inputs);
    elements.push_back(task.elements[task.in.size()]);
    const problem own{{task.in.data(), op.first_inputs},
                      {&op.first_output, 1},
                      task.epilogue,
                      task.options,
                      task.device,
                      elements,
                      {task.fused.data() + 1, op.first_fused},
                      {},
                      task.constants,
                      &op,
                      &task};
    return gpu::with_region::finished(op.first.type->prepare(op.first.attributes(), own), own);
  }
};

}  // namespace tenon::detail
