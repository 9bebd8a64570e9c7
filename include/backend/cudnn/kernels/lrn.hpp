#pragma once

#include "../../portable/lrn.hpp"
#include "../device/grid.hpp"
#include "../legacy/library_call.hpp"

namespace tenon::detail {
namespace gpu {

/// Null where cuDNN lacks the case. For an even size its window reaches the other way from PyTorch's.
template <class T>
[[TENON_COLD]] launcher_ptr library_lrn(const lrn_options& options, int64_t size, const problem& task) {
  const axes& x = task.in[0].extents;
  if (size % 2 == 0 || size > CUDNN_LRN_MAX_N ||
      !(options.k >= CUDNN_LRN_MIN_K && options.beta >= CUDNN_LRN_MIN_BETA) || !fits_descriptor<T>(task.in[0])) {
    return nullptr;
  }
  handle_cache& handles = device_context::of(task).handles;
  const cudnn::tensor_descriptor subject = channels_last_descriptor<T>(axes_of(x[0], x[1], x.product(2, x.rank)));
  const auto layout = handles(subject);
  const auto window = handles(cudnn::lrn_descriptor{size, options.alpha, options.beta, options.k});
  return new library_call(
      task, subject, [=, backward = task.in.size() > 1](const call_context& with, const buffers& data) {
        constexpr cudnnLRNMode_t mode = CUDNN_LRN_CROSS_CHANNEL_DIM1;
        if (!backward) {
          return check_with(cudnnLRNCrossChannelForward(with.library, *window, mode, with.one, *layout, data.in[0],
                                                        with.zero, *layout, data.out[0]),
                            "cudnnLRNCrossChannelForward", *window, *layout);
        }
        check_with(cudnnLRNCrossChannelBackward(with.library, *window, mode, with.one, *layout, data.in[1], *layout,
                                                data.in[2], *layout, data.in[0], with.zero, *layout, data.out[0]),
                   "cudnnLRNCrossChannelBackward", *window, *layout);
      });
}

}  // namespace gpu

template <>
struct kernel<op::any_lrn, backend::cudnn_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_lrn& op, const problem& task) {
    if (launcher_ptr call = gpu::library_lrn<element_t<X>>(op.options, op.size, task)) return call;
    return portable_lrn<element_t<X>, backend::cudnn_t>(op.options, op.size, task);
  }
};

}  // namespace tenon::detail
