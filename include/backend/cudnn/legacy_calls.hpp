#pragma once

#include "descriptor_handle.hpp"

// cuDNN's compute calls whose names differ between versions. They take its own arguments, and throw when it fails.
namespace tenon::cudnn {

/// y = alpha * x + beta * y, where x is broadcast.
template <class Traits = header_traits>
void add_tensor(cudnnHandle_t library, const void* alpha, cudnnTensorDescriptor_t x_layout, const void* x,
                const void* beta, cudnnTensorDescriptor_t y_layout, void* y) {
  const auto handle = detail::gpu::late<Traits>(library);
  if constexpr (Traits::has_v3_names) {
    detail::gpu::check(cudnnAddTensor_v3(handle, alpha, x_layout, x, beta, y_layout, y), "cudnnAddTensor_v3");
  } else {
    detail::gpu::check(cudnnAddTensor(handle, alpha, x_layout, x, beta, y_layout, y), "cudnnAddTensor");
  }
}

/// y = alpha * activation(x) + beta * y. A clipped ReLU keeps its ceiling on every version.
template <class Traits = header_traits>
void activation_forward(cudnnHandle_t library, cudnnActivationDescriptor_t activation, const void* alpha,
                        cudnnTensorDescriptor_t x_layout, const void* x, const void* beta,
                        cudnnTensorDescriptor_t y_layout, void* y) {
  const auto handle = detail::gpu::late<Traits>(library);
  if constexpr (Traits::activation_takes_descriptor) {
    detail::gpu::check(cudnnActivationForward(handle, activation, alpha, x_layout, x, beta, y_layout, y),
                       "cudnnActivationForward");
  } else {
    detail::gpu::check(cudnnActivationForward_v4(handle, activation, alpha, x_layout, x, beta, y_layout, y),
                       "cudnnActivationForward_v4");
  }
}

/// dx = alpha * the activation's gradient + beta * dx. All four tensors have one layout.
template <class Traits = header_traits>
void activation_backward(cudnnHandle_t library, cudnnActivationDescriptor_t activation, const void* alpha,
                         cudnnTensorDescriptor_t layout, const void* y, const void* dy, const void* x, const void* beta,
                         void* dx) {
  const auto handle = detail::gpu::late<Traits>(library);
  if constexpr (Traits::activation_takes_descriptor) {
    detail::gpu::check(
        cudnnActivationBackward(handle, activation, alpha, layout, y, layout, dy, layout, x, beta, layout, dx),
        "cudnnActivationBackward");
  } else {
    detail::gpu::check(
        cudnnActivationBackward_v4(handle, activation, alpha, layout, y, layout, dy, layout, x, beta, layout, dx),
        "cudnnActivationBackward_v4");
  }
}

}  // namespace tenon::cudnn
