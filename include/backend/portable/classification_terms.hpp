#pragma once

#include "../../dsl/ops/losses/cross_entropy.hpp"

namespace tenon::detail {

/// Cross-entropy as every backend's kernels see it, in either direction. The loss of a sample is the sum over the
/// classes of target * -log(probability), where the target is the class's weight times its share of the label.
template <class T, class Label>
struct classification_terms {
  using number = computed<T>;

  classification_terms(const classification& settings, bool is_backward, const problem& task)
      : how(settings),
        backward(is_backward),
        samples(task.in[1].size()),
        weighted(task.in.size() == (backward ? 5U : 3U)) {}

  void bind(const buffers& data) {
    labels = data.input<Label>(1);
    weights = weighted ? data.input<number>(backward ? 4 : 2) : nullptr;
    x = static_cast<T*>(backward ? data.out[0] : data.in[0]);
    loss = static_cast<number*>(backward ? data.in[0] : data.out[0]);
    saved = static_cast<number*>(backward ? data.in[2] : data.out[1]);
    divisor = static_cast<number*>(backward ? data.in[3] : data.out[2]);
    losses = how.terms == reduction::none ? loss : static_cast<number*>(data.workspace);
  }

  [[nodiscard]] TENON_HOST_DEVICE bool counts(int64_t label) const {
    return label != how.ignored && how.labels.holds(label);
  }

  // The classes that have a share. Without smoothing the others are left out, since one of them may be -inf.
  [[nodiscard]] TENON_HOST_DEVICE int64_t first_target(int64_t label) const { return how.spread_share > 0 ? 0 : label; }
  [[nodiscard]] TENON_HOST_DEVICE int64_t end_target(int64_t label) const {
    return how.spread_share > 0 ? how.labels.bound : label + 1;
  }

  [[nodiscard]] TENON_HOST_DEVICE number target(int64_t candidate, int64_t label) const {
    const number share =
        static_cast<number>(how.spread_share) + (candidate == label ? static_cast<number>(how.label_share) : 0);
    return weights != nullptr ? weights[candidate] * share : share;
  }

  /// The slope of a sample's loss is factor * exp(x - peak) - target.
  TENON_HOST_DEVICE void note(int64_t sample, number peak, number factor) const {
    if (saved != nullptr) saved[2 * sample] = peak, saved[2 * sample + 1] = factor;
  }

  /// Writes a sum or a mean, and its divisor. `present` is the sum of the labels' weights.
  TENON_HOST_DEVICE void conclude(double total, double present) const {
    if (how.terms != reduction::mean) present = 1;
    if (how.terms != reduction::none) *loss = static_cast<number>(total / present);
    if (divisor != nullptr) *divisor = static_cast<number>(present != 0 ? present : 1);
  }

  /// Backward: what a sample's slope is multiplied by.
  [[nodiscard]] TENON_HOST_DEVICE number gain(int64_t sample) const {
    return loss[how.terms == reduction::none ? sample : 0] / *divisor;
  }

  classification how;
  bool backward;
  int64_t samples;
  bool weighted;
  T* x = nullptr;  ///< backward it becomes its gradient
  const Label* labels = nullptr;
  const number* weights = nullptr;
  number* loss = nullptr;    ///< backward: its gradient
  number* losses = nullptr;  ///< one for each sample
  number* saved = nullptr;
  number* divisor = nullptr;
};

/// The door of a backend whose launcher serves both directions.
template <template <class, class> class Launcher, Classifying Op>
struct classification_kernel {
  /// One row of classes for each label.
  static void arrange(span<geometry> in, span<geometry> out) {
    arranged<row_major>::arrange(in, out);
    geometry& x = Op::backward ? out[0] : in[0];
    x = laid_out<channels_last>(x.extents);
  }

  template <class First, class Labels, class... Rest>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    classification how = op.how;
    how.set_classes((Op::backward ? task.out[0] : task.in[0]).extents[1]);
    return new Launcher<typename Op::logit_type, element_t<Labels>>(how, Op::backward, task);
  }
};

}  // namespace tenon::detail
