#pragma once

#include "../../../dsl/ops/quantized/int8.hpp"
#include "../device/device_context.hpp"
#include "../legacy/legacy_conv.hpp"
#include "../versions/version_traits.hpp"

namespace tenon::detail {
namespace gpu {

/// Capabilities are counted as 10 * major + minor.
inline void require_blocks(int lanes, int capability) {
  const int needed = lanes == 4 ? 61 : 72;
  if (capability >= needed) return;
  fail<device_error>({"channels_blocked<", lanes, "> needs a GPU of compute capability ", needed / 10, ".", needed % 10,
                      " or more, but this one has ", capability / 10, ".", capability % 10});
}

/// cuDNN's fused convolution over NCHW_VECT_C: y from (x, w, bias[, side]).
template <class Traits>
[[TENON_COLD]] launcher_ptr plan_blocked_conv(const conv_problem& described, double scale, const int8_options& options,
                                              const problem& task) {
  using fused = fused_legacy_conv<Traits>;
  device_context& device = device_context::of(task);
  const legacy_operands<Traits> on(device.cudnn_handle(), described, false, device.handles);
  size_t bytes = 0;
  check(cudnnGetConvolutionForwardWorkspaceSize(on.library, on.x->get(), on.w->get(), on.conv->get(), on.y->get(),
                                                late<Traits>(fused::algorithm), &bytes),
        "cudnnGetConvolutionForwardWorkspaceSize", on.subject);
  if (bytes > task.options.workspace_limit) {
    fail<device_error>(
        {"workspace_limit is ", task.options.workspace_limit, " bytes, but ", bytes, " are needed for ", on.subject});
  }
  launcher_ptr made = new fused(
      on, describe_tensor(cudnn::data_type::float32, cudnn::tensor_format::nchw, axes_of(1, described.y.extents[1])),
      options.low == 0 ? cudnn::activation_mode::relu : cudnn::activation_mode::identity, bytes, device.handles, scale,
      task.in.size() > 3 ? options.side_scale : 0);
  made->note = on.subject + "; fused legacy implicit_precomp_gemm";
  return made;
}

}  // namespace gpu

template <int Lanes>
struct kernel<op::any_int8_blocks<Lanes>, backend::cudnn_t> {
  template <class Traits = cudnn::header_traits>
  static launcher_ptr prepare(const op::any_int8_blocks<Lanes>& op, const problem& task) {
    constexpr cudnn::data_type type = cudnn::data_type_of<std::int8_t, channels_blocked<Lanes>>;
    constexpr cudnn::tensor_format format = cudnn::format_of<channels_blocked<Lanes>>;
    Traits::template require<Lanes == 4 ? cudnn::feature::int8 : cudnn::feature::int8x32>();
    gpu::require_blocks(Lanes, gpu::device_context::of(task).installed.capability);

    const auto whole = [](const geometry& blocks) { return op::join_channels::joined(blocks.extents); };
    const axes w = whole(task.in[1]);
    cudnn::convolution_descriptor window = describe_convolution<std::int8_t>(op.settings_for(w));
    window.type = type;
    return gpu::plan_blocked_conv<Traits>({conv_pass::forward,
                                           describe_tensor(type, format, whole(task.in[0]), Lanes),
                                           {type, format, padded_with(w, least_descriptor_rank, 1)},
                                           describe_tensor(type, format, whole(task.out[0]), Lanes),
                                           window},
                                          op.scale, op.options, task);
  }
};

}  // namespace tenon::detail
