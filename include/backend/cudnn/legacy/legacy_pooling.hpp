#pragma once

#include "library_call.hpp"

namespace tenon::detail::gpu {

/// Whether the legacy path pools x to y with cuDNN, which has no dilation, unequal padding or ceil mode.
template <class T>
[[TENON_COLD]] bool has_legacy_pooling(const sliding& window, const geometry& x, const geometry& y,
                                       const program_options& options) {
  bool has = takes_legacy_path(options) && fits_descriptor<T>(x) && fits_descriptor<T>(y) && !window.is_dilated();
  for (int axis = 0; axis < window.rank; ++axis) {
    const slide& along = window.along[axis];
    verdict unused;
    has &= along.before == along.after && along.stride <= largest_legacy_number &&
           along.positions(unused, x.extents[axis + 2], false) == y.extents[axis + 2];
  }
  return has;
}

/// Over channels-last or row-major data. `mode` is one of the averages.
template <class T>
[[TENON_COLD]] launcher_ptr legacy_pooling(cudnn::pooling_mode mode, const sliding& window, bool backward,
                                           const problem& task) {
  handle_cache& handles = device_context::of(task).handles;
  const bool is_row_major = task.in[0].is_row_major() && task.out[0].is_row_major();
  const auto described = [&](const geometry& layout) {
    return describe_tensor(cudnn::data_type_of<T>,
                           is_row_major ? cudnn::tensor_format::nchw : cudnn::tensor_format::nhwc, layout.extents);
  };
  const cudnn::tensor_descriptor subject = described((backward ? task.out : task.in)[0]);
  const auto x = handles(subject);
  const auto y = handles(described((backward ? task.in : task.out)[0]));
  const auto pool = handles(cudnn::pooling_descriptor{
      mode, field_of(window, &slide::size), field_of(window, &slide::before), field_of(window, &slide::stride)});
  return new library_call(task, subject, [=](const call_context& with, const buffers& data) {
    if (!backward) {
      return check_with(cudnnPoolingForward(with.library, *pool, with.one, *x, data.in[0], with.zero, *y, data.out[0]),
                        "cudnnPoolingForward", *pool, *x);
    }
    // An average reads neither x nor y, but older versions want addresses for them.
    check_with(cudnnPoolingBackward(with.library, *pool, with.one, *y, data.in[0], *y, data.in[0], *x, data.out[0],
                                    with.zero, *x, data.out[0]),
               "cudnnPoolingBackward", *pool, *x);
  });
}

}  // namespace tenon::detail::gpu
