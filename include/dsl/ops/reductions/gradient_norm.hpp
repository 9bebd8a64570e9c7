#pragma once

#include <cmath>

#include "../../graph/node.hpp"

namespace tenon {
namespace optim {

struct loss_scale_options {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  /// The scale grows after this many steps in a row with finite gradients.
  std::int64_t growth_interval = 2000;
};

}  // namespace optim

namespace detail::op {

/// Measures all of an optimiser's gradients, and works out the factor by which its updates take them. Its inputs are
/// the states below and then the gradients.
struct gradient_norm {
  static constexpr op_traits traits{.name = "gradient_norm"};
  static constexpr size_t first_gradient = 4;

  struct states {
    float* factor;  ///< negative if the step is to be skipped
    float* norm;
    float* scale;
    int64_t* streak;
  };

  static states states_of(const buffers& data) {
    return {data.output<float>(0), data.output<float>(1), data.output<float>(2), data.output<int64_t>(3)};
  }

  TENON_HOST_DEVICE void settle(double squares, const states& now) const {
    const double scale = scales ? *now.scale : 1;
    const double norm = std::sqrt(squares) / scale;
    const double shrink = max_norm / (norm + 1e-6);
    *now.norm = static_cast<float>(norm);
    *now.factor = static_cast<float>((!clips || shrink > 1 ? 1 : shrink) / scale);
    if (!scales) return;
    if (!std::isfinite(norm)) {
      *now.factor = -1;
      *now.scale = static_cast<float>(scale * scaling.backoff_factor);
      *now.streak = 0;
    } else if (++*now.streak >= scaling.growth_interval) {
      const auto grown = static_cast<float>(scale * scaling.growth_factor);
      if (std::isfinite(grown)) *now.scale = grown;
      *now.streak = 0;
    }
  }

  bool clips = false;
  bool scales = false;
  double max_norm = 0;
  optim::loss_scale_options scaling{};
};

}  // namespace detail::op
}  // namespace tenon
