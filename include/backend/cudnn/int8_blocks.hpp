#pragma once

#include "../../dsl/ops/int8.hpp"
#include "device_context.hpp"
#include "legacy_passes.hpp"
#include "version_traits.hpp"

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
class blocked_conv final : public launcher {
 public:
  [[gnu::cold]] blocked_conv(const conv_problem& described, double scale, const int8_options& options,
                             const problem& task)
      : on_(device_context::of(task).cudnn_handle(), described, false, device_context::of(task).handles),
        has_side_(task.in.size() > 3),
        scale_(static_cast<float>(scale)),
        side_scale_(has_side_ ? static_cast<float>(options.side_scale) : 0) {
    handle_cache& handles = device_context::of(task).handles;
    bias_ = handles(
        describe_tensor(cudnn::data_type::float32, cudnn::tensor_format::nchw, axes_of(1, described.y.extents[1])));
    activation_ = handles(cudnn::activation_descriptor{
        options.low == 0 ? cudnn::activation_mode::relu : cudnn::activation_mode::identity, 0, false});
    check(cudnnGetConvolutionForwardWorkspaceSize(on_.library, on_.x->get(), on_.w->get(), on_.conv->get(),
                                                  on_.y->get(), late<Traits>(algorithm), &workspace_bytes),
          "cudnnGetConvolutionForwardWorkspaceSize", on_.subject);
    if (workspace_bytes > task.options.workspace_limit) {
      fail<device_error>({"workspace_limit is ", task.options.workspace_limit, " bytes, but ", workspace_bytes,
                          " are needed for ", on_.subject});
    }
    note = on_.subject + "; fused legacy implicit_precomp_gemm";
  }

  void run(const buffers& data) override {
    // The side input must be given even when its factor is 0.
    check(
        cudnnConvolutionBiasActivationForward(on_.library, &scale_, on_.x->get(), data.in[0], on_.w->get(), data.in[1],
                                              on_.conv->get(), late<Traits>(algorithm), data.workspace, workspace_bytes,
                                              &side_scale_, on_.y->get(), has_side_ ? data.in[3] : data.out[0],
                                              bias_->get(), data.in[2], activation_->get(), on_.y->get(), data.out[0]),
        "cudnnConvolutionBiasActivationForward", on_.subject);
  }

 private:
  static constexpr auto algorithm = cudnn::forward_algorithm::implicit_precomp_gemm;

  legacy_operands<Traits> on_;
  bool has_side_;
  float scale_;
  float side_scale_;
  handle_cache::entry_for<cudnn::tensor_descriptor> bias_;
  handle_cache::entry_for<cudnn::activation_descriptor> activation_;
};

}  // namespace gpu

template <int Lanes, class Plain>
struct kernel<op::int8_blocks<Lanes, Plain>, backend::cudnn_t> {
  using takes_blocks = void;

  template <class X, class... Rest, class Traits = cudnn::header_traits>
  static launcher_ptr prepare(const op::int8_blocks<Lanes, Plain>& op, const problem& task) {
    constexpr cudnn::data_type type = cudnn::data_type_of<std::int8_t, channels_blocked<Lanes>>;
    constexpr cudnn::tensor_format format = cudnn::format_of<channels_blocked<Lanes>>;
    Traits::template require<Lanes == 4 ? cudnn::feature::int8 : cudnn::feature::int8x32>();
    int major_part = 0;
    int minor_part = 0;
    gpu::check(cudaDeviceGetAttribute(&major_part, cudaDevAttrComputeCapabilityMajor, task.device.where.device),
               "cudaDeviceGetAttribute");
    gpu::check(cudaDeviceGetAttribute(&minor_part, cudaDevAttrComputeCapabilityMinor, task.device.where.device),
               "cudaDeviceGetAttribute");
    gpu::require_blocks(Lanes, 10 * major_part + minor_part);

    const auto whole = [](const geometry& blocks) { return op::join_channels::joined(blocks.extents); };
    const axes w = whole(task.in[1]);
    cudnn::convolution_descriptor window = describe_convolution<std::int8_t>(Plain::settings::of(w));
    window.type = type;
    return new gpu::blocked_conv<Traits>({conv_pass::forward,
                                          describe_tensor(type, format, whole(task.in[0]), Lanes),
                                          {type, format, padded_with(w, least_descriptor_rank, 1)},
                                          describe_tensor(type, format, whole(task.out[0]), Lanes),
                                          window},
                                         op.scale, op.options, task);
  }
};

}  // namespace tenon::detail
