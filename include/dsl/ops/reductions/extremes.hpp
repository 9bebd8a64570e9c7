#pragma once

#include "../elementwise/compare.hpp"
#include "reduce.hpp"

namespace tenon {
namespace detail::functor {

/// a == b as a number, which spares a region the way through `bool`.
struct ties : any_type {
  static constexpr const char* name = "compare";
  using has_no_slope = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b) const {
    return math::truth<V>(a == b);
  }
};

}  // namespace detail::functor

namespace detail::op {

template <reducer Kind, auto... Items>
struct extreme : reduce<Kind, Items...> {
  /// Equals share the gradient.
  template <size_t, class Y>
  [[nodiscard]] auto derivative(const Y& dy, const Y& y, const auto& x) const {
    const with_reduced_axes<reduce<Kind, Items...>> kept;
    const auto chosen = tenon::cast<computed<element_t<Y>>>(detail::map(functor::ties{}, x, apply(kept, y, x)));
    return tenon::cast<element_t<Y>>(chosen * (apply(kept, dy, x) / apply(kept, tenon::sum<Items...>(chosen), x)));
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
