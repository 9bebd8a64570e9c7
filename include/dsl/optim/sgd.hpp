#pragma once

#include "optimizer.hpp"

namespace tenon {
namespace detail {

struct sgd_rule {
  static constexpr const char* name = "sgd";
  using factors = float;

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

struct sgd_options {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent, as torch.optim.SGD does it.
class sgd : public detail::optimizer<detail::sgd_rule> {
 public:
  template <class Module>
  explicit sgd(Module& model, const sgd_options& options = {})
      : optimizer(detail::variables_of(model), options.lr, checked(options),
                  {.moments = options.momentum != 0 ? 1 : 0}) {}

 private:
  static detail::sgd_rule checked(const sgd_options& options) {
    detail::require_option(options.momentum >= 0, "sgd", "momentum must be zero or more");
    detail::require_option(options.weight_decay >= 0, "sgd", "weight_decay must be zero or more");
    detail::require_option(!options.nesterov || options.momentum > 0, "sgd", "nesterov needs a momentum");
    return {static_cast<float>(options.momentum), static_cast<float>(options.weight_decay), options.nesterov};
  }
};

}  // namespace optim
}  // namespace tenon
