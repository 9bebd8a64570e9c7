#pragma once

#include "../../portable/classification_terms.hpp"
#include "softmax.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The workspace holds each sample's loss, and then a row for each thread.
template <class T, class Label>
class cross_entropy final : public launcher {
  using number = computed<T>;

 public:
  [[TENON_COLD]] cross_entropy(const classification& how, bool backward, const problem& task)
      : terms_(how, backward, task),
        classes_(how.labels.bound),
        threads_(task.options, 4 * terms_.samples * classes_),
        samples_(terms_.samples, team::least_work / 4 / classes_) {
    workspace_bytes = static_cast<size_t>(samples_.total + spare_pitch() * threads_.size()) * sizeof(number);
  }

  void run(const buffers& data) override {
    terms_.bind(data);
    const double present = terms_.backward ? 0 : weigh_labels();
    threads_.share(samples_.count, [&](int64_t piece, int member) {
      number* const spare = static_cast<number*>(data.workspace) + samples_.total + member * spare_pitch();
      for (int64_t sample = samples_.first(piece); sample < samples_.end(piece); ++sample) {
        terms_.backward ? differentiate(sample, spare) : measure(sample);
      }
    });
    if (!terms_.backward) terms_.conclude(sum_run(terms_.losses, samples_.total), present);
  }

 private:
  /// No two threads write to one cache line.
  [[nodiscard]] int64_t spare_pitch() const { return classes_ + 32; }

  [[nodiscard]] double weigh_labels() const {
    const classification& how = terms_.how;
    double present = 0;
    for (int64_t sample = 0; sample < samples_.total; ++sample) {
      const int64_t label = terms_.labels[sample];
      if (label == how.ignored) continue;
      if (!how.labels.holds(label)) how.labels.wording->raise(label, sample, classes_);
      present += terms_.weights != nullptr ? terms_.weights[label] : 1;
    }
    return present;
  }

  void measure(int64_t sample) const {
    const int64_t label = terms_.labels[sample];
    terms_.losses[sample] = 0;
    if (!terms_.counts(label)) return;
    const T* const x = terms_.x + sample * classes_;
    const auto found = terms_.how.from_logits ? exponentiate(x, classes_, nullptr) : exponentials<number>{0, 1};
    const double shift = terms_.how.from_logits ? std::log(found.total) : 0;
    double loss = 0;
    double mass = 0;
    for (int64_t candidate = terms_.first_target(label); candidate < terms_.end_target(label); ++candidate) {
      mass += terms_.target(candidate, label);
      loss += terms_.target(candidate, label) * (shift - (number(x[candidate]) - found.peak));
    }
    terms_.losses[sample] = static_cast<number>(loss);
    terms_.note(sample, found.peak, static_cast<number>(mass / found.total));
  }

  void differentiate(int64_t sample, number* slopes) const {
    const int64_t label = terms_.labels[sample];
    T* const x = terms_.x + sample * classes_;
    const bool counts = terms_.counts(label);
    if (counts && terms_.how.from_logits) {
      scaled_exponentials(x, classes_, terms_.saved[2 * sample], terms_.saved[2 * sample + 1], slopes);
    } else {
      std::fill_n(slopes, classes_, number{0});
    }
    for (int64_t candidate = terms_.first_target(label); counts && candidate < terms_.end_target(label); ++candidate) {
      slopes[candidate] -= terms_.target(candidate, label);
    }
    scale(slopes, classes_, terms_.gain(sample), x);
  }

  classification_terms<T, Label> terms_;
  int64_t classes_;
  team threads_;
  pieces samples_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <Classifying Op>
struct kernel<Op, backend::eigen_t> : classification_kernel<cpu::cross_entropy, Op> {};

}  // namespace tenon::detail
