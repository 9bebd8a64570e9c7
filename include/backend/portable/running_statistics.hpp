#pragma once

#include "../../dsl/nn/norm.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Fewer than two values have no variance, and leave the statistics alone.
struct blend_statistics {
  void bind(const buffers& data) {
    running_mean = data.output<float>(0);
    running_variance = data.output<float>(1);
    batches = data.output<int64_t>(2);
    mean = data.input<double>(3);
    variance = data.input<double>(4);
    joint_count = data.input<double>(5);
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    if (first == 0) ++*batches;
    const double count = joint_count != nullptr ? *joint_count : own_count;
    const double unbiasing = count / (count - 1);
    for (; count > 1 && first < end; ++first) {
      running_mean[first] = static_cast<float>((1 - momentum) * running_mean[first] + momentum * mean[first]);
      running_variance[first] =
          static_cast<float>((1 - momentum) * running_variance[first] + momentum * unbiasing * variance[first]);
    }
  }

  double momentum;
  double own_count;                     ///< of the values in a channel
  const double* joint_count = nullptr;  ///< over all ranks, if the step reads it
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
    return make_portable<Tag>(task, blend_statistics{op.momentum, static_cast<double>(count)}, {1, channels, 8, true});
  }
};

}  // namespace tenon::detail
