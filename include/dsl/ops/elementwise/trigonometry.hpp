#pragma once

#include "plain_functor.hpp"

namespace tenon {

TENON_DETAIL_FUNCTION_OP(sin, math::cos(x))
TENON_DETAIL_FUNCTION_OP(cos, -math::sin(x))
TENON_DETAIL_FUNCTION_OP(tan, V(1) / (math::cos(x) * math::cos(x)))
TENON_DETAIL_FUNCTION_OP(asin, V(1) / math::sqrt(V(1) - x * x))
TENON_DETAIL_FUNCTION_OP(acos, V(-1) / math::sqrt(V(1) - x * x))
TENON_DETAIL_FUNCTION_OP(atan, V(1) / (V(1) + x * x))
TENON_DETAIL_FUNCTION_OP(sinh, math::cosh(x))
TENON_DETAIL_FUNCTION_OP(cosh, math::sinh(x))

namespace detail::functor {

struct atan2 : listed_functor {
  static constexpr const char* name = "atan2";

  template <class V>
  TENON_HOST_DEVICE V operator()(V y, V x) const {
    return math::atan2(y, x);
  }

  template <int Input, class V>
  TENON_HOST_DEVICE V derivative(V y, V x) const {
    const V slope = (Input == 0 ? x : -y) / (x * x + y * y);
    return math::select(x == V(0), math::select(y == V(0), V(0), slope), slope);
  }
};

}  // namespace detail::functor

template <class A, detail::Mappable<A> B>
auto atan2(A&& y, B&& x) {
  return elementwise(detail::functor::atan2{}, std::forward<A>(y), std::forward<B>(x));
}

}  // namespace tenon
