#pragma once

#include "../../graph/composer.hpp"
#include "../indexing/indices.hpp"
#include "../reductions/softmax.hpp"
#include "../shapes/matching.hpp"
#include "../shapes/reshape.hpp"

namespace tenon {

/// What a loss makes of its terms. `batch_mean` divides their sum by the extent of the first axis.
enum class reduction { none, sum, mean, batch_mean };

struct cross_entropy_options {
  /// Samples with this label count neither in the sum nor in its divisor.
  std::int64_t ignore_index = -100;
  /// This share of each label is spread evenly over all classes.
  double label_smoothing = 0;
};

namespace detail {

TENON_DETAIL_RULE(logits_rank, >=, "cross_entropy and nll_loss: the input is [N, classes, ...], with at least 2 axes");
TENON_DETAIL_RULE(labels_rank, ==,
                  "cross_entropy and nll_loss: the labels must have the axes of the input, less the classes");
TENON_DETAIL_RULE(labels_extent, ==,
                  "cross_entropy and nll_loss: there must be one label for each sample of the input");
TENON_DETAIL_RULE(class_count, >=, "cross_entropy and nll_loss: there must be at least one class");
TENON_DETAIL_RULE(class_weights, ==,
                  "cross_entropy and nll_loss: the weights must be a vector with one element for each class");

TENON_DETAIL_RULE(soft_labels, ==, "cross_entropy: labels that are probabilities must have the shape of the input");

inline constexpr index_wording cross_entropy_wording{"cross_entropy", "label", "classes"};
inline constexpr index_wording nll_loss_wording{"nll_loss", "label", "classes"};

/// What the kernels are told.
struct classification {
  void set_classes(int64_t count) {
    labels.bound = count;
    spread_share /= static_cast<double>(count);
  }

  /// From (x, labels[, class weights]).
  [[nodiscard, TENON_COLD]] TENON_LINKED symbol decomposed(span<const symbol> in) const {
    composer& make = composer::current();
    const axes size = make.extents(in[0]);
    const axes samples = axes_of(size[0], 1, size.product(2, size.rank));
    symbol x = make.reshape(in[0], axes_of(size[0], size[1], samples[2]));
    if (from_logits) {
      x = make.below_peak(x, samples);
      x = x - math::log(make.sum_to(math::exp(x), samples));
    }
    const symbol label = make.reshape(in[1], samples);
    const symbol weight = (label == symbol(ignored))
                              .select(symbol(0), in.size() > 2 ? make.reshape(in[2], axes_of(size[1], 1)) : symbol(1));
    const symbol hit = weight * (make.iota(axes_of(size[1], 1)) == label);
    const symbol target = hit * symbol(label_share) + weight * symbol(spread_share / static_cast<double>(size[1]));
    const symbol losses = -target.apply(primitive::scale, x);
    if (terms == reduction::none) return make.reshape(make.sum_to(losses, samples), make.extents(in[1]));
    const symbol present = terms == reduction::mean ? make.sum_to(hit, {}) : symbol(1);
    return make.sum_to(losses, {}) / (present == symbol(0)).select(symbol(1), present);
  }

  index_check labels;
  int64_t ignored;
  reduction terms;
  bool from_logits;  ///< or else from the logarithms of the probabilities
  double label_share;
  double spread_share;  ///< of each class, once their number is set
};

namespace op {

/// From (dy, labels, what was saved, divisor[, class weights], x), in the memory of x: with a large vocabulary, that is
/// the largest tensor of a step.
template <class T>
struct cross_entropy_gradient : op_defaults {
  using logit_type = T;
  static constexpr bool backward = true;
  static constexpr op_traits traits{.name = "cross_entropy_gradient", .works_in_place = true};
  static constexpr size_t typed_inputs = 2;
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class...>
  using result = T;

  static constexpr axes shape(verdict& /*check*/, axes x, const std::same_as<axes> auto&... rest) {
    ((x = rest), ...);
    return x;
  }

  classification how;
};

/// From (x, labels[, class weights]). It saves two numbers for each sample, from which its slope follows, and the
/// divisor.
template <reduction Terms, class T>
struct cross_entropy : op_defaults {
  static_assert(Terms != reduction::batch_mean, "cross_entropy and nll_loss: the reduction is none, sum or mean");
  using logit_type = T;
  static constexpr bool backward = false;
  static constexpr op_traits traits{
      .name = "cross_entropy", .no_gradient = 0b100, .checks_data = true, .refuses_data = true};
  static constexpr size_t typed_inputs = 2;
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class...>
  using result = computed<T>;

  template <class X, class Label, class... Weight>
  static constexpr bool accepts = Floating<X>&& IndexType<Label>;

  template <class...>
  using saved = type_list<operand<computed<T>, tenon::shape<>>, operand<computed<T>, tenon::shape<>>>;

