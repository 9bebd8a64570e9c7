#pragma once

#include <array>

#include "../device/status.hpp"

// Version 4 has neither type. The opaque structs have had these names ever since.
struct cudnnRNNStruct;
struct cudnnDropoutStruct;

namespace tenon::cudnn {

/// What cuDNN's setters want besides a descriptor.
struct handle_options {
  bool tf32 = false;
  cudnnHandle_t library = nullptr;        ///< for an RNN in versions 6 and 7
  cudnnDropoutStruct* dropout = nullptr;  ///< for an RNN: dropout between its layers, which only 8 and later do without

  friend bool operator==(const handle_options&, const handle_options&) = default;
};

}  // namespace tenon::cudnn

namespace tenon::detail::gpu {

/// Only for numbers that `demand` has passed.
inline std::array<int, max_rank> narrowed(const axes& numbers) {
  std::array<int, max_rank> result{};
  std::copy(numbers.begin(), numbers.end(), result.begin());
  return result;
}

/// The outcome of the calls that fill one descriptor: the first failure, if there was one.
struct call_status {
  cudnnStatus_t status;
  const char* call;
};

/// How each descriptor is made, filled and destroyed in each version.
template <class Descriptor, class Traits>
struct setter;

template <class Traits>
struct setter<cudnn::tensor_descriptor, Traits> {
  using raw = cudnnTensorDescriptor_t;
  static call_status create(raw* made) { return {cudnnCreateTensorDescriptor(made), "cudnnCreateTensorDescriptor"}; }
  static void destroy(raw target) { cudnnDestroyTensorDescriptor(target); }

  static call_status set(raw target, const cudnn::tensor_descriptor& tensor, const cudnn::handle_options& /*options*/) {
    const auto extents = narrowed(tensor.extents);
    if constexpr (Traits::has(cudnn::feature::int8)) {
      if (tensor.format == cudnn::tensor_format::nchw_vect_c) {
        return {cudnnSetTensorNdDescriptorEx(target, late<Traits>(tensor.format), late<Traits>(tensor.type),
                                             tensor.extents.rank, extents.data()),
                "cudnnSetTensorNdDescriptorEx"};
      }
    }
    return {cudnnSetTensorNdDescriptor(target, late<Traits>(tensor.type), tensor.extents.rank, extents.data(),
                                       narrowed(tensor.strides).data()),
            "cudnnSetTensorNdDescriptor"};
  }
};

template <class Traits>
struct setter<cudnn::filter_descriptor, Traits> {
  using raw = cudnnFilterDescriptor_t;
  static call_status create(raw* made) { return {cudnnCreateFilterDescriptor(made), "cudnnCreateFilterDescriptor"}; }
  static void destroy(raw target) { cudnnDestroyFilterDescriptor(target); }

  static call_status set(raw target, const cudnn::filter_descriptor& filter, const cudnn::handle_options& /*options*/) {
    const auto type = late<Traits>(filter.type);
    const auto format = late<Traits>(filter.format);
    const auto extents = narrowed(filter.extents);
    if constexpr (Traits::filter_takes_format) {
      return {cudnnSetFilterNdDescriptor(target, type, format, filter.extents.rank, extents.data()),
              "cudnnSetFilterNdDescriptor"};
    } else {
      return {cudnnSetFilterNdDescriptor_v4(target, type, format, filter.extents.rank, extents.data()),
              "cudnnSetFilterNdDescriptor_v4"};
    }
  }
};

template <class Traits>
struct setter<cudnn::convolution_descriptor, Traits> {
  using raw = cudnnConvolutionDescriptor_t;
  static call_status create(raw* made) {
    return {cudnnCreateConvolutionDescriptor(made), "cudnnCreateConvolutionDescriptor"};
  }
  static void destroy(raw target) { cudnnDestroyConvolutionDescriptor(target); }

  static call_status set(raw target, const cudnn::convolution_descriptor& conv, const cudnn::handle_options& options) {
    call_status last{cudnnSetConvolutionNdDescriptor(target, conv.stride.rank, narrowed(conv.padding_before).data(),
                                                     narrowed(conv.stride).data(), narrowed(conv.dilation).data(),
                                                     conv.flip_kernel ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION,
                                                     late<Traits>(conv.compute_type)),
                     "cudnnSetConvolutionNdDescriptor"};
    if constexpr (Traits::has_native_groups) {
      if (last.status != CUDNN_STATUS_SUCCESS) return last;
      last = {cudnnSetConvolutionGroupCount(late<Traits>(target), static_cast<int>(conv.groups)),
              "cudnnSetConvolutionGroupCount"};
    }
    if constexpr (Traits::has_math_type) {
      if (last.status != CUDNN_STATUS_SUCCESS) return last;
      last = {cudnnSetConvolutionMathType(target, late<Traits>(Traits::math_for(conv.type, options.tf32))),
              "cudnnSetConvolutionMathType"};
    }
    return last;
  }
};

template <class Traits>
struct setter<cudnn::pooling_descriptor, Traits> {
  using raw = cudnnPoolingDescriptor_t;
  static call_status create(raw* made) { return {cudnnCreatePoolingDescriptor(made), "cudnnCreatePoolingDescriptor"}; }
  static void destroy(raw target) { cudnnDestroyPoolingDescriptor(target); }

