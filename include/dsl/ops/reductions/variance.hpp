#pragma once

#include "reduce.hpp"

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
    const with_reduced_axes<reduce<reducer::mean, Items...>> kept;
    const auto wide = tenon::cast<computed<T>>(x);
    // The mean is rounded, which matters where it dwarfs the spread. So what is left of it is taken off too.
    const auto rough = wide - apply(kept, tenon::mean<Items...>(wide), x);
    const auto rest = apply(kept, tenon::mean<Items...>(rough), x);
    const auto each = tenon::cast<computed<T>>(dy) / apply(element_count{{}, correction}, x, dy);
    return tenon::cast<T>(2 * (rough - rest) * apply(kept, each, x));
  }

  [[nodiscard]] auto general() const { return any_reduction<reducer::variance>{&variance::reduced, false, correction}; }

  double correction;
};

}  // namespace detail::op

/// The variance over the axes listed, or over all. It stays accurate where the mean dwarfs the spread.
template <auto... Axes>
auto var(const Expression auto& x, const var_options& options = {}) {
  return detail::apply(detail::op::variance<Axes...>{{}, options.correction}, x);
}

}  // namespace tenon
