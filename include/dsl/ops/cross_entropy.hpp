#pragma once

#include "arithmetic.hpp"
#include "indices.hpp"
#include "reshape.hpp"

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

inline constexpr index_wording cross_entropy_wording{"cross_entropy", "label", "classes"};
inline constexpr index_wording nll_loss_wording{"nll_loss", "label", "classes"};

/// What the kernels are told. The loss of a sample is the sum over the classes of target * -log(probability), where the
/// target is the class's weight times its share of the label.
struct classification {
  template <class T>
  [[nodiscard]] TENON_HOST_DEVICE T target(const T* weights, int64_t candidate, int64_t label) const {
    const T share = static_cast<T>(spread_share) + (candidate == label ? static_cast<T>(label_share) : 0);
    return weights != nullptr ? weights[candidate] * share : share;
  }

  /// Writes the loss and the divisor of its slope, which may be null. `present` is the sum of the labels' weights.
  template <class T>
  TENON_HOST_DEVICE void conclude(double total, double present, T* loss, T* divisor) const {
    if (terms == reduction::sum) present = 1;
    *loss = static_cast<T>(total / present);
    if (divisor != nullptr) *divisor = static_cast<T>(present != 0 ? present : 1);
  }

  index_check labels;
  int64_t ignored;
  reduction terms;
  bool from_logits;  ///< or else from the logarithms of the probabilities
  double label_share;
  double spread_share;
};

namespace op {

/// From (x, labels[, class weights]). It saves the slope of each sample's loss, which is 0 for an ignored one, and the
/// divisor.
template <reduction Terms>
struct cross_entropy : op_defaults {
  static_assert(Terms != reduction::batch_mean, "cross_entropy and nll_loss: the reduction is none, sum or mean");
  static constexpr step_traits traits{.name = "cross_entropy", .no_gradient = 0b100, .checks_data = true};

  template <class T, class Label, class... Weight>
  static constexpr bool accepts = Floating<T>&& IndexType<Label>;

  template <class Loss, class Logits, class... Rest>
  using saved = type_list<Logits, operand<element_t<Loss>, tenon::shape<>>>;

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

  static void saved_extents(span<const geometry> in, span<geometry> out) { out[1] = in[0]; }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*loss*/, const auto& slope, const auto& divisor,
                                const auto&... /*inputs*/) const {
    if constexpr (Terms == reduction::none) {
      return slope * tenon::unsqueeze<1>(dy);
    } else {
      return slope * (dy / divisor);
    }
  }

  [[nodiscard]] classification for_problem(const problem& task) const {
    const int64_t classes = task.in[0].extents[1];
    const double smoothing = options.label_smoothing;
    return {{from_logits ? &cross_entropy_wording : &nll_loss_wording, classes},
            options.ignore_index,
            Terms,
            from_logits,
            1 - smoothing,
            smoothing / static_cast<double>(classes)};
  }

  cross_entropy_options options;
  bool from_logits;
};

}  // namespace op

/// One row of classes for each label.
struct cross_entropy_arrangement {
  static void arrange(span<geometry> in, span<geometry> out) {
    arranged<row_major>::arrange(in, out);
    out[1] = in[0] = laid_out<channels_last>(in[0].extents);
  }
};

template <reduction Terms, class X, class Labels, class... Weights>
auto classify(const cross_entropy_options& options, bool from_logits, const X& x, const Labels& labels,
              const Weights&... weights) {
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail<data_error>({"cross_entropy: label_smoothing must be between 0 and 1"});
  }
  using T = computed<element_t<X>>;
  return apply(op::cross_entropy<Terms>{{}, options, from_logits}, as_type<T>(x), labels, as_type<T>(weights)...);
}

}  // namespace detail

/// -log_softmax<1>(logits) at the labels, for [N, classes, ...] and [N, ...]. A 16-bit input gives a `float` loss.
/// A label out of range throws data_error, and that call skips the updates and assignments that would follow.
template <reduction Terms = reduction::mean>
auto cross_entropy(const Expression auto& logits, const Expression auto& labels,
                   const cross_entropy_options& options = {}) {
  return detail::classify<Terms>(options, true, logits, labels);
}

/// With a weight for each class, which gets no gradient. A mean divides by the sum of the labels' weights.
template <reduction Terms = reduction::mean>
auto cross_entropy(const Expression auto& logits, const Expression auto& labels, const Expression auto& weight,
                   const cross_entropy_options& options = {}) {
  return detail::classify<Terms>(options, true, logits, labels, weight);
}

struct nll_loss_options {
  std::int64_t ignore_index = -100;
};

/// The same from the logarithms of the probabilities.
template <reduction Terms = reduction::mean>
auto nll_loss(const Expression auto& log_probabilities, const Expression auto& labels,
              const nll_loss_options& options = {}) {
  return detail::classify<Terms>({options.ignore_index}, false, log_probabilities, labels);
}

template <reduction Terms = reduction::mean>
auto nll_loss(const Expression auto& log_probabilities, const Expression auto& labels, const Expression auto& weight,
              const nll_loss_options& options = {}) {
  return detail::classify<Terms>({options.ignore_index}, false, log_probabilities, labels, weight);
}

}  // namespace tenon
