#pragma once

#include "../../../dsl/ops/sliding.hpp"

namespace tenon::detail::gpu {

/// One axis of a window, for kernels that are compiled for it.
template <int Size, auto Stride, auto Dilation, auto Before>
struct fixed_slide {
  static constexpr int size = Size;
  static constexpr auto stride = Stride;
  static constexpr auto dilation = Dilation;
  static constexpr auto before = Before;
};

}  // namespace tenon::detail::gpu
