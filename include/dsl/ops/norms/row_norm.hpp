#pragma once

#include "../../graph/composer.hpp"
#include "../../graph/expression.hpp"

// Layer norm and RMS norm over the last axis, with weights: one pass over the memory in each direction.
namespace tenon::detail {

TENON_DETAIL_RULE(norm_features, ==,
                  "layer_norm and rms_norm: the weight and bias must have the extents of the input's last axes");

namespace op {

/// dx, dweight and dbias, from (x, weight, statistics, dy).
struct row_norm_gradient : op_defaults {
  static constexpr op_traits traits{.name = "row_norm_gradient"};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class Y, class... X>
  using like_weight = operand<computed<element_t<Y>>, tenon::shape<>>;
  template <class Y, class... X>
  using saved = type_list<like_weight<Y>, like_weight<Y>>;

  static constexpr axes shape(verdict& /*check*/, const axes& x, const std::same_as<axes> auto&... /*rest*/) {
    return x;
  }

  static void saved_extents(span<const geometry> in, span<geometry> out) { out[1] = out[2] = in[1]; }

  bool centres;
  double eps;
};

/// y from (x, weight[, bias]). For each row it saves how far the mean is from the first element, which keeps its digits
/// where it dwarfs the spread, and 1 / sqrt(variance + eps).
template <bool Centres>
struct row_norm : op_defaults {
  static constexpr bool centres = Centres;
  static constexpr op_traits traits{.name = Centres ? "layer_norm" : "rms_norm"};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool derives_jointly = true;
  static constexpr bool ignores_shapes = true;

  template <class T, class... Rest>
  static constexpr bool accepts = Floating<T>;

  template <class Y, class... X>
  using saved = type_list<operand<computed<element_t<Y>>, tenon::shape<>>>;

  static constexpr axes shape(verdict& check, const axes& x, const std::same_as<axes> auto&... weights) {
    (check.sizes<norm_features>(x[x.rank - 1], weights[0]), ...);
    return x;
  }

  static void saved_extents(span<const geometry> in, span<geometry> out) {
    out[1].extents = axes_of(in[0].extents.product(0, in[0].rank() - 1), 2);
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& statistics, const auto& x,
                                const auto& weight, const auto&... /*bias*/) const {
    return apply(row_norm_gradient{{}, Centres, eps}, x, weight, statistics, dy);
  }

  void decompose(span<const symbol> in, span<symbol> out) const {
    axes rows = composer::current().extents(in[0]);
    rows[rows.rank - 1] = 1;
    out[0] = composer::current().standardised(in[0], rows, Centres, eps) * in[1];
    if (in.size() > 2) out[0] = out[0] + in[2];
  }

  double eps;
};

}  // namespace op
}  // namespace tenon::detail
