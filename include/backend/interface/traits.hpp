#pragma once

#include "../../dsl/core/tags.hpp"

namespace tenon::detail {

/// What must be known of a backend while an op is recorded, when its kernels may not be in sight.
template <class Tag>
struct backend_traits {
  /// Its fused regions call the `body` of each op.
  static constexpr bool evaluates_blocks = false;
  /// They are compiled from what each op does to symbols.
  static constexpr bool generates_source = false;
  static constexpr bool has_tensor_cores = false;
  /// It convolves bytes that are `channels_blocked`.
  static constexpr bool takes_blocks = false;
  /// It has the ops of dsl/ops/quantized/streamed.hpp.
  static constexpr bool streams = false;
};

template <>
struct backend_traits<backend::eigen_t> : backend_traits<void> {
  static constexpr bool evaluates_blocks = true;
};

template <>
struct backend_traits<backend::cudnn_t> : backend_traits<void> {
  static constexpr bool generates_source = true;
  static constexpr bool has_tensor_cores = true;
  static constexpr bool takes_blocks = true;
  static constexpr bool streams = true;
};

}  // namespace tenon::detail
