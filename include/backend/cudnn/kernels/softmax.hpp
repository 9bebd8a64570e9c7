#pragma once

#include "../../../dsl/ops/softmax.hpp"
#include "../conv/conv_problem.hpp"
#include "../device/device_context.hpp"

namespace tenon::detail {
namespace gpu {

/// cuDNN's softmax over the channels of [outer, length, inner, 1]. Past its 2^31 elements it takes several calls.
class softmax final : public launcher {
 public:
  softmax(cudnn::data_type type, const reduction_extents& size, bool logarithm, device_context& device)
      : library_(device.cudnn_handle()),
        type_(type),
        algorithm_(logarithm ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE),
        outer_(size.outer),
        at_once_(lesser(size.outer, greater(largest_legacy_number / (size.length * size.inner), 1))),
        slab_bytes_(size.length * size.inner * size_of(type)) {
    const auto describe = [&](int64_t outer) {
      return describe_tensor(type, cudnn::tensor_format::nchw, axes_of(outer, size.length, size.inner));
    };
    whole_ = device.handles(describe(at_once_));
    last_ = device.handles(describe((outer_ - 1) % at_once_ + 1));
    // For long or strided lines, cuDNN subtracts peak + log(total) in one step, where a huge peak swallows the rest.
    // That only shifts the line, so a second pass puts it right.
    if (logarithm) workspace_bytes = static_cast<size_t>(at_once_ * slab_bytes_);
    note = "cuDNN, " + to_string(describe(at_once_));
  }

  void run(const buffers& data) override {
    for (int64_t first = 0; first < outer_; first += at_once_) {
      cudnnTensorDescriptor_t layout = (first + at_once_ < outer_ ? whole_ : last_)->get();
      const void* x = data.input<std::byte>(0) + first * slab_bytes_;
      if (workspace_bytes > 0) call(layout, x, data.workspace);
      call(layout, workspace_bytes > 0 ? data.workspace : x, data.output<std::byte>() + first * slab_bytes_);
    }
  }

 private:
  void call(cudnnTensorDescriptor_t layout, const void* x, void* y) const {
    check(cudnnSoftmaxForward(library_, algorithm_, CUDNN_SOFTMAX_MODE_CHANNEL, scalar_for(type_, true), layout, x,
                              scalar_for(type_, false), layout, y),
          "cudnnSoftmaxForward", note);
  }

  cudnnHandle_t library_;
  cudnn::data_type type_;
  cudnnSoftmaxAlgorithm_t algorithm_;
  int64_t outer_;
  int64_t at_once_;
  int64_t slab_bytes_;
  handle_cache::entry_for<cudnn::tensor_descriptor> whole_;
  handle_cache::entry_for<cudnn::tensor_descriptor> last_;
};

}  // namespace gpu

template <>
struct kernel<op::any_softmax, backend::cudnn_t> : softmax_arrangement {
  template <class X>
  static launcher_ptr prepare(const op::any_softmax& op, const problem& task) {
    return new gpu::softmax(cudnn::data_type_of<element_t<X>>, op.extents_of(task.in[0]), op.logarithm,
                            gpu::device_context::of(task));
  }
};

}  // namespace tenon::detail
