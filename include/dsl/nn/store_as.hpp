#pragma once

#include "../ops/quantized/compact_weights.hpp"
#include "module.hpp"

namespace tenon {
namespace detail {

void store_variables(const vector<named_variable>& variables, weight_format format, const compact_kernels& kernels);

}  // namespace detail

/// Keeps the `float` parameters of a module, or of a list, in fewer bits: all of them in `float16` or `bfloat16`, or
/// those with two axes as `grouped<8>` or `grouped<4>`. Programs see the rounded weights at their next call. If one
/// doesn't fit, it throws data_error and changes nothing.
template <detail::Storage T, class Module>
void store_as(Module&& root) {
  static_assert(!std::is_const_v<std::remove_reference_t<Module>>, "store_as: the model is const");
  detail::store_variables(detail::variables_of(root), detail::format_of<T>, detail::compact_kernels_for<T>);
}

}  // namespace tenon
