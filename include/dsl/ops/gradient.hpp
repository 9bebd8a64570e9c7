#pragma once

#include "../graph/recording.hpp"
#include "arithmetic.hpp"
#include "reshape.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(loss_rank, ==, "gradient: the loss must be a scalar, with no axes; use sum or mean");

template <class Backend, class T>
edge add_gradients(const edge& a, const edge& b) {
  using backward = context<Backend, stage::inference>;
  using erased = value<T, shape<>, backward>;  // an element-wise step doesn't look at static shapes
  return recording::redeem(
      lower<backward>(erased(access{}, recording::issue(a)) + erased(access{}, recording::issue(b))));
}

template <class Loss>
inline constexpr bool is_trainable = context_t<Loss>::phase == stage::training&& Floating<element_t<Loss>>;

template <class Loss>
void check_loss() {
  static_assert(is_trainable<Loss>,
                "gradient: the loss must be a floating-point value computed from the arguments of a training program");
  expect<loss_rank, rank_of<Loss>, 0>();
}

/// The backward steps from `loss`, which are recorded once however many gradients are asked for. With a `scale` they
/// are those of that multiple of it.
template <class Context, class Loss>
const gradients& gradients_from(const Loss& loss, const value_id* scale = nullptr) {
  const edge seed = scale != nullptr ? recording::redeem(*scale) : make_scalar(element_t<Loss>{1});
  return recording::required("gradient").differentiate(lower<Context>(loss), seed);
}

template <class Loss, class X>
value_id record_gradient(const Loss& loss, const X& x) {
  using backward = context<backend_t<Loss>, stage::inference>;
  using like_x = value_like<backward, X>;
  const gradients& slopes = gradients_from<context_t<Loss>>(loss);
  const edge* found = nullptr;
  if constexpr (Holds<X, value_id>) {
    found = &slopes.of(recording::redeem(access::contents(x)));
  } else {
    found = &slopes.of(*access::contents(x));
  }
  if (*found) {
    const value_id result = lower<backward>(tenon::detach(like_x(access{}, recording::issue(*found))));
    recording::redeem(result).source->is_gradient = true;
    return result;
  }
  const value<element_t<X>, shape<>, backward> zero(access{}, recording::issue(make_scalar(element_t<X>{0})));
  return lower<backward>(apply(op::spread<op::reduce<reducer::sum>>{}, zero, like_x(access{}, lower<backward>(x))));
}

}  // namespace detail

/// d loss / d x, where x is an argument of the training program or a parameter. It is zero if the loss doesn't depend
/// on x. Asking for a gradient that would flow through the result throws.
template <Expression Loss, Expression X>
auto gradient(const Loss& loss, const X& x) {
  constexpr bool has_gradient = requires { X::is_parameter; }
  || detail::Holds<X, detail::value_id>;
  static_assert(has_gradient && detail::Floating<detail::element_t<X>>,
                "gradient: it is taken for a parameter, or for a floating-point argument of the program");
  detail::check_loss<Loss>();
  using result = detail::value_like<detail::context<detail::backend_t<Loss>, detail::stage::training>, X>;
  if constexpr (has_gradient && detail::is_trainable<Loss>) {
    return result(detail::access{}, detail::record_gradient(loss, x));
  } else {
    return result(detail::access{}, {});
  }
}

}  // namespace tenon
