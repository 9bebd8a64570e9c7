#pragma once

#include "../../portable/classification_terms.hpp"
#include "../simd/transposing.hpp"
#include "softmax.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The workspace holds each sample's loss, and then a row for each thread.
template <class T, class Label>
class cross_entropy final : public launcher {
  using number = computed<T>;
  using V = lanes<number>;
  static constexpr int64_t few_classes = 48;

 public:
  [[TENON_COLD]] cross_entropy(const classification& how, bool backward, const problem& task)
      : terms_(how, backward, task),
        classes_(how.labels.bound),
        threads_(task.options, 4 * terms_.samples * classes_),
        samples_(terms_.samples, team::least_work / 4 / classes_, classes_ <= few_classes ? 16 : 1) {
    workspace_bytes = static_cast<size_t>(samples_.total + spare_pitch() * threads_.size()) * sizeof(number);
  }

  void run(const buffers& data) override {
    terms_.bind(data);
    const double present = terms_.backward ? 0 : weigh_labels();
    threads_.share(samples_.count, [&](int64_t piece, int member) {
      number* const spare = static_cast<number*>(data.workspace) + samples_.total + member * spare_pitch();
      int64_t sample = samples_.first(piece);
      const int64_t end = samples_.end(piece);
      const bool side_by_side = !terms_.backward && terms_.how.from_logits && classes_ <= few_classes;
      for (; side_by_side && sample + V::width <= end; sample += V::width) measure_together(sample);
      for (; sample < end; ++sample) terms_.backward ? differentiate(sample, spare) : measure(sample);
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
    if (!terms_.how.from_logits || !terms_.counts(terms_.labels[sample])) return conclude(sample, 0, 1, 0);
    const exponentials<number> found = exponentiate(terms_.x + sample * classes_, classes_, nullptr);
    conclude(sample, found.peak, found.total, std::log(found.total));
  }

  /// A sample in each lane.
  [[gnu::flatten]] void measure_together(int64_t first) const {
    V columns[few_classes];
    const T* const x = terms_.x + first * classes_;
    transposing<number>(
        V::width, classes_,
        [&](auto part, int64_t row, int64_t column) { return part.load(x + row * classes_ + column); },
        [&](auto /*part*/, int64_t column, int64_t /*row*/, V items) { columns[column] = items; });
    V peak(-INFINITY);
    V total(0);
    for (int64_t column = 0; column < classes_; ++column) peak = (peak < columns[column]).select(columns[column], peak);
    for (int64_t column = 0; column < classes_; ++column) total = total + math::exp(columns[column] - peak);
    number found[3][V::width];
    peak.store(found[0]), total.store(found[1]), total.log().store(found[2]);
    for (int64_t lane = 0; lane < V::width; ++lane)
      conclude(first + lane, found[0][lane], found[1][lane], found[2][lane]);
  }

  /// `shift` is the logarithm of the `total` of exp(x - peak).
  void conclude(int64_t sample, number peak, double total, double shift) const {
    const int64_t label = terms_.labels[sample];
    terms_.losses[sample] = 0;
    if (!terms_.counts(label)) return;
    double loss = 0;
    double mass = 0;
    for (int64_t candidate = terms_.first_target(label); candidate < terms_.end_target(label); ++candidate) {
      const double target = terms_.target(candidate, label);
      mass += target;
      loss += target * (shift - (number(terms_.x[sample * classes_ + candidate]) - peak));
    }
    terms_.losses[sample] = static_cast<number>(loss);
    if (terms_.saved != nullptr) terms_.note(sample, peak, static_cast<number>(mass / total));
  }

  /// The classes that have a share of the label are written over the others' values.
  [[gnu::flatten]] void differentiate(int64_t sample, number* slopes) const {
    const int64_t label = terms_.labels[sample];
    T* const x = terms_.x + sample * classes_;
    const bool counts = terms_.counts(label);
    const number gain = terms_.gain(sample);
    if (counts && terms_.how.from_logits) {
      const V peak(terms_.saved[2 * sample]);
      const V factor(terms_.saved[2 * sample + 1]);
      by_vectors<number>(classes_, [&](auto part, int64_t at) {
        const V share = math::exp(part.only(part.load(x + at) - peak, V(0))) * factor;
        share.store(slopes + at);
        part.store(share * V(gain), x + at);
      });
    } else {
      by_vectors<number>(classes_, [&](auto part, int64_t at) { part.store(V(0 * gain), x + at); });
    }
    for (int64_t candidate = terms_.first_target(label); counts && candidate < terms_.end_target(label); ++candidate)
      x[candidate] = T(((terms_.how.from_logits ? slopes[candidate] : 0) - terms_.target(candidate, label)) * gain);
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
