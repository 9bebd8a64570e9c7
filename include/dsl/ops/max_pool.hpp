#pragma once

#include "../core/expression.hpp"
#include "sliding.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(max_pool_options, ==, "max_pool: its options are window, stride, padding, dilation, ceil_mode");
TENON_DETAIL_RULE(pool_has_window, ==, "max_pool: it needs one window<...> option");
TENON_DETAIL_RULE(pool_padding, <=, "max_pool: padding must be at most half the window");
TENON_DETAIL_RULE(pool_cells, <=, "max_pool: a window has at most 2^24 cells");

/// A pooling's options, which its two passes share.
template <class... Options>
struct pool_settings {
  using given = option_set<Options...>;

  static constexpr sliding read(verdict& check, int rank) {
    check.numbers<max_pool_options>(given::template unknown<window<1>, stride<1>, padding<0>, dilation<1>, ceil_mode>,
                                    0);
    check.numbers<pool_has_window>(lesser(given::template count<window<1>>, 1), 1);
    const axes sizes = given::template numbers<window<1>>(axes_of(1));
    const sliding result = read_sliding<given>(check, rank - 2, sizes, sizes);
    for (const slide& along : result.along) {
      check.numbers<option_positive>(along.size, 1);
      check.numbers<pool_padding>(along.before, along.size / 2);
    }
    check.numbers<pool_cells>(result.cells(), int64_t{1} << 24);
    return result;
  }

  static constexpr sliding of(int rank) {
    verdict unused;
    return read(unused, rank).in_three_axes();
  }

  /// Holds the number of a cell in the window, or the number of cells if the window lies wholly in the padding.
  template <int Rank>
  using choice = std::conditional_t<(of(Rank).cells() < 256), std::uint8_t, std::int32_t>;
};

namespace op {

/// dx from (dy, the cells chosen), with the extents of x.
template <class Settings>
struct max_pool_gradient : op_defaults {
  static constexpr step_traits traits{.name = "max_pool_gradient", .shape_only = 0b100, .scatters_selection = true};
  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& /*chosen*/, const axes& x) {
    return x;
  }
};

template <class Settings>
struct max_pool : floating_op {
  static constexpr step_traits traits{.name = "max_pool"};
  template <class Y, class X>
  using saved = type_list<operand<typename Settings::template choice<rank_of<X>>, shape_t<Y>>>;

  static constexpr axes shape(verdict& check, const axes& x) {
    if (!has_spatial_axes(check, x.rank)) return all_dynamic(x.rank);
    const sliding how = Settings::read(check, x.rank);
    axes y = x;
    for (int axis = 0; axis < how.rank; ++axis) {
      y[axis + 2] = how.along[axis].positions(check, x[axis + 2], Settings::given::template has<ceil_mode>);
    }
    return y;
  }

  static void saved_extents(span<const geometry> /*in*/, span<geometry> out) { out[1] = out[0]; }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& chosen, const auto& x) const {
    return apply(max_pool_gradient<Settings>{}, dy, chosen, x);
  }
};

}  // namespace op
}  // namespace detail

/// The largest of each window of x: [N, C, spatial...] -> [N, C, pooled...]. The stride defaults to the window.
/// NaN beats any number, and of equals the first takes the gradient.
template <class... Options>
auto max_pool(const Expression auto& x) {
  return detail::apply(detail::op::max_pool<detail::pool_settings<Options...>>{}, x);
}

}  // namespace tenon
