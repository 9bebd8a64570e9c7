#pragma once

#include "../ops/arithmetic.hpp"
#include "../ops/reshape.hpp"
#include "recording.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(loss_rank, ==, "gradient: the loss must be a scalar, with no axes; use sum or mean");

template <class Backend, class T>
edge add_as(const edge& a, const edge& b) {
  using backward = context<Backend, stage::inference>;
  using erased = value<T, shape<>, backward>;  // an element-wise step doesn't look at static shapes
  return lower<backward>(access::make<erased>(a) + access::make<erased>(b));
}

template <class Backend>
edge add_gradients(element_kind element, const edge& a, const edge& b) {
  return element.size == sizeof(float) ? add_as<Backend, float>(a, b) : add_as<Backend, double>(a, b);
}

template <class Loss>
inline constexpr bool is_trainable =
    context_t<Loss>::phase == stage::training&& std::is_floating_point_v<element_t<Loss>>;

template <class Loss>
void check_loss() {
  static_assert(is_trainable<Loss>,
                "gradient: the loss must be a floating-point value computed from the arguments of a training program");
  expect<loss_rank, rank_of<Loss>, 0>();
}

/// The backward steps from `loss`, which are recorded once however many gradients are asked for.
template <class Context, class Loss>
const gradients& gradients_from(const Loss& loss) {
  return recording::required("gradient")
      .differentiate(lower<Context>(loss), make_scalar(element_t<Loss>{1}),
                     &add_gradients<typename Context::backend_type>);
}

}  // namespace detail

/// d loss / d x, where x is an argument of the training program or a parameter. It is zero if the loss doesn't depend
/// on x. The result is not differentiated in turn.
template <Expression Loss, Expression X>
auto gradient(const Loss& loss, const X& x) {
  using namespace detail;
  constexpr bool is_parameter = requires { X::is_parameter; };
  static_assert((is_parameter || Holds<X, edge>)&&std::is_floating_point_v<element_t<X>>,
                "gradient: it is taken for a parameter, or for a floating-point argument of the program");
  check_loss<Loss>();
  edge result;
  if constexpr (is_trainable<Loss>) {
    using backward = context<backend_t<Loss>, stage::inference>;
    if constexpr (is_parameter) {
      result = gradients_from<context_t<Loss>>(loss).of(*access::contents(x));
    } else if constexpr (Holds<X, edge>) {
      result = gradients_from<context_t<Loss>>(loss).of(access::contents(x));
    }
    if (!result) {
      const auto zero = access::make<value<element_t<X>, shape<>, backward>>(make_scalar(element_t<X>{0}));
      const auto like = access::make<value_like<backward, X>>(lower<context_t<Loss>>(x));
      result = lower<backward>(apply(op::spread<op::reduce<reducer::sum>>{}, zero, like));
    }
    result = lower<backward>(detach(access::make<value_like<backward, X>>(result)));
  }
  return access::make<value_like<own_context<Loss>, X>>(result);
}

}  // namespace tenon
