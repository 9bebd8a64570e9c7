#pragma once

#include <optional>

#include "../elementwise/arithmetic.hpp"
#include "../shapes/matching.hpp"
#include "../windows/sliding.hpp"
#include "row_norm.hpp"

namespace tenon {

struct norm_options {
  /// Added to the variance.
  double eps = 1e-5;
};

struct rms_norm_options {
  /// By default the machine epsilon of the type that it computes in.
  std::optional<double> eps{};
};

namespace detail {

TENON_DETAIL_RULE(norm_rank, >=,
                  "norm: the input has too few axes; batch and group norm need 2, instance norm 3, and layer norm "
                  "those that it spans");
TENON_DETAIL_RULE(
    norm_channels, ==,
    "norm: weights, biases and statistics must be vectors with one element for each of the input's channels");
TENON_DETAIL_RULE(norm_groups, ==, "group_norm: dividing the channels into the groups must leave no remainder");
TENON_DETAIL_RULE(norm_count, >=,
                  "norm: statistics need more than one value for each channel; drop a last batch of one sample with "
                  "`.drop_last`, or put a batch norm in evaluation mode");

enum class norm_kind { batch, given_statistics, instance, group, layer, rms };

/// What one statistic is taken over.
enum class norm_span { batch, sample, last_axes };

constexpr const char* name_of(norm_kind kind) {
  constexpr const char* names[] = {"batch_norm", "batch_norm_eval", "instance_norm",
                                   "group_norm", "layer_norm",      "rms_norm"};
  return names[static_cast<int>(kind)];
}

/// Every norm sees its data as [outer, length, inner]. Statistics are over the length and over `group` neighbouring
/// columns, and weights are one for each column. The columns are the channels, except that layer and RMS norm have one.
struct normalisation {
  [[nodiscard]] constexpr reduction_extents extents_of(const axes& x) const {
    if (kind >= norm_kind::layer) {
      const int first = x.rank - static_cast<int>(number);
      return {x.product(0, first), x.product(first, x.rank), 1};
    }
    const int64_t pixels = x.product(2, x.rank);
    return kind >= norm_kind::instance ? reduction_extents{x[0], pixels, x[1]}
                                       : reduction_extents{1, x[0] * pixels, x[1]};
  }

  [[nodiscard]] constexpr int64_t group_of(const axes& x) const {
    return kind == norm_kind::group ? greater(x[1] / number, 1) : 1;
  }

  [[nodiscard, TENON_COLD]] TENON_LINKED symbol decomposed(span<const symbol> in) const {
    composer& make = composer::current();
    const axes x = make.extents(in[0]);
    if (kind >= norm_kind::layer) {
      const reduction_extents size = extents_of(x);
      return make.reshape(make.standardised(make.reshape(in[0], axes_of(size.outer, size.length)),
                                            axes_of(size.outer, 1), kind == norm_kind::layer, eps),
                          x);
    }
    const int64_t group = group_of(x);
    const int64_t pixels = x.product(2, x.rank);
    const auto per_channel = [&](size_t input) { return make.reshape(in[input], axes_of(x[1], 1)); };
    symbol y = make.reshape(in[0], axes_of(x[0], x[1] / group, group * pixels));
    y = kind == norm_kind::given_statistics
            ? (y - per_channel(in.size() - 2)) / math::sqrt(per_channel(in.size() - 1) + symbol(eps))
            : make.standardised(y, axes_of(kind == norm_kind::batch ? 1 : x[0], x[1] / group, 1), true, eps);
    if (affine) y = make.reshape(y, axes_of(x[0], x[1], pixels)) * per_channel(1) + per_channel(2);
    return make.reshape(y, x);
  }

  norm_kind kind;
  int64_t number;  ///< of groups, or of the axes that it spans
  bool affine;
  double eps;
};

namespace op {

template <norm_span Span, bool Backward>
struct any_norm {
  normalisation how;
};

/// dx, and if the norm is affine dweight and dbias, from (x, dy, mean, variance[, weight]).
template <bool Affine, norm_span Span>
struct norm_gradient : op_defaults {
  static constexpr op_traits traits{.name = "norm_gradient"};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class Y, class... X>
  using like_weight = operand<computed<element_t<Y>>, tenon::shape<>>;
  template <class Y, class... X>
  using saved = std::conditional_t<Affine, type_list<like_weight<Y>, like_weight<Y>>, type_list<>>;

  static constexpr axes shape(verdict& /*check*/, const axes& x, const std::same_as<axes> auto&... /*rest*/) {
    return x;
  }

