#pragma once

#include "../descriptors/descriptor_text.hpp"

namespace tenon::detail::gpu {

/// All that cuDNN is told about one pass of a convolution. x, w and y are those of the forward pass, or their
/// gradients.
struct conv_problem {
  conv_pass pass{};
  cudnn::tensor_descriptor x{};
  cudnn::filter_descriptor w{};
  cudnn::tensor_descriptor y{};
  cudnn::convolution_descriptor conv{};
  bool bias = false;
  detail::epilogue epilogue{};  ///< an activation, or else a sum with what the output holds
  bool term = false;            ///< the input after the bias is added before the activation

  /// What a tail applies to: x in a transposed convolution.
  [[nodiscard]] constexpr const cudnn::tensor_descriptor& tailed() const { return pass == conv_pass::forward ? y : x; }

  [[nodiscard]] constexpr cudnn::tensor_descriptor bias_layout() const {
    return describe_tensor(y.type, y.format, padded_with(axes_of(1, y.extents[1]), y.extents.rank, 1));
  }

  /// Whether a bias, a term or an activation follows the convolution itself.
  [[nodiscard]] constexpr bool has_epilogue() const { return bias || term || epilogue.clamps(); }

  [[nodiscard]] constexpr conv_problem without_epilogue() const {
    return {pass, x, w, y, conv, false, {.adds = epilogue.adds}};
  }

  struct addresses {
    void* x;
    void* w;
    void* y;
  };

  /// Sorts the buffers of a step by their roles.
  [[nodiscard]] addresses roles(const buffers& data) const {
    if (pass == conv_pass::forward) return {data.in[0], data.in[1], data.out[0]};
    if (pass == conv_pass::input_gradient) return {data.out[0], data.in[1], data.in[0]};
    return {data.in[0], data.out[0], data.in[1]};
  }
};

/// The compiler runs this on static extents, and the planner on dynamic ones.
template <class T, class Layout>
constexpr conv_problem describe_conv(conv_pass pass, const convolution& how, const axes& x, const axes& w,
                                     const axes& y) {
  constexpr cudnn::data_type type = cudnn::data_type_of<T>;
  constexpr cudnn::tensor_format format = cudnn::format_of<Layout>;
  return {pass,
          describe_tensor(type, format, x),
          {type, format, padded_with(w, least_descriptor_rank, 1)},
          describe_tensor(type, format, y),
          describe_convolution<T>(how)};
}

inline std::string to_string(const conv_problem& task) {
  constexpr const char* passes[] = {"forward", "backward data", "backward filter"};
  return text({"convolution ", passes[static_cast<int>(task.pass)], task.term ? " + term" : "",
               task.bias ? " + bias" : "", task.epilogue.adds ? " + add" : "",
               !task.epilogue.clamps()                   ? ""
               : task.epilogue.clamp == activation::relu ? " + relu"
                                                         : " + relu6",
               ", x ", to_string(task.x), ", w ", to_string(task.w), ", y ", to_string(task.y), ", ",
               to_string(task.conv)});
}

/// 0 and 1 as cuDNN's alpha and beta.
inline const void* scalar_for(cudnn::data_type type, bool one) {
  static constexpr float singles[] = {0, 1};
  static constexpr double doubles[] = {0, 1};
  return type == cudnn::data_type::float64 ? static_cast<const void*>(&doubles[one ? 1 : 0]) : &singles[one ? 1 : 0];
}

}  // namespace tenon::detail::gpu
