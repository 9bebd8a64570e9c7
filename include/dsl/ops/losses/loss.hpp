#pragma once

#include "../elementwise/compare.hpp"
#include "../elementwise/plain_functor.hpp"
#include "../elementwise/rounding.hpp"
#include "../shapes/matching.hpp"
#include "cross_entropy.hpp"

namespace tenon {

struct huber_loss_options {
  double delta = 1;
};

struct kl_div_options {
  /// Whether the target too is given as logarithms.
  bool log_target = false;
};

namespace detail {

// A broadcast target is nearly always a mistake.
TENON_DETAIL_RULE(target_shape, ==, "loss: the target must have the shape of the input");

namespace functor {

/// A function of x - target.
template <class Penalty>
struct of_miss : listed_functor {
  static constexpr const char* name = Penalty::name;

  template <class V>
  TENON_HOST_DEVICE V operator()(V x, V target) const {
    return penalty(x - target);
  }

  template <int Input, class V>
  TENON_HOST_DEVICE V derivative(V x, V target) const {
    return V(Input == 0 ? 1 : -1) * penalty.slope(x - target);
  }

  Penalty penalty;
};

struct squared_miss {
  static constexpr const char* name = "mse_loss";

  template <class V>
  TENON_HOST_DEVICE V operator()(V miss) const {
    return miss * miss;
  }

  template <class V>
  TENON_HOST_DEVICE V slope(V miss) const {
    return miss + miss;
  }
};

struct absolute_miss {
  static constexpr const char* name = "l1_loss";

  template <class V>
  TENON_HOST_DEVICE V operator()(V miss) const {
    return abs{}(miss);
  }

  template <class V>
  TENON_HOST_DEVICE V slope(V miss) const {
    return sign{}(miss);
  }
};

struct huber_miss {
  static constexpr const char* name = "huber_loss";

  template <class V>
  TENON_HOST_DEVICE V operator()(V miss) const {
    return slope(miss) * (miss - slope(miss) / V(2));
  }

  template <class V>
  TENON_HOST_DEVICE V slope(V miss) const {
    return clamp{}(miss, V(-delta), V(delta));
  }

  double delta;
};

/// Its operands are the logit, the target, and the weights of the whole term and of its positive half.
struct binary_cross_entropy : listed_functor {
  static constexpr const char* name = "binary_cross_entropy";

  template <class V>
  TENON_HOST_DEVICE static V softplus(V x) {
    return math::select(V(0) < x, x, V(0)) + math::log1p(math::exp(math::select(V(0) < x, -x, x)));
  }

  template <class V>
  TENON_HOST_DEVICE V operator()(V x, V target, V weight, V positive) const {
    return weight * (positive * target * softplus(-x) + (V(1) - target) * softplus(x));
  }

  template <int Input, class V>
  TENON_HOST_DEVICE V derivative(V x, V target, V weight, V positive) const {
    return Input == 0   ? weight * ((V(1) - target) * math::sigmoid(x) - positive * target * math::sigmoid(-x))
           : Input == 1 ? weight * (positive * softplus(-x) - softplus(x))
           : Input == 2 ? (*this)(x, target, V(1), positive)
                        : weight * target * softplus(-x);
  }
};

struct kl_div : listed_functor {
  static constexpr const char* name = "kl_div";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x, V target) const {
    if (log_target) return math::exp(target) * (target - x);
    return math::select(target == V(0), V(0), target * math::log(target)) - target * x;
  }

  template <int Input, class V>
  TENON_HOST_DEVICE V derivative(V x, V target) const {
    if (log_target) return math::exp(target) * (Input == 0 ? V(-1) : target - x + V(1));
    return Input == 0 ? -target : math::log(target) - x + V(1);
  }

  bool log_target;
};

}  // namespace functor

template <reduction Terms, class Functor, class X, class Target, class... Rest>
auto loss_of(Functor functor, const X& x, const Target& target, const Rest&... rest) {
  auto terms = tenon::elementwise(functor, tenon::cast<computed<floating<element_t<X>>>>(hold<context_t<X>>(x)),
                                  apply(op::matching<target_shape>{}, target, x), rest...);
  if constexpr (Terms == reduction::none) {
    return terms;
  } else if constexpr (Terms == reduction::batch_mean) {
    return tenon::sum(tenon::mean<0>(terms));
  } else {
    return apply(op::reduce < Terms == reduction::sum ? reducer::sum : reducer::mean > {}, terms);
  }
}

}  // namespace detail

// The target has the shape of the input. A 16-bit input gives a `float` loss.

/// (x - target)^2.
template <reduction Terms = reduction::mean>
auto mse_loss(const Expression auto& x, const Expression auto& target) {
  return detail::loss_of<Terms>(detail::functor::of_miss<detail::functor::squared_miss>{}, x, target);
}

/// |x - target|.
template <reduction Terms = reduction::mean>
auto l1_loss(const Expression auto& x, const Expression auto& target) {
  return detail::loss_of<Terms>(detail::functor::of_miss<detail::functor::absolute_miss>{}, x, target);
}

/// Half the squared miss up to `delta`, and linear beyond it.
template <reduction Terms = reduction::mean>
auto huber_loss(const Expression auto& x, const Expression auto& target, const huber_loss_options& options = {}) {
  if (!(options.delta > 0)) detail::fail<data_error>({"huber_loss: delta must be more than zero"});
  return detail::loss_of<Terms>(detail::functor::of_miss<detail::functor::huber_miss>{{}, {options.delta}}, x, target);
}

/// -weight * (pos_weight * target * log(sigmoid(x)) + (1 - target) * log(1 - sigmoid(x))). The weights are numbers, or
/// broadcast.
template <reduction Terms = reduction::mean, Expression X, class Weight = int, class Positive = int>
requires detail::Mappable<X, Weight, Positive>
auto binary_cross_entropy_with_logits(const X& x, const Expression auto& target, const Weight& weight = 1,
                                      const Positive& pos_weight = 1) {
  return detail::loss_of<Terms>(detail::functor::binary_cross_entropy{}, x, target, weight, pos_weight);
}

/// target * (log(target) - x), where x holds the logarithms of probabilities. The divergence itself is
/// `reduction::batch_mean`.
template <reduction Terms = reduction::mean>
auto kl_div(const Expression auto& x, const Expression auto& target, const kl_div_options& options = {}) {
  return detail::loss_of<Terms>(detail::functor::kl_div{{}, options.log_target}, x, target);
}

}  // namespace tenon
