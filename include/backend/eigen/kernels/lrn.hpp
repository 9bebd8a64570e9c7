#pragma once

#include "../../portable/lrn.hpp"

namespace tenon::detail {

template <>
struct kernel<op::any_lrn, backend::eigen_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_lrn& op, const problem& task) {
    return portable_lrn<element_t<X>, backend::eigen_t>(op.options, op.size, task);
  }
};

}  // namespace tenon::detail
