#pragma once

#include "../ops/algebra/matmul.hpp"
#include "module.hpp"
#include "options.hpp"

namespace tenon::nn {

/// x [..., In] -> x times the transpose of `weight`, plus `bias`: [..., Out]. Its one option is `no_bias`.
template <std::int64_t In, std::int64_t Out, class... Options>
struct linear {
  static_assert(sizeof...(Options) <= 1 && (std::is_same_v<Options, no_bias> && ...),
                "linear: its one option is no_bias");

  BOOST_HANA_DEFINE_STRUCT(
      linear, (parameter<shape<detail::usable_size(Out), detail::usable_size(In)>>, weight),
      (std::conditional_t<sizeof...(Options) == 0, parameter<shape<detail::usable_size(Out)>>, detail::absent>, bias));

  linear() {
    detail::expect<detail::layer_size_known, detail::lesser(In, Out), 0>();
    detail::initialise_layer(weight, bias);
  }

  template <Expression X>
  auto operator()(const X& x) const {
    if constexpr (In >= 0 && Out >= 0) {
      TENON_DETAIL_REPORT(detail::inferred<detail::op::linear, detail::shape_t<X>, shape<Out, In>>);
    }
    if constexpr (In < 0 || Out < 0) {
      return detail::unknown_like<detail::rank_of<X>>(x);
    } else if constexpr (sizeof...(Options) == 0) {
      return observed(*this, detail::apply(detail::op::linear{}, x, detail::in_precision_of<X>(weight),
                                           detail::in_precision_of<X>(bias)));
    } else {
      return observed(*this, detail::apply(detail::op::linear{}, x, detail::in_precision_of<X>(weight)));
    }
  }
};

}  // namespace tenon::nn
