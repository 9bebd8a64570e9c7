#pragma once

#include <array>

#include "../core/math.hpp"
#include "optimizer.hpp"

namespace tenon {
namespace optim {

struct adam_options {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
};

struct adamw_options {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

}  // namespace optim

namespace detail {

template <class Options>
struct adam_rule {
  using options = Options;
  static constexpr bool decouples = std::is_same_v<Options, optim::adamw_options>;
  static constexpr const char* name = decouples ? "adamw" : "adam";

  struct group_options {
    inherited<double> lr{};
    inherited<std::array<double, 2>> betas{};
    inherited<double> eps{};
    inherited<double> weight_decay{};

    [[nodiscard]] options over(const options& given) const {
      return {lr.value_or(given.lr), betas.value_or(given.betas), eps.value_or(given.eps),
              weight_decay.value_or(given.weight_decay)};
    }
  };

  static adam_rule of(const options& given) {
    for (const double beta : given.betas) require_option(beta >= 0 && beta < 1, name, "betas must be in [0, 1)");
    require_option(given.eps >= 0, name, "eps must be zero or more");
    require_option(given.weight_decay >= 0, name, "weight_decay must be zero or more");
    return {given.betas[0], given.betas[1], static_cast<float>(given.eps), static_cast<float>(given.weight_decay)};
  }

  void list_settings(const auto& list) const {
    list(decouples ? "adamw with betas, eps and weight_decay" : "adam with betas, eps and weight_decay",
         {beta1, beta2, eps, weight_decay});
  }

  [[nodiscard]] update_inputs inputs() const { return {.moments = 2, .counts = true}; }

  /// The corrections for the moments' start at zero.
  struct factors {
    float step;
    float deviation_scale;
    float shrink;
  };

  [[nodiscard]] TENON_HOST_DEVICE factors at(float rate, int64_t count) const {
    const auto steps = static_cast<double>(count);
    return {static_cast<float>(rate / (1 - std::pow(beta1, steps))),
            static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, steps))), rate * weight_decay};
  }

  template <class V>
  TENON_HOST_DEVICE void operator()(const factors& now, V& weight, V gradient, V (&moments)[max_moments]) const {
    if (decouples) weight = weight - V(now.shrink) * weight;
    if (!decouples && weight_decay != 0) gradient = gradient + V(weight_decay) * weight;
    moments[0] = moments[0] + V(share1) * (gradient - moments[0]);
    moments[1] = V(kept2) * moments[1] + V(share2) * gradient * gradient;
    weight = weight - V(now.step) * moments[0] / (math::sqrt(moments[1]) * V(now.deviation_scale) + V(eps));
  }

  double beta1;
  double beta2;
  float eps;
  float weight_decay;
  float share1 = static_cast<float>(1 - beta1);
  float kept2 = static_cast<float>(beta2);
  float share2 = static_cast<float>(1 - beta2);
};

}  // namespace detail

namespace optim {

/// Adam, as torch.optim.Adam does it: weight decay is added to the gradient.
struct adam : detail::optimizer<detail::adam_rule<adam_options>> {
  using optimizer::optimizer;
};

/// As torch.optim.AdamW does it: weight decay shrinks the weights, and stays out of the moments.
struct adamw : detail::optimizer<detail::adam_rule<adamw_options>> {
  using optimizer::optimizer;
};

}  // namespace optim
}  // namespace tenon
