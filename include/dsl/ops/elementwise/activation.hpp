#pragma once

#include "../shapes/reshape.hpp"
#include "plain_functor.hpp"

namespace tenon {
namespace detail::functor {

struct relu_gradient {
  static constexpr const char* name = "relu_gradient";
  template <class V>
  TENON_HOST_DEVICE V operator()(V dy, V y) const {
    return math::select(y <= V(0), V(0), dy);
  }
};

struct relu : any_type {
  static constexpr const char* name = "relu";
  using is_exact = void;
  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::select(x <= V(0), V(0), x);  // not max(x, 0), which can lose a NaN
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return formula::combine(relu_gradient{}, dy, y);
  }
};

struct tanh_gradient {
  static constexpr const char* name = "tanh_gradient";

  template <class V>
  TENON_HOST_DEVICE V operator()(V dy, V y) const {
    return dy * (V(1) - y * y);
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
    return formula::combine(tanh_gradient{}, dy, y);
  }
};

struct sigmoid_gradient {
  static constexpr const char* name = "sigmoid_gradient";

  template <class V>
  TENON_HOST_DEVICE V operator()(V dy, V y) const {
    return dy * (y * (V(1) - y));
  }
};

struct sigmoid : floating_type {
  static constexpr const char* name = "sigmoid";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::sigmoid(x);
  }

  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return formula::combine(sigmoid_gradient{}, dy, y);
  }
};

struct clipped_relu_gradient {
  static constexpr const char* name = "clipped_relu_gradient";

  template <class V>
  TENON_HOST_DEVICE V operator()(V dy, V y) const {
    return math::select(V(ceiling) <= y, V(0), relu_gradient{}(dy, y));
  }

  double ceiling;
};

struct clipped_relu : floating_type {
  static constexpr const char* name = "clipped_relu";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::select(V(ceiling) < x, V(ceiling), relu{}(x));
  }

  /// y was stored in its own type, so the ceiling is rounded to that before they are compared.
  template <size_t, class Y>
  auto derivative(auto dy, Y y, auto /*x*/) const {
    return formula::combine(clipped_relu_gradient{static_cast<double>(static_cast<typename Y::type>(ceiling))}, dy, y);
  }

  double ceiling;
};

struct relu6_gradient : clipped_relu_gradient {
  static constexpr const char* name = "relu6_gradient";
};

struct relu6 : clipped_relu {
  static constexpr const char* name = "relu6";
  using is_exact = void;

  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return formula::combine(relu6_gradient{{6}}, dy, y);
  }
};

struct leaky_relu : listed_functor {
  static constexpr const char* name = "leaky_relu";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x, V slope) const {
    return math::select(V(0) < x, x, slope * x);
  }

  template <int Input, class V>
  TENON_HOST_DEVICE V derivative(V x, V slope) const {
    return Input == 0 ? math::select(V(0) < x, V(1), slope) : math::select(V(0) < x, V(0), x);
  }
};

struct hardswish : listed_functor {
  static constexpr const char* name = "hardswish";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return x * clipped_relu{{}, 6}(x + V(3)) / V(6);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return math::select(x <= V(-3), V(0), math::select(V(3) <= x, V(1), x / V(3) + V(0.5)));
  }
};

struct hardsigmoid : listed_functor {
  static constexpr const char* name = "hardsigmoid";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return clipped_relu{{}, 6}(x + V(3)) / V(6);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return math::truth<V>(x * x < V(9)) / V(6);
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

/// min(max(x, 0), ceiling).
template <Expression X>
auto clipped_relu(X&& x, double ceiling) {
  return detail::map(detail::functor::clipped_relu{{}, ceiling}, std::forward<X>(x));
}

template <Expression X>
auto relu6(X&& x) {
  return detail::map(detail::functor::relu6{{{}, 6}}, std::forward<X>(x));
}

template <Expression X>
auto leaky_relu(X&& x, double negative_slope = 0.01) {
  return elementwise(detail::functor::leaky_relu{}, std::forward<X>(x), negative_slope);
}

/// leaky_relu of x [N, C, ...] with a slope for each channel, or one for all: weight is [C] or [1].
template <Expression X, Expression Weight>
auto prelu(X&& x, const Weight& weight) {
  return elementwise(detail::functor::leaky_relu{}, std::forward<X>(x),
                     detail::apply(detail::op::along_channels<detail::rank_of<X>>{}, weight));
}

/// x * relu6(x + 3) / 6.
template <Expression X>
auto hardswish(X&& x) {
  return elementwise(detail::functor::hardswish{}, std::forward<X>(x));
}

/// relu6(x + 3) / 6.
template <Expression X>
auto hardsigmoid(X&& x) {
  return elementwise(detail::functor::hardsigmoid{}, std::forward<X>(x));
}

}  // namespace tenon
