#pragma once

#include "optimizer.hpp"

namespace tenon {
namespace optim {

struct sgd_options {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

}  // namespace optim

namespace detail {

struct sgd_rule {
  static constexpr const char* name = "sgd";
  using options = optim::sgd_options;
  using factors = float;

  struct group_options {
    inherited<double> lr{};
    inherited<double> momentum{};
    inherited<double> weight_decay{};
    inherited<bool> nesterov{};

    [[nodiscard]] options over(const options& given) const {
      return {lr.value_or(given.lr), momentum.value_or(given.momentum), weight_decay.value_or(given.weight_decay),
              nesterov.value_or(given.nesterov)};
    }
  };

  static sgd_rule of(const options& given) {
    require_option(given.momentum >= 0, name, "momentum must be zero or more");
    require_option(given.weight_decay >= 0, name, "weight_decay must be zero or more");
    require_option(!given.nesterov || given.momentum > 0, name, "nesterov needs a momentum");
    return {static_cast<float>(given.momentum), static_cast<float>(given.weight_decay), given.nesterov};
  }

  void list_settings(const auto& list) const {
    list("sgd with momentum, weight_decay and nesterov", {momentum, weight_decay, nesterov ? 1.0 : 0.0});
  }

  [[nodiscard]] update_inputs inputs() const { return {.moments = momentum != 0 ? 1 : 0}; }

  [[nodiscard]] TENON_HOST_DEVICE static factors at(float rate, int64_t /*count*/) { return rate; }

  template <class V>
  TENON_HOST_DEVICE void operator()(factors rate, V& weight, V gradient, V (&moments)[max_moments]) const {
    if (weight_decay != 0) gradient = gradient + V(weight_decay) * weight;
    if (momentum != 0) {
      moments[0] = V(momentum) * moments[0] + gradient;
      gradient = nesterov ? gradient + V(momentum) * moments[0] : moments[0];
    }
    weight = weight - V(rate) * gradient;
  }

  float momentum;
  float weight_decay;
  bool nesterov;
};

}  // namespace detail

namespace optim {

/// Stochastic gradient descent, as torch.optim.SGD does it.
struct sgd : detail::optimizer<detail::sgd_rule> {
  using optimizer::optimizer;
};

}  // namespace optim
}  // namespace tenon
