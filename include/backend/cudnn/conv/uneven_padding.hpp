#pragma once

#include "../../../dsl/runtime/arena.hpp"
#include "../kernels/elementwise.hpp"
#include "conv_problem.hpp"

namespace tenon::detail::gpu {

/// The legacy calls pad both sides alike. This is the problem whose x has the surplus padding as cells of its own.
constexpr conv_problem with_even_padding(conv_problem task) {
  axes extents = task.x.extents;
  for (int axis = 0; axis < task.conv.stride.rank; ++axis) {
    int64_t& before = task.conv.padding_before[axis];
    extents[axis + 2] += greater(before, task.conv.padding_after[axis]) - lesser(before, task.conv.padding_after[axis]);
    before = lesser(before, task.conv.padding_after[axis]);
  }
  task.x = describe_tensor(task.x.type, task.x.format, extents);
  task.conv.padding_after = task.conv.padding_before;
  return task;
}

/// Runs a launcher for `with_even_padding(task)` on a longer copy of x, or of dx, in the workspace.
class unevenly_padded final : public launcher {
 public:
  unevenly_padded(launcher_ptr even, const conv_problem& task, device_context& device)
      : even_(std::move(even)), task_(task), device_(device) {
    const cudnn::tensor_descriptor longer = with_even_padding(task).x;
    const geometry own{task.x.extents, task.x.strides};
    const geometry inside{task.x.extents, longer.strides};
    const int size = size_of(task.x.type);
    for (int axis = 0; axis < task.conv.stride.rank; ++axis) {
      start_ +=
          greater(task.conv.padding_before[axis] - task.conv.padding_after[axis], 0) * longer.strides[axis + 2] * size;
    }
    lengthen_ = device.copier(own, inside, size, false);
    shorten_ = device.copier(inside, own, size, false);
    copy_bytes_ = static_cast<size_t>(round_up(longer.extents.product() * size, arena_alignment));
    workspace_bytes = copy_bytes_ + even_->workspace_bytes;
  }

  void run(const buffers& data) override {
    void* const x = task_.roles(data).x;
    void* const longer = data.workspace;
    void* const inside = static_cast<std::byte*>(longer) + start_;
    void* const rest = static_cast<std::byte*>(longer) + copy_bytes_;
    const bool writes_x = task_.pass == conv_pass::input_gradient;
    if (!writes_x || task_.epilogue.adds) {
      check(cudaMemsetAsync(longer, 0, copy_bytes_, device_.stream()), "cudaMemsetAsync");
      lengthen_->run({&x, &inside, nullptr});
    }
    void* const in[] = {writes_x ? data.in[0] : longer, data.in[1]};
    even_->run({in, writes_x ? &longer : data.out, rest});
    if (writes_x) shorten_->run({&inside, &x, nullptr});
  }

 private:
  launcher_ptr even_;
  conv_problem task_;
  device_context& device_;
  launcher_ptr lengthen_;
  launcher_ptr shorten_;
  size_t copy_bytes_ = 0;
  int64_t start_ = 0;  ///< of x in the copy, in bytes
};

}  // namespace tenon::detail::gpu
