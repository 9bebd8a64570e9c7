#pragma once

#include "../ops/dropout.hpp"
#include "mode.hpp"
#include "options.hpp"

namespace tenon {
namespace detail {

template <bool ByChannel, real Probability>
struct dropout_layer {
  static_assert(Probability.number() >= 0 && Probability.number() <= 1,
                "dropout: the probability must be between 0 and 1");

  TENON_MODULE(dropout_layer, (mode_flag, in_mode));

  auto operator()(const Expression auto& x) const { return drop<ByChannel>(x, p, in_mode.trains()); }

  /// A program keeps the one that it was recorded with.
  double p = Probability.number();
};

}  // namespace detail

namespace nn {

template <detail::real Probability = detail::real(0.5)>
using dropout = detail::dropout_layer<false, Probability>;

template <detail::real Probability = detail::real(0.5)>
using dropout_channels = detail::dropout_layer<true, Probability>;

}  // namespace nn
}  // namespace tenon
