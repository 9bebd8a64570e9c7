#pragma once

#include "../core/math.hpp"
#include "arithmetic.hpp"

namespace tenon {
namespace detail::functor {

struct relu_gradient {
  static constexpr const char* name = "relu_gradient";
  static constexpr epilogue acts_as = epilogue::relu_gradient;
  template <class V>
  TENON_HOST_DEVICE V operator()(V dy, V y) const {
    return math::select(y <= V(0), V(0), dy);
  }
};

struct relu : any_type {
  static constexpr const char* name = "relu";
  static constexpr epilogue acts_as = epilogue::relu;
  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::select(x <= V(0), V(0), x);  // not max(x, 0), which can lose a NaN
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return formula::combine(relu_gradient{}, dy, y);
  }
};

struct tanh : floating_type {
  static constexpr const char* name = "tanh";
  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::tanh(x);
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return dy * (1 - y * y);
  }
};

struct sigmoid : floating_type {
  static constexpr const char* name = "sigmoid";
  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return V(1) / (V(1) + math::exp(-x));
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return dy * (y * (1 - y));
  }
};

struct exp : floating_type {
  static constexpr const char* name = "exp";
  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::exp(x);
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return dy * y;
  }
};

struct log : floating_type {
  static constexpr const char* name = "log";
  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::log(x);
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto /*y*/, auto x) const {
    return dy / x;
  }
};

}  // namespace detail::functor

/// max(x, 0). NaN passes through, and the gradient at 0 is 0.
template <Expression X>
auto relu(X&& x) {
  return detail::map(detail::functor::relu{}, std::forward<X>(x));
}

template <Expression X>
auto tanh(X&& x) {
  return detail::map(detail::functor::tanh{}, std::forward<X>(x));
}

/// 1 / (1 + exp(-x)).
template <Expression X>
auto sigmoid(X&& x) {
  return detail::map(detail::functor::sigmoid{}, std::forward<X>(x));
}

template <Expression X>
auto exp(X&& x) {
  return detail::map(detail::functor::exp{}, std::forward<X>(x));
}

template <Expression X>
auto log(X&& x) {
  return detail::map(detail::functor::log{}, std::forward<X>(x));
}

}  // namespace tenon
