#include <dsl/ops/elementwise/activation.hpp>
#include <dsl/ops/elementwise/smooth_activation.hpp>
#include <dsl/ops/elementwise/trigonometry.hpp>
#include <dsl/ops/losses/loss.hpp>
#include <dsl/ops/reductions/extremes.hpp>

#include "../provide_maps.hpp"

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_functions() {
  namespace f = functor;
  for_each(floats{}, []<class T>(T* /*type*/) {
    provide_maps<T, 1, f::tanh, f::sigmoid, f::clipped_relu, f::relu6, f::exp, f::log, f::sqrt, f::rsqrt,
                 f::is_special<false>, f::is_special<true>>();
    provide_maps<T, 2, f::divide, f::ties, f::relu_gradient, f::tanh_gradient, f::sigmoid_gradient,
                 f::clipped_relu_gradient, f::relu6_gradient, f::quantize<std::int8_t>, f::quantize<std::uint8_t>>();
    provide_maps<T, 3, f::extreme_gradient<false>, f::extreme_gradient<true>>();
    provide_maps<T, 4, f::clamp_gradient<0>, f::clamp_gradient<1>, f::clamp_gradient<2>>();
    provide_with_slopes<T, 1, f::hardswish, f::hardsigmoid, f::elu, f::softplus, f::silu, f::gelu, f::gelu_tanh, f::sin,
                        f::cos, f::tan, f::asin, f::acos, f::atan, f::sinh, f::cosh, f::log1p, f::expm1, f::log2,
                        f::log10, f::erf>();
    provide_with_slopes<T, 2, f::leaky_relu, f::pow, f::atan2>();
  });
  for_each(wide_floats{}, []<class T>(T* /*type*/) {
    provide_with_slopes<T, 2, f::of_miss<f::squared_miss>, f::of_miss<f::absolute_miss>, f::of_miss<f::huber_miss>,
                        f::kl_div>();
    provide_with_slopes<T, 4, f::binary_cross_entropy>();
  });
}

}  // namespace tenon::detail::compiled
