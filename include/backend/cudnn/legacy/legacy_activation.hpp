#pragma once

#include "../../../dsl/ops/elementwise/activation.hpp"
#include "../../../dsl/ops/elementwise/smooth_activation.hpp"
#include "library_call.hpp"

namespace tenon::detail::gpu {

// The functors that cuDNN has. Its gradients of ELU and clipped ReLU want both x and y, of which Tenon keeps one.
constexpr cudnn::activation_descriptor activation_of(functor::relu /*own*/) { return {cudnn::activation_mode::relu}; }
constexpr cudnn::activation_descriptor activation_of(functor::relu_gradient /*own*/) {
  return {cudnn::activation_mode::relu};
}
constexpr cudnn::activation_descriptor activation_of(functor::sigmoid /*own*/) {
  return {cudnn::activation_mode::sigmoid};
}
constexpr cudnn::activation_descriptor activation_of(functor::sigmoid_gradient /*own*/) {
  return {cudnn::activation_mode::sigmoid};
}
constexpr cudnn::activation_descriptor activation_of(functor::tanh /*own*/) { return {cudnn::activation_mode::tanh}; }
constexpr cudnn::activation_descriptor activation_of(functor::tanh_gradient /*own*/) {
  return {cudnn::activation_mode::tanh};
}
constexpr cudnn::activation_descriptor activation_of(functor::clipped_relu own) {
  return {cudnn::activation_mode::clipped_relu, own.ceiling};
}
constexpr cudnn::activation_descriptor activation_of(functor::from_plain<functor::elu> own) {
  return {cudnn::activation_mode::elu, own.plain.alpha};
}

template <class Functor>
concept LibraryActivation = requires(Functor own) {
  activation_of(own);
};

template <class T>
[[TENON_COLD]] launcher_ptr make_legacy_activation(const cudnn::activation_descriptor& activation,
                                                   const problem& task) {
  const geometry& y = task.out[0];
  if (!takes_legacy_path(task.options) || !fits_descriptor<T>(y) || !cudnn::header_traits::has(activation)) {
    return nullptr;
  }
  for (const geometry& input : task.in) {
    if (input.extents != y.extents || !input.addresses_like(y)) return nullptr;
  }
  handle_cache& handles = device_context::of(task).handles;
  const cudnn::tensor_descriptor flat =
      describe_tensor(cudnn::data_type_of<T>, cudnn::tensor_format::nchw, axes_of(1, 1, 1, y.size()));
  return new library_call(task, flat,
                          [function = handles(activation), layout = handles(flat), backward = task.in.size() > 1](
                              const call_context& with, const buffers& data) {
                            if (!backward) {
                              return cudnn::activation_forward(with.library, *function, with.one, *layout, data.in[0],
                                                               with.zero, *layout, data.out[0]);
                            }
                            // Each of these gradients follows from y, which therefore stands in for x.
                            cudnn::activation_backward(with.library, *function, with.one, *layout, data.in[1],
                                                       data.in[0], data.in[1], with.zero, data.out[0]);
                          });
}

/// cuDNN's call, on the legacy path, for a formula that is one activation or its gradient and nothing else.
template <class Formula>
launcher_ptr legacy_activation(const Formula& /*body*/, const problem& /*task*/) {
  return nullptr;
}

template <LibraryActivation Functor, Floating T, size_t... Index>
launcher_ptr legacy_activation(const formula::call<Functor, T, formula::argument<Index, T>...>& body,
                               const problem& task) {
  return make_legacy_activation<T>(activation_of(body.functor), task);
}

}  // namespace tenon::detail::gpu
