#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "../../../dsl/runtime/arena.hpp"
#include "../device/device_context.hpp"

namespace tenon::detail::gpu {

/// Memory of a problem's sizes, on which its launchers can be run while planning.
class scratch_operands {
 public:
  explicit scratch_operands(const problem& task) : device_(device_context::of(task)), inputs_(task.in.size()) {
    for (const span<const geometry> layouts : {task.in, task.out}) {
      for (const geometry& layout : layouts) {
        if (blocks_.size() >= inputs_ && std::ranges::count(task.unread, blocks_.size() - inputs_) > 0) {
          blocks_.emplace_back();
          continue;
        }
        const auto bytes = static_cast<size_t>(layout.reach() * task.elements[blocks_.size()].size);
        const block& scratch = *blocks_.emplace_back(std::make_unique<block>(bytes, device_.where));
        // Small ordinary numbers in every floating type: zeros draw less power, and run faster than real data.
        check(cudaMemsetAsync(scratch.data, 0x3b, scratch.bytes, device_.stream()), "cudaMemsetAsync");
      }
    }
  }

  /// With the launcher's workspace and packed weights. They last until the next call.
  buffers ready_for(launcher& subject) {
    const auto workspace =
        static_cast<size_t>(round_up(static_cast<int64_t>(subject.workspace_bytes), arena_alignment));
    if (!spare_ || spare_->bytes < workspace + subject.packed_bytes) {
      spare_.emplace(workspace + subject.packed_bytes, device_.where);
    }
    addresses_.clear();
    for (const std::unique_ptr<block>& scratch : blocks_) addresses_.push_back(scratch ? scratch->data : nullptr);
    if (subject.packed_input >= 0) {
      void* const packed = static_cast<std::byte*>(spare_->data) + workspace;
      subject.pack({&addresses_[static_cast<size_t>(subject.packed_input)], &packed, nullptr});
      addresses_[static_cast<size_t>(subject.packed_input)] = packed;
    }
    return {addresses_.data(), addresses_.data() + inputs_, spare_->data};
  }

 private:
  device_context& device_;
  size_t inputs_;
  std::vector<std::unique_ptr<block>> blocks_;
  std::vector<void*> addresses_;
  std::optional<block> spare_;
};

}  // namespace tenon::detail::gpu
