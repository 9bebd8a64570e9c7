#pragma once

#include <array>

#include "../core/math.hpp"
#include "optimizer.hpp"

namespace tenon {
namespace detail {

struct adam_rule {
  static constexpr const char* name = "adam";

  /// The corrections for the moments' start at zero.
  struct factors {
    float step;
    float deviation_scale;
  };

  [[nodiscard]] TENON_HOST_DEVICE factors at(float rate, int64_t count) const {
    const auto steps = static_cast<double>(count);
    return {static_cast<float>(rate / (1 - std::pow(beta1, steps))),
            static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, steps)))};
  }

  template <class V>
  TENON_HOST_DEVICE void operator()(const factors& now, V& weight, V gradient, V (&moments)[max_moments]) const {
    if (weight_decay != 0) gradient = gradient + V(weight_decay) * weight;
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

struct adam_options {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
};

/// Adam, as torch.optim.Adam does it: weight decay is added to the gradient.
class adam : public detail::optimizer<detail::adam_rule> {
 public:
  template <class Module>
  explicit adam(Module& model, const adam_options& options = {})
      : optimizer(detail::variables_of(model), options.lr, checked(options), {.moments = 2, .counts = true}) {}

 private:
  static detail::adam_rule checked(const adam_options& options) {
    for (const double beta : options.betas) {
      detail::require_option(beta >= 0 && beta < 1, "adam", "betas must be in [0, 1)");
    }
    detail::require_option(options.eps >= 0, "adam", "eps must be zero or more");
    detail::require_option(options.weight_decay >= 0, "adam", "weight_decay must be zero or more");
    return {options.betas[0], options.betas[1], static_cast<float>(options.eps),
            static_cast<float>(options.weight_decay)};
  }
};

}  // namespace optim
}  // namespace tenon
