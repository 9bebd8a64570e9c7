#pragma once

#include "../../dsl/ops/cross_entropy.hpp"
#include "softmax.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The workspace holds each sample's loss, and then a row for each thread, in case nobody wants the slope.
template <class T, class Label>
class cross_entropy final : public launcher {
 public:
  [[gnu::cold]] cross_entropy(const classification& how, const problem& task)
      : how_(how),
        weighted_(task.in.size() > 2),
        classes_(how.labels.bound),
        threads_(task.options, 4 * task.in[0].size()),
        samples_(task.in[1].size(), team::least_work / 4 / classes_) {
    workspace_bytes = static_cast<size_t>(samples_.total + classes_ * threads_.size()) * sizeof(T);
  }

  void run(const buffers& data) override {
    const T* weights = weighted_ ? data.input<T>(2) : nullptr;
    const double present = weigh_labels(data.input<Label>(1), weights);
    T* const spare = static_cast<T*>(data.workspace);
    T* const losses = how_.terms == reduction::none ? data.output<T>() : spare;
    threads_.share(samples_.count, [&](int64_t piece, int member) {
      for (int64_t sample = samples_.first(piece); sample < samples_.end(piece); ++sample) {
        T* slope =
            data.out[1] != nullptr ? data.output<T>(1) + sample * classes_ : spare + samples_.total + member * classes_;
        losses[sample] = loss_of(data.input<T>(0) + sample * classes_, data.input<Label>(1)[sample], weights, slope);
      }
    });
    if (how_.terms != reduction::none) {
      how_.conclude(sum_run(losses, samples_.total), present, data.output<T>(), data.output<T>(2));
    }
  }

 private:
  double weigh_labels(const Label* labels, const T* weights) const {
    double present = 0;
    for (int64_t sample = 0; sample < samples_.total; ++sample) {
      const int64_t label = labels[sample];
      if (label == how_.ignored) continue;
      if (!how_.labels.holds(label)) how_.labels.wording->raise(label, sample, classes_);
      present += weights != nullptr ? weights[label] : 1;
    }
    return present;
  }

  T loss_of(const T* x, int64_t label, const T* weights, T* slope) const {
    if (label == how_.ignored || !how_.from_logits) std::fill_n(slope, classes_, T{0});
    if (label == how_.ignored) return 0;
    const exponentials<T> found = how_.from_logits ? exponentiate(x, classes_, slope) : exponentials<T>{0, 1};
    const double shift = std::log(found.total);
    // Without smoothing the other classes are left out, since one of them may be -inf.
    const int64_t first = how_.spread_share > 0 ? 0 : label;
    const int64_t end = how_.spread_share > 0 ? classes_ : label + 1;
    double loss = 0;
    double mass = 0;
    for (int64_t candidate = first; candidate < end; ++candidate) {
      mass += how_.target(weights, candidate, label);
      loss += how_.target(weights, candidate, label) * (shift - (x[candidate] - found.peak));
    }
    scale(slope, classes_, static_cast<T>(mass / found.total));
    for (int64_t candidate = first; candidate < end; ++candidate) {
      slope[candidate] -= how_.target(weights, candidate, label);
    }
    return static_cast<T>(loss);
  }

  classification how_;
  bool weighted_;
  int64_t classes_;
  team threads_;
  pieces samples_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <reduction Terms>
struct kernel<op::cross_entropy<Terms>, backend::eigen_t> : cross_entropy_arrangement {
  template <class Logits, class Labels, class... Weights>
  static launcher_ptr prepare(const op::cross_entropy<Terms>& op, const problem& task) {
    return new cpu::cross_entropy<element_t<Logits>, element_t<Labels>>(op.for_problem(task), task);
  }
};

}  // namespace tenon::detail
