#pragma once

#include <numbers>

#include "plain_functor.hpp"

namespace tenon {
namespace detail::functor {

struct elu : listed_functor {
  static constexpr const char* name = "elu";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::select(V(0) < x, x, V(alpha) * math::expm1(x));
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return math::select(V(0) < x, V(1), V(alpha) * math::exp(x));
  }

  double alpha;
};

struct softplus : listed_functor {
  static constexpr const char* name = "softplus";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    const V scaled = x * V(beta);
    return math::select(V(threshold) < scaled, x, math::log1p(math::exp(scaled)) / V(beta));
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    const V scaled = x * V(beta);
    return math::select(V(threshold) < scaled, V(1), math::sigmoid(scaled));
  }

  double beta;
  double threshold;
};

struct silu : listed_functor {
  static constexpr const char* name = "silu";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return x * math::sigmoid(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    const V gate = math::sigmoid(x);
    return gate * (V(1) + x * (V(1) - gate));
  }
};

struct gelu : listed_functor {
  static constexpr const char* name = "gelu";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return x * below(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return below(x) + x * math::exp(x * x * V(-0.5)) * V(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  }

  /// The normal distribution's mass below x. 1 + erf would cancel in the lower tail.
  template <class V>
  TENON_HOST_DEVICE static V below(V x) {
    return math::erfc(x * V(-std::numbers::sqrt2 / 2)) * V(0.5);
  }
};

/// (1 + tanh(u)) / 2 is sigmoid(2 u).
struct gelu_tanh : listed_functor {
  static constexpr const char* name = "gelu_tanh";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return x * math::sigmoid(x * (V(linear) + V(cubic) * x * x));
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    const V gate = math::sigmoid(x * (V(linear) + V(cubic) * x * x));
    // Far out the gate is flat, and the cube may have overflowed.
    return gate + math::select(x * x < V(400), x * gate * (V(1) - gate) * (V(linear) + V(3 * cubic) * x * x), V(0));
  }

  static constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double cubic = 0.044715 * linear;
};

}  // namespace detail::functor

struct softplus_options {
  double beta = 1;
  /// Where beta * x is above this, the result is x.
  double threshold = 20;
};

/// x if it is positive, and else alpha * (exp(x) - 1).
template <Expression X>
auto elu(X&& x, double alpha = 1) {
  return elementwise(detail::functor::elu{{}, alpha}, std::forward<X>(x));
}

/// log(1 + exp(beta * x)) / beta.
template <Expression X>
auto softplus(X&& x, const softplus_options& options = {}) {
  return elementwise(detail::functor::softplus{{}, options.beta, options.threshold}, std::forward<X>(x));
}

/// x * sigmoid(x).
template <Expression X>
auto silu(X&& x) {
  return elementwise(detail::functor::silu{}, std::forward<X>(x));
}

/// x times the normal distribution's mass below it.
template <Expression X>
auto gelu(X&& x) {
  return elementwise(detail::functor::gelu{}, std::forward<X>(x));
}

/// GELU as PyTorch computes it with approximate="tanh".
template <Expression X>
auto gelu_tanh(X&& x) {
  return elementwise(detail::functor::gelu_tanh{}, std::forward<X>(x));
}

}  // namespace tenon
