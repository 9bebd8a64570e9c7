#pragma once

#include "../../dsl/ops/sequences/positions.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Consecutive numbers from `first`, plus input 0 if it `is_shifted`.
struct count_up {
  void bind(const buffers& data) {
    shift = is_shifted ? data.input<int64_t>(0) : nullptr;
    out = data.output<int64_t>();
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t place, int64_t end) const {
    for (; place < end; ++place) out[place] = first + place + (is_shifted ? *shift : 0);
  }

  int64_t first;
  bool is_shifted;
  const int64_t* shift = nullptr;
  int64_t* out = nullptr;
};

template <class Tag>
struct kernel<op::any_length, Tag> {
  static launcher_ptr prepare(const op::any_length& op, const problem& task) {
    return make_portable<Tag>(task, count_up{task.in[0].extents[resolve_axis(op.axis, task.in[0].rank())], false}, {});
  }
};

template <class Tag>
struct kernel<op::any_count, Tag> {
  static launcher_ptr prepare(const op::any_count& /*op*/, const problem& task) {
    return make_portable<Tag>(task, count_up{-task.out[0].size(), true}, {1, task.out[0].size()});
  }
};

}  // namespace tenon::detail
