#pragma once

#include <cmath>

#include "../../dsl/ops/norm.hpp"

namespace tenon::detail {
namespace cpu {

template <class T>
class norm_folding final : public launcher {
 public:
  norm_folding(double eps, bool affine, const problem& task)
      : eps_(eps), affine_(affine), has_bias_(task.in.size() % 2 == 1), channels_(task.in[0].size()) {}

  [[gnu::cold]] void run(const buffers& data) override {
    const size_t mean = affine_ ? 2 : 0;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const auto given = [&](size_t input) -> double { return data.input<T>(input)[channel]; };
      // The shift is made for the scale as it is stored.
      const auto scale = static_cast<T>((affine_ ? given(0) : 1) / std::sqrt(given(mean + 1) + eps_));
      data.output<T>()[channel] =
          static_cast<T>(((has_bias_ ? given(mean + 2) : 0) - given(mean)) * scale + (affine_ ? given(1) : 0));
      data.output<T>()[channels_ + channel] = scale;
    }
  }

 private:
  double eps_;
  bool affine_;
  bool has_bias_;
  int64_t channels_;
};

}  // namespace cpu

template <bool Affine>
struct kernel<op::folded_norm<Affine>, backend::eigen_t> {
  template <class X>
  static launcher_ptr prepare(const op::folded_norm<Affine>& op, const problem& task) {
    return new cpu::norm_folding<element_t<X>>(op.eps, Affine, task);
  }
};

}  // namespace tenon::detail
