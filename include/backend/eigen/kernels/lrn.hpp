#pragma once

#include "../../portable/lrn.hpp"

namespace tenon::detail {

template <int64_t Size, bool Backward>
struct kernel<op::lrn<Size, Backward>, backend::eigen_t> : arranged<channels_last> {
  template <class X, class... Rest>
  static launcher_ptr prepare(const op::lrn<Size, Backward>& op, const problem& task) {
    return portable_lrn<element_t<X>, backend::eigen_t>(op.options, Size, task);
  }
};

}  // namespace tenon::detail
