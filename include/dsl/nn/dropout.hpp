#pragma once

#include "../ops/random/dropout.hpp"
#include "mode.hpp"
#include "options.hpp"
#include "probability.hpp"

namespace tenon {
namespace detail {

template <bool ByChannel, TENON_DETAIL_REAL Probability>
struct dropout_layer {
  static_assert(double(Probability) >= 0 && double(Probability) <= 1,
                "dropout: the probability must be between 0 and 1");

  BOOST_HANA_DEFINE_STRUCT(dropout_layer, (mode_flag, in_mode));

  auto operator()(const Expression auto& x) const { return observed(*this, drop<ByChannel>(x, p, in_mode.trains())); }

  probability p = double(Probability);
};

}  // namespace detail

namespace nn {

template <TENON_DETAIL_REAL Probability = 0.5>
struct dropout : detail::dropout_layer<false, Probability> {};

template <TENON_DETAIL_REAL Probability = 0.5>
struct dropout_channels : detail::dropout_layer<true, Probability> {};

}  // namespace nn

namespace detail {

template <TENON_DETAIL_REAL Probability>
struct option_parts<nn::dropout<Probability>> {
  using family = nn::dropout<0>;
  static constexpr axes numbers = axes_of(real(Probability).bits);
};

}  // namespace detail
}  // namespace tenon
