#pragma once

#include "../../dsl/nn/norm.hpp"
#include "grid.hpp"

namespace tenon::detail {

struct blend_statistics {
  void bind(const buffers& data) {
    running_mean = data.output<float>(0);
    running_variance = data.output<float>(1);
    batches = data.output<int64_t>(2);
    mean = data.input<double>(3);
    variance = data.input<double>(4);
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    if (first == 0) ++*batches;
    for (; first < end; ++first) {
      running_mean[first] = static_cast<float>((1 - momentum) * running_mean[first] + momentum * mean[first]);
      running_variance[first] =
          static_cast<float>((1 - momentum) * running_variance[first] + momentum * unbiasing * variance[first]);
    }
  }

  double momentum;
  double unbiasing;
  float* running_mean = nullptr;
  float* running_variance = nullptr;
  int64_t* batches = nullptr;
  const double* mean = nullptr;
  const double* variance = nullptr;
};

template <class Tag>
struct kernel<op::running_statistics, Tag> {
  template <class...>
  static launcher_ptr prepare(const op::running_statistics& op, const problem& task) {
    const int64_t channels = task.in[0].size();
    const int64_t count = task.in[5].size() / channels;
    const double unbiasing = static_cast<double>(count) / static_cast<double>(count - 1);
    return make_portable<Tag>(task, blend_statistics{op.momentum, unbiasing}, {1, channels, 8, true});
  }
};

}  // namespace tenon::detail
