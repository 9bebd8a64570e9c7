#pragma once

#include <cmath>

#include "../../dsl/ops/norms/norm.hpp"
#include "grid.hpp"

namespace tenon::detail {

template <class T>
struct norm_folding {
  using number = computed<T>;

  void bind(const buffers& data) {
    std::memcpy(in, data.in, inputs * sizeof(void*));
    bias = inputs % 2 == 1 ? data.input<T>(inputs - 1) : nullptr;
    out = data.output<number>();
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t channel, int64_t end) const {
    const size_t mean = affine ? 2 : 0;
    for (; channel < end; ++channel) {
      const auto given = [&](size_t input) -> double { return in[input][channel]; };
      // The shift is made for the scale as it is stored.
      const auto scale = static_cast<number>((affine ? given(0) : 1) / std::sqrt(given(mean + 1) + eps));
      out[channel] = static_cast<number>(((bias != nullptr ? number{bias[channel]} : 0) - given(mean)) * scale +
                                         (affine ? given(1) : 0));
      out[channels + channel] = scale;
    }
  }

  double eps;
  bool affine;
  size_t inputs;
  int64_t channels;
  const number* in[5]{};
  const T* bias = nullptr;  ///< of the convolution
  number* out = nullptr;
};

template <bool Affine, class Tag>
struct kernel<op::folded_norm<Affine>, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::folded_norm<Affine>& op, const problem& task) {
    const int64_t channels = task.in[0].size();
    return make_portable<Tag>(task, norm_folding<element_t<X>>{op.eps, Affine, task.in.size(), channels},
                              {1, channels});
  }
};

}  // namespace tenon::detail
