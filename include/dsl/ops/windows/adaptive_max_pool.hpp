#pragma once

#include "pooling.hpp"
#include "selection.hpp"

namespace tenon {
namespace detail::op {

/// dx from (dy, the pixels chosen), with the extents of x.
struct adaptive_max_pool_gradient : like_third {
  static constexpr op_traits traits{.name = "adaptive_max_pool_gradient", .shape_only = 0b1100};

  template <class Backend, class...>
  static void derive(const derivation& task) {
    take_chosen::record<Backend>(task, {});
  }
};

struct any_adaptive_max_pool {};

template <int64_t... Sizes>
struct adaptive_max_pool : floating_op {
  static constexpr op_traits traits{.name = "adaptive_max_pool"};
  static constexpr bool ignores_shapes = true;

  template <class Y, class X>
  using saved = type_list<operand<int64_t, tenon::shape<>>>;

  static constexpr axes shape(verdict& check, const axes& x) {
    return with_spatial_extents(check, x, axes_of(Sizes...));
  }
  static void saved_extents(span<const geometry> /*in*/, span<geometry> out) { out[1] = out[0]; }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& chosen, const auto& x) const {
    return apply(adaptive_max_pool_gradient{}, dy, chosen, x);
  }

  static auto general() { return any_adaptive_max_pool{}; }
};

}  // namespace detail::op

/// `max_pool` over windows that are chosen to give these spatial extents, one for each axis or one for all.
template <std::int64_t... Sizes>
auto adaptive_max_pool(const Expression auto& x) {
  return detail::apply(detail::op::adaptive_max_pool<Sizes...>{}, x);
}

/// [N, C, spatial...] -> [N, C, 1...].
auto global_max_pool(const Expression auto& x) { return adaptive_max_pool<1>(x); }

}  // namespace tenon