  static void saved_extents(span<const geometry> in, span<geometry> out) {
    if (Affine) out[1] = out[2] = in[4];
  }

  [[nodiscard]] auto general() const { return any_norm<Span, true>{forward}; }

  normalisation forward;
};

/// The shifts and scales [2, C] that do the same as a norm, from ([weight, bias, ]mean, variance[, bias before it]).
template <bool Affine>
struct folded_norm : op_defaults {
  static constexpr op_traits traits{.name = "fold batch_norm"};
  static constexpr axes shape(verdict& /*check*/, const axes& per_channel) { return axes_of(2, per_channel[0]); }

  double eps = 0;
};

/// y from (x[, weight, bias][, mean, variance]). It saves each mean and variance as a double.
template <norm_kind Kind, bool Affine, int64_t Number = 1>
struct norm : op_defaults {
  static constexpr norm_span reach = Kind >= norm_kind::layer      ? norm_span::last_axes
                                     : Kind >= norm_kind::instance ? norm_span::sample
                                                                   : norm_span::batch;
  static constexpr op_traits traits{.name = name_of(Kind), .no_gradient = ~std::uint64_t{Affine ? 0b111 : 0b1}};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool derives_jointly = true;
  static constexpr bool ignores_shapes = true;

  template <class T, class... Rest>
  static constexpr bool accepts = Floating<T>;

  template <class Y, class... X>
  using saved = type_list<operand<double, tenon::shape<>>, operand<double, tenon::shape<>>>;

  static constexpr axes shape(verdict& check, const axes& x, const std::same_as<axes> auto&... per_channel) {
    if (!check.numbers<option_positive>(Number, 1) ||
        !check.numbers<norm_rank>(x.rank, reach == norm_span::last_axes ? Number
                                          : Kind == norm_kind::instance ? 3
                                                                        : 2)) {
      return x;
    }
    ((check.numbers<norm_channels>(per_channel.rank, 1), check.sizes<norm_channels>(x[1], per_channel[0])), ...);
    if (Kind == norm_kind::group && !is_dynamic(x[1])) check.numbers<norm_groups>(x[1] % greater(Number, 1), 0);
    if (Kind == norm_kind::instance) check.sizes<norm_count>(x.product(2, x.rank), 2);
    // A layer may be in either mode, so the compiler must let this pass. A rank's part of a batch may be empty.
    if (Kind == norm_kind::batch && !std::is_constant_evaluated() && x[0] != 0) {
      check.numbers<norm_count>(x[0] * x.product(2, x.rank), 2);
    }
    return x;
  }

  static void saved_extents(span<const geometry> in, span<geometry> out) {
    const normalisation how = norm{}.how();
    const reduction_extents size = how.extents_of(in[0].extents);
    out[1].extents = out[2].extents = axes_of(size.outer * size.inner / how.group_of(in[0].extents));
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& mean, const auto& variance,
                                const auto& x, const auto&... rest) const {
    if constexpr (Affine) {
      return apply(norm_gradient<true, reach>{{}, how()}, x, dy, mean, variance, item_at<0>(pack_of(rest...)));
    } else {
      return apply(norm_gradient<false, reach>{{}, how()}, x, dy, mean, variance);
    }
  }

  void decompose(span<const symbol> in, span<symbol> out) const { out[0] = how().decomposed(in); }

  /// It has the same attributes.
  template <class Backend, bool, class Y>
  requires(Kind == norm_kind::given_statistics) static constexpr const op_type* companion() {
    return &op_table<folded_norm<Affine>, Backend, false, any_shape<computed<element_t<Y>>>, Y>;
  }

  [[nodiscard]] normalisation how() const { return {Kind, Number, Affine, eps}; }
  [[nodiscard]] auto general() const { return any_norm<reach, false>{how()}; }