  static constexpr axes shape(verdict& check, const axes& x, const axes& labels,
                              const std::same_as<axes> auto&... weights) {
    if (check.numbers<logits_rank>(x.rank, 2) && check.numbers<labels_rank>(labels.rank, x.rank - 1)) {
      check.sizes<class_count>(x[1], 1);
      for (int axis = 0; axis < labels.rank; ++axis) {
        check.sizes<labels_extent>(labels[axis], x[axis == 0 ? 0 : axis + 1]);
      }
      ((check.numbers<class_weights>(weights.rank, 1), check.sizes<class_weights>(weights[0], x[1])), ...);
    }
    return Terms == reduction::none ? labels : axes{};
  }

  static void saved_extents(span<const geometry> in, span<geometry> out) { out[1].extents = axes_of(in[1].size(), 2); }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*loss*/, const auto& peaks, const auto& divisor,
                                const auto& x, const auto& labels, const auto&... weights) const {
    return apply(cross_entropy_gradient<T>{{}, how}, dy, labels, peaks, divisor, weights..., x);
  }

  void decompose(span<const symbol> in, span<symbol> out) const { out[0] = how.decomposed(in); }

  classification how;
};

}  // namespace op

template <class Op>
concept Classifying = requires {
  typename Op::logit_type;
};

/// With the probability of each class for a label. A mean divides by the number of samples.
template <reduction Terms, class X, class... Weights>
auto soft_cross_entropy(double smoothing, const X& x, const auto& labels, const Weights&... weights) {
  using wide = computed<element_t<X>>;
  const auto target = as_type<wide>(detail::apply(op::matching<soft_labels>{}, labels, x));
  const auto smoothed = target * (1 - smoothing) + smoothing / tenon::cast<wide>(tenon::extent_of<1>(x));
  const auto each =
      -tenon::sum<1>(((smoothed * tenon::log_softmax<1>(as_type<wide>(x))) * ... *
                      detail::apply(op::along_channels<rank_of<X>>{},
                                    detail::apply(op::matching<class_weights>{}, tenon::detach(as_type<wide>(weights)),
                                                  tenon::extent_of<1>(x).carrier))));
  if constexpr (Terms == reduction::none) {
    return each;
  } else {
    return detail::apply(op::reduce < Terms == reduction::sum ? reducer::sum : reducer::mean > {}, each);
  }
}

template <reduction Terms, bool FromLogits, class X, class Labels, class... Weights>
auto classify(const cross_entropy_options& options, const X& x, const Labels& labels, const Weights&... weights) {
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail<data_error>({"cross_entropy: label_smoothing must be between 0 and 1"});
  }
  if constexpr (FromLogits && Floating<element_t<Labels>>) {
    return soft_cross_entropy<Terms>(options.label_smoothing, x, labels, weights...);
  } else {
    using T = typename plain<element_t<X>>::type;
    const classification how{{FromLogits ? &cross_entropy_wording : &nll_loss_wording},
                             options.ignore_index,
                             Terms,
                             FromLogits,
                             1 - options.label_smoothing,
                             options.label_smoothing};
    return apply(op::cross_entropy<Terms, T>{{}, how}, x, labels, as_type<computed<T>>(weights)...);
  }
}

}  // namespace detail

/// -log_softmax<1>(logits) at the labels, for [N, classes, ...] and [N, ...]. A 16-bit input gives a `float` loss.
/// Floating labels are the probabilities of the classes, and have the shape of the logits.
/// A label out of range throws data_error, and that call skips the updates and assignments that would follow.
template <reduction Terms = reduction::mean>
auto cross_entropy(const Expression auto& logits, const Expression auto& labels,
                   const cross_entropy_options& options = {}) {
  using namespace detail;
  if constexpr (!Floating<element_t<decltype(labels)>>) {
    TENON_DETAIL_REPORT(
        inferred<op::cross_entropy<Terms, float>, shape_t<decltype(logits)>, shape_t<decltype(labels)>>);
  }
  return detail::classify<Terms, true>(options, logits, labels);
}

/// With a weight for each class, which gets no gradient. A mean divides by the sum of the labels' weights.
template <reduction Terms = reduction::mean>
auto cross_entropy(const Expression auto& logits, const Expression auto& labels, const Expression auto& weight,
                   const cross_entropy_options& options = {}) {
  return detail::classify<Terms, true>(options, logits, labels, weight);
}

struct nll_loss_options {
  std::int64_t ignore_index = -100;
};

/// The same from the logarithms of the probabilities.
template <reduction Terms = reduction::mean>
auto nll_loss(const Expression auto& log_probabilities, const Expression auto& labels,
              const nll_loss_options& options = {}) {
  return detail::classify<Terms, false>({options.ignore_index}, log_probabilities, labels);
}

template <reduction Terms = reduction::mean>
auto nll_loss(const Expression auto& log_probabilities, const Expression auto& labels, const Expression auto& weight,
              const nll_loss_options& options = {}) {
  return detail::classify<Terms, false>({options.ignore_index}, log_probabilities, labels, weight);
}

}  // namespace tenon
