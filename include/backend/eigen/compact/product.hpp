#pragma once

#include "encoding.hpp"
#include "grouped_product.hpp"
#include "short_product.hpp"

namespace tenon::detail {

/// It is a template so that only a program that has compact weights compiles it.
template <std::same_as<op::compact_linear> Op>
struct kernel<Op, backend::eigen_t> {
  static launcher_ptr prepare(const Op& op, const problem& task) {
    if (op.layout.format == weight_format::f16) return new cpu::short_product<float16>(op.layout, task);
    if (op.layout.format == weight_format::bf16) return new cpu::short_product<bfloat16>(op.layout, task);
    if (op.layout.format == weight_format::grouped8) return new cpu::grouped_product<8>(op.layout, task);
    return new cpu::grouped_product<4>(op.layout, task);
  }

  template <class...>
  static const void* body() {
    static constexpr compact_kernels::encoder encode = &cpu::encoding::run;
    return &encode;
  }
};

}  // namespace tenon::detail
