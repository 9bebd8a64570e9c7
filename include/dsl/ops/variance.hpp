#pragma once

#include "arithmetic.hpp"

namespace tenon {

struct var_options {
  /// The divisor is the number of elements less this.
  double correction = 1;
};

namespace detail::op {

template <auto... Items>
struct variance : reduce<reducer::variance, Items...> {
  template <size_t, class Y>
  [[nodiscard]] auto derivative(const Y& dy, const Y& /*y*/, const auto& x) const {
    using T = element_t<Y>;
    const spread<reduce<reducer::mean, Items...>> everywhere;
    const auto wide = tenon::cast<computed<T>>(x);
    // The mean is rounded, which matters where it dwarfs the spread. So what is left of it is taken off too.
    const auto rough = wide - apply(everywhere, tenon::mean<Items...>(wide), x);
    const auto rest = apply(everywhere, tenon::mean<Items...>(rough), x);
    const auto share = apply(mean_share{{}, correction}, tenon::cast<computed<T>>(dy), x);
    return tenon::cast<T>(2 * (rough - rest) * apply(everywhere, share, x));
  }

  double correction;
};

}  // namespace detail::op

/// The variance over the axes listed, or over all. It stays accurate where the mean dwarfs the spread.
template <auto... Axes>
auto var(const Expression auto& x, const var_options& options = {}) {
  return detail::apply(detail::op::variance<Axes...>{{}, options.correction}, x);
}

}  // namespace tenon
