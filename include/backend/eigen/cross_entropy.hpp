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
  [[gnu::cold]] cross_entropy(int64_t ignored, const problem& task)
      : ignored_(ignored),
        classes_(task.in[0].extents[1]),
        threads_(task.options, 4 * task.in[0].size()),
        samples_(task.in[1].size(), team::least_work / 4 / classes_) {
    workspace_bytes = static_cast<size_t>(samples_.total + classes_ * threads_.size()) * sizeof(T);
  }

  void run(const buffers& data) override {
    const int64_t present = count_labels(data.input<Label>(1));
    T* losses = static_cast<T*>(data.workspace);
    threads_.share(samples_.count, [&](int64_t piece, int member) {
      for (int64_t sample = samples_.first(piece); sample < samples_.end(piece); ++sample) {
        T* slope = data.out[1] != nullptr ? data.output<T>(1) + sample * classes_
                                          : losses + samples_.total + member * classes_;
        losses[sample] = loss_of(data.input<T>(0) + sample * classes_, data.input<Label>(1)[sample], slope);
      }
    });
    *data.output<T>() = static_cast<T>(sum_run(losses, samples_.total) / static_cast<double>(present));
    if (data.out[2] != nullptr) *data.output<T>(2) = static_cast<T>(greater(present, 1));
  }

 private:
  int64_t count_labels(const Label* labels) const {
    int64_t present = 0;
    for (int64_t sample = 0; sample < samples_.total; ++sample) {
      const int64_t label = labels[sample];
      if (label == ignored_) continue;
      if (label < 0 || label >= classes_) raise_bad_label(label, sample, classes_);
      ++present;
    }
    return present;
  }

  T loss_of(const T* logits, int64_t label, T* slope) const {
    if (label == ignored_) {
      std::fill_n(slope, classes_, T{0});
      return 0;
    }
    const exponentials<T> found = exponentiate(logits, classes_, slope);
    scale(slope, classes_, static_cast<T>(1 / found.total));
    slope[label] -= 1;
    return static_cast<T>(std::log(found.total) - (logits[label] - found.peak));
  }

  int64_t ignored_;
  int64_t classes_;
  team threads_;
  pieces samples_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::cross_entropy, backend::eigen_t> : cross_entropy_arrangement {
  template <class Logits, class Labels>
  static launcher_ptr prepare(const op::cross_entropy& op, const problem& task) {
    return new cpu::cross_entropy<element_t<Logits>, element_t<Labels>>(op.options.ignore_index, task);
  }
};

}  // namespace tenon::detail
