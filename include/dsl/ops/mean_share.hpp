#pragma once

#include "arithmetic.hpp"

namespace tenon::detail {

/// On any backend this is an element-wise division by a number that is known when the extents are.
template <class Tag>
struct kernel<op::mean_share, Tag> : elementwise_arrangement {
  template <class Gradient, class Input>
  static launcher_ptr prepare(const op::mean_share& op, const problem& task) {
    using T = element_t<Gradient>;
    const int64_t terms = task.in[1].size() / task.in[0].size();
    const double count = static_cast<double>(terms) - op.correction;
    const auto body = formula::argument<0, T>{} / (count > 0 ? count : 0);
    using division = op::elementwise<std::remove_const_t<decltype(body)>>;
    return kernel<division, Tag>::template prepare<Gradient>(
        {{}, body}, {{task.in.data(), 1}, task.out, task.finish, task.options, task.device});
  }
};

}  // namespace tenon::detail