  static call_status set(raw target, const cudnn::pooling_descriptor& pool, const cudnn::handle_options& /*options*/) {
    const auto mode = late<Traits>(pool.mode);
    const auto window = narrowed(pool.window);
    const auto padding = narrowed(pool.padding);
    const auto stride = narrowed(pool.stride);
    if constexpr (Traits::pooling_takes_nan_option) {
      return {cudnnSetPoolingNdDescriptor(target, mode, CUDNN_PROPAGATE_NAN, pool.window.rank, window.data(),
                                          padding.data(), stride.data()),
              "cudnnSetPoolingNdDescriptor"};
    } else {
      return {cudnnSetPoolingNdDescriptor_v4(target, mode, CUDNN_PROPAGATE_NAN, pool.window.rank, window.data(),
                                             padding.data(), stride.data()),
              "cudnnSetPoolingNdDescriptor_v4"};
    }
  }
};

template <class Traits>
struct setter<cudnn::activation_descriptor, Traits> {
  using raw = cudnnActivationDescriptor_t;
  static call_status create(raw* made) {
    return {cudnnCreateActivationDescriptor(made), "cudnnCreateActivationDescriptor"};
  }
  static void destroy(raw target) { cudnnDestroyActivationDescriptor(target); }

  static call_status set(raw target, const cudnn::activation_descriptor& activation,
                         const cudnn::handle_options& /*options*/) {
    return {cudnnSetActivationDescriptor(target, late<Traits>(activation.mode),
                                         activation.propagates_nan ? CUDNN_PROPAGATE_NAN : CUDNN_NOT_PROPAGATE_NAN,
                                         activation.coefficient),
            "cudnnSetActivationDescriptor"};
  }
};

template <class Traits>
struct setter<cudnn::lrn_descriptor, Traits> {
  using raw = cudnnLRNDescriptor_t;
  static call_status create(raw* made) { return {cudnnCreateLRNDescriptor(made), "cudnnCreateLRNDescriptor"}; }
  static void destroy(raw target) { cudnnDestroyLRNDescriptor(target); }

  static call_status set(raw target, const cudnn::lrn_descriptor& lrn, const cudnn::handle_options& /*options*/) {
    return {cudnnSetLRNDescriptor(target, static_cast<unsigned>(lrn.size), lrn.alpha, lrn.beta, lrn.k),
            "cudnnSetLRNDescriptor"};
  }
};

template <class Traits>
struct setter<cudnn::rnn_descriptor, Traits> {
  using raw = cudnnRNNStruct*;

  static call_status create([[maybe_unused]] raw* made) {
    Traits::template require<cudnn::feature::rnn>();
    call_status result{};
    if constexpr (Traits::has(cudnn::feature::rnn)) {
      result = {cudnnCreateRNNDescriptor(late<Traits>(made)), "cudnnCreateRNNDescriptor"};
    }
    return result;
  }

  static void destroy([[maybe_unused]] raw target) {
    if constexpr (Traits::has(cudnn::feature::rnn)) cudnnDestroyRNNDescriptor(late<Traits>(target));
  }

  static call_status set([[maybe_unused]] raw target, const cudnn::rnn_descriptor& rnn,
                         [[maybe_unused]] const cudnn::handle_options& options) {
    [[maybe_unused]] const auto [inputs, hidden, layers] =
        std::array{static_cast<int>(rnn.inputs), static_cast<int>(rnn.hidden), static_cast<int>(rnn.layers)};
    [[maybe_unused]] const auto cell = late<Traits>(rnn.cell);
    [[maybe_unused]] const auto direction = late<Traits>(rnn.bidirectional ? 1 : 0);
    [[maybe_unused]] const auto input = late<Traits>(rnn.skips_input ? 1 : 0);
    [[maybe_unused]] const auto algorithm = late<Traits>(rnn.algorithm);
    [[maybe_unused]] const int size = rnn.projected > 0 ? static_cast<int>(rnn.projected) : hidden;
    if constexpr (Traits::rnn == cudnn::rnn_interface::v8) {
      constexpr auto double_bias = late<Traits>(2);
      const cudnn::math_type math = Traits::math_for(rnn.type, options.tf32);
      return {cudnnSetRNNDescriptor_v8(target, algorithm, cell, double_bias, direction, input, late<Traits>(rnn.type),
                                       late<Traits>(rnn.compute_type), late<Traits>(math), inputs, hidden, size, layers,
                                       options.dropout, rnn.padded ? 1U : 0U),
              "cudnnSetRNNDescriptor_v8"};
    } else if constexpr (Traits::rnn == cudnn::rnn_interface::v6) {
      call_status last{cudnnSetRNNDescriptor_v6(options.library, target, hidden, layers, options.dropout, input,
                                                direction, cell, algorithm, late<Traits>(rnn.compute_type)),
                       "cudnnSetRNNDescriptor_v6"};
      if constexpr (Traits::has_rnn_projection) {
        if (last.status == CUDNN_STATUS_SUCCESS && size != hidden) {
          last = {cudnnSetRNNProjectionLayers(options.library, late<Traits>(target), size, 0),
                  "cudnnSetRNNProjectionLayers"};
        }
      }
      if constexpr (Traits::has_math_type) {
        if (last.status == CUDNN_STATUS_SUCCESS) {
          return {cudnnSetRNNMatrixMathType(target, late<Traits>(Traits::math_for(rnn.type, options.tf32))),
                  "cudnnSetRNNMatrixMathType"};
        }
      }
      return last;
    } else if constexpr (Traits::rnn == cudnn::rnn_interface::v5) {
      return {cudnnSetRNNDescriptor(target, hidden, layers, options.dropout, input, direction, cell,
                                    late<Traits>(rnn.type)),
              "cudnnSetRNNDescriptor"};
    } else {
      return {};
    }
  }
};

}  // namespace tenon::detail::gpu
