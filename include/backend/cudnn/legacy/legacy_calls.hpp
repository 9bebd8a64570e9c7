#pragma once

#include "../descriptors/descriptor_handle.hpp"

namespace tenon {
namespace detail::gpu {

template <class... Handles>
void check_with(cudnnStatus_t status, const char* call, const Handles&... handles) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::string subject;
  ((subject += text({subject.empty() ? "" : ", ", to_string(handles)})), ...);
  check(status, call, subject);
}

}  // namespace detail::gpu

// cuDNN's compute calls whose names differ between versions. They throw when it fails.
namespace cudnn {

using tensor_handle = descriptor_handle<tensor_descriptor>;
using activation_handle = descriptor_handle<activation_descriptor>;

/// y = alpha * x + beta * y, where x is broadcast.
template <class Traits = header_traits>
void add_tensor(cudnnHandle_t library, const void* alpha, const tensor_handle& x_layout, const void* x,
                const void* beta, const tensor_handle& y_layout, void* y) {
  const auto handle = detail::gpu::late<Traits>(library);
  if constexpr (Traits::has_v3_names) {
    detail::gpu::check_with(cudnnAddTensor_v3(handle, alpha, x_layout, x, beta, y_layout, y), "cudnnAddTensor_v3",
                            x_layout, y_layout);
  } else {
    detail::gpu::check_with(cudnnAddTensor(handle, alpha, x_layout, x, beta, y_layout, y), "cudnnAddTensor", x_layout,
                            y_layout);
  }
}

/// y = alpha * activation(x) + beta * y. A clipped ReLU keeps its ceiling on every version.
template <class Traits = header_traits>
void activation_forward(cudnnHandle_t library, const activation_handle& activation, const void* alpha,
                        const tensor_handle& x_layout, const void* x, const void* beta, const tensor_handle& y_layout,
                        void* y) {
  const auto handle = detail::gpu::late<Traits>(library);
  if constexpr (Traits::activation_takes_descriptor) {
    detail::gpu::check_with(cudnnActivationForward(handle, activation, alpha, x_layout, x, beta, y_layout, y),
                            "cudnnActivationForward", activation, x_layout, y_layout);
  } else {
    detail::gpu::check_with(cudnnActivationForward_v4(handle, activation, alpha, x_layout, x, beta, y_layout, y),
                            "cudnnActivationForward_v4", activation, x_layout, y_layout);
  }
}

/// dx = alpha * the activation's gradient + beta * dx. All four tensors have one layout.
template <class Traits = header_traits>
void activation_backward(cudnnHandle_t library, const activation_handle& activation, const void* alpha,
                         const tensor_handle& layout, const void* y, const void* dy, const void* x, const void* beta,
                         void* dx) {
  const auto handle = detail::gpu::late<Traits>(library);
  if constexpr (Traits::activation_takes_descriptor) {
    detail::gpu::check_with(
        cudnnActivationBackward(handle, activation, alpha, layout, y, layout, dy, layout, x, beta, layout, dx),
        "cudnnActivationBackward", activation, layout);
  } else {
    detail::gpu::check_with(
        cudnnActivationBackward_v4(handle, activation, alpha, layout, y, layout, dy, layout, x, beta, layout, dx),
        "cudnnActivationBackward_v4", activation, layout);
  }
}

}  // namespace cudnn
}  // namespace tenon
