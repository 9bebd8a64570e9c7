#pragma once

#include "optimizer.hpp"

namespace tenon {
namespace optim {

struct rmsprop_options {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

}  // namespace optim

namespace detail {

/// Its moments are the mean square, the velocity and the mean.
struct rmsprop_rule {
  static constexpr const char* name = "rmsprop";
  using options = optim::rmsprop_options;
  using factors = float;

  struct group_options {
    inherited<double> lr{};
    inherited<double> alpha{};
    inherited<double> eps{};
    inherited<double> weight_decay{};
    inherited<double> momentum{};
    inherited<bool> centered{};

    [[nodiscard]] options over(const options& given) const {
      return {lr.value_or(given.lr),
              alpha.value_or(given.alpha),
              eps.value_or(given.eps),
              weight_decay.value_or(given.weight_decay),
              momentum.value_or(given.momentum),
              centered.value_or(given.centered)};
    }
  };

  static rmsprop_rule of(const options& given) {
    require_option(given.alpha >= 0 && given.alpha <= 1, name, "alpha must be between 0 and 1");
    require_option(given.eps >= 0 && given.weight_decay >= 0 && given.momentum >= 0, name,
                   "eps, weight_decay and momentum must be zero or more");
    return {static_cast<float>(given.alpha),        static_cast<float>(1 - given.alpha), static_cast<float>(given.eps),
            static_cast<float>(given.weight_decay), static_cast<float>(given.momentum),  given.centered};
  }

  void list_settings(const auto& list) const {
    list("rmsprop with alpha, eps, weight_decay, momentum and centered",
         {kept, eps, weight_decay, momentum, centered ? 1.0 : 0.0});
  }

  [[nodiscard]] update_inputs inputs() const { return {.moments = centered ? 3 : momentum != 0 ? 2 : 1}; }
  [[nodiscard]] TENON_HOST_DEVICE static factors at(float rate, int64_t /*count*/) { return rate; }

  template <class V>
  TENON_HOST_DEVICE void operator()(factors rate, V& weight, V gradient, V (&moments)[max_moments]) const {
    if (weight_decay != 0) gradient = gradient + V(weight_decay) * weight;
    moments[0] = V(kept) * moments[0] + V(share) * gradient * gradient;
    V variance = moments[0];
    if (centered) {
      moments[2] = moments[2] + V(share) * (gradient - moments[2]);
      variance = variance - moments[2] * moments[2];
    }
    gradient = gradient / (math::sqrt(variance) + V(eps));
    if (momentum != 0) gradient = moments[1] = V(momentum) * moments[1] + gradient;
    weight = weight - V(rate) * gradient;
  }

  float kept;
  float share;
  float eps;
  float weight_decay;
  float momentum;
  bool centered;
};

}  // namespace detail

namespace optim {

/// As torch.optim.RMSprop does it.
struct rmsprop : detail::optimizer<detail::rmsprop_rule> {
  using optimizer::optimizer;
};

}  // namespace optim
}  // namespace tenon
