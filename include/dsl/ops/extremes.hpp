#pragma once

#include "compare.hpp"

namespace tenon {
namespace detail::op {

template <reducer Kind, auto... Items>
struct extreme : reduce<Kind, Items...> {
  /// Equals share the gradient.
  template <size_t, class Y>
  [[nodiscard]] auto derivative(const Y& dy, const Y& y, const auto& x) const {
    const spread<reduce<Kind, Items...>> everywhere;
    const auto chosen = x == apply(everywhere, y, x);
    return chosen * apply(everywhere, dy / tenon::sum<Items...>(chosen), x);
  }
};

}  // namespace detail::op

/// The largest element along the axes listed, or along all. NaN beats any number, and equals share the gradient.
template <auto... Axes>
auto amax(const Expression auto& x) {
  return detail::apply(detail::op::extreme<detail::reducer::largest, Axes...>{}, x);
}

template <auto... Axes>
auto amin(const Expression auto& x) {
  return detail::apply(detail::op::extreme<detail::reducer::smallest, Axes...>{}, x);
}

/// The same, for code in which these names are no macros.
template <auto... Axes>
auto max(const Expression auto& x) {
  return amax<Axes...>(x);
}

template <auto... Axes>
auto min(const Expression auto& x) {
  return amin<Axes...>(x);
}

}  // namespace tenon