  double eps = 0;
};

}  // namespace op

inline double checked_eps(double eps) {
  if (!(eps >= 0)) fail<data_error>({"norm: eps must be zero or more"});
  return eps;
}

/// Weights and statistics of any floating type are used in the type that the data is computed in.
template <norm_kind Kind, bool Affine, int64_t Number = 1, class X, class... Rest>
auto apply_norm(double eps, const X& x, const Rest&... per_channel) {
  return apply(op::norm<Kind, Affine, Number>{{}, checked_eps(eps)}, x,
               as_type<computed<floating<element_t<X>>>>(per_channel)...);
}

template <norm_kind Kind, class X, class Weight, class... Bias>
auto over_last_axes(double eps, const X& x, const Weight& weight, const Bias&... bias) {
  constexpr int spanned = static_cast<int>(greater(rank_of<Weight>, 1));
  (expect<norm_features, rank_of<Bias>, spanned>(), ..., expect<norm_features, rank_of<Weight>, spanned>());
  if constexpr (rank_of<X> != 0 && ((rank_of<Weight> == 1) && ... && (rank_of<Bias> == 1))) {
    using number = computed<floating<element_t<X>>>;
    return apply(op::row_norm<Kind == norm_kind::layer>{{}, checked_eps(eps)}, x, as_type<number>(weight),
                 as_type<number>(bias)...);
  } else {
    const auto plain = apply_norm<Kind, false, spanned>(eps, x);
    const op::matching<norm_features, true> match;
    return tenon::cast<element_t<X>>(((plain * apply(match, weight, x)) + ... + apply(match, bias, x)));
  }
}

template <class X>
double eps_for(const rms_norm_options& options) {
  return options.eps.value_or(std::numeric_limits<computed<floating<element_t<X>>>>::epsilon());
}

template <class X>
void expect_several_values() {
  constexpr axes x = static_extents<shape_t<X>>;
  if constexpr (x.rank >= 2 && !is_dynamic(x[0]) && x.product(2, x.rank) != dynamic) {
    expect<norm_count, x[0] * x.product(2, x.rank), 2>();
  }
}

}  // namespace detail

// Each is (x - mean) / sqrt(variance + eps), then times the weight and plus the bias if they are given. The variance
// divides by the number of values, and stays accurate where the mean dwarfs the spread.

/// With the statistics of each channel of x [N, C, ...], over the batch.
template <Expression X>
auto batch_norm(const X& x, const norm_options& options = {}) {
  detail::expect_several_values<X>();
  return detail::apply_norm<detail::norm_kind::batch, false>(options.eps, x);
}

template <Expression X>
auto batch_norm(const X& x, const Expression auto& weight, const Expression auto& bias,
                const norm_options& options = {}) {
  detail::expect_several_values<X>();
  return detail::apply_norm<detail::norm_kind::batch, true>(options.eps, x, weight, bias);
}

/// With statistics [C] that are given. They get no gradient.
auto batch_norm(const Expression auto& x, const Expression auto& mean, const Expression auto& variance,
                const Expression auto& weight, const Expression auto& bias, const norm_options& options = {}) {
  return detail::apply_norm<detail::norm_kind::given_statistics, true>(options.eps, x, weight, bias, mean, variance);
}

/// With the statistics of each channel of each sample.
auto instance_norm(const Expression auto& x, const norm_options& options = {}) {
  return detail::apply_norm<detail::norm_kind::instance, false>(options.eps, x);
}

auto instance_norm(const Expression auto& x, const Expression auto& weight, const Expression auto& bias,
                   const norm_options& options = {}) {
  return detail::apply_norm<detail::norm_kind::instance, true>(options.eps, x, weight, bias);
}

/// With the statistics of each group of neighbouring channels of each sample. The weight and bias are [C].
template <std::int64_t Groups>
auto group_norm(const Expression auto& x, const norm_options& options = {}) {
  return detail::apply_norm<detail::norm_kind::group, false, Groups>(options.eps, x);
}

template <std::int64_t Groups>
auto group_norm(const Expression auto& x, const Expression auto& weight, const Expression auto& bias,
                const norm_options& options = {}) {
  return detail::apply_norm<detail::norm_kind::group, true, Groups>(options.eps, x, weight, bias);
}

/// With the statistics of the last `Axes` axes, or of as many as the weight has.
template <int Axes = 1>
auto layer_norm(const Expression auto& x, const norm_options& options = {}) {
  return detail::apply_norm<detail::norm_kind::layer, false, Axes>(options.eps, x);
}

auto layer_norm(const Expression auto& x, const Expression auto& weight, const norm_options& options = {}) {
  return detail::over_last_axes<detail::norm_kind::layer>(options.eps, x, weight);
}

auto layer_norm(const Expression auto& x, const Expression auto& weight, const Expression auto& bias,
                const norm_options& options = {}) {
  return detail::over_last_axes<detail::norm_kind::layer>(options.eps, x, weight, bias);
}

/// Layer norm that takes the mean for zero.
template <int Axes = 1, Expression X>
auto rms_norm(const X& x, const rms_norm_options& options = {}) {
  return detail::apply_norm<detail::norm_kind::rms, false, Axes>(detail::eps_for<X>(options), x);
}

template <Expression X>
auto rms_norm(const X& x, const Expression auto& weight, const rms_norm_options& options = {}) {
  return detail::over_last_axes<detail::norm_kind::rms>(detail::eps_for<X>(options), x, weight);
}

}  // namespace tenon
