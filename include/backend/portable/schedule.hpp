#pragma once

#include "../../dsl/optim/schedule.hpp"
#include "grid.hpp"

namespace tenon::detail {

struct set_rate {
  void bind(const buffers& data) {
    steps = data.output<int64_t>(0);
    rate = data.output<float>(1);
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t /*first*/, int64_t /*end*/) const {
    *rate = op.curve.at(op.base, *steps += op.advance);
  }

  op::scheduled_rate op;
  int64_t* steps = nullptr;
  float* rate = nullptr;
};

template <class Tag>
struct kernel<op::scheduled_rate, Tag> {
  template <class...>
  static launcher_ptr prepare(const op::scheduled_rate& op, const problem& task) {
    return make_portable<Tag>(task, set_rate{op}, {.guarded = true});
  }
};

}  // namespace tenon::detail
