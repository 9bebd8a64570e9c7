#pragma once

#include "../../../dsl/ops/windows/sliding.hpp"

namespace tenon::detail::gpu {

/// One axis of a window, for kernels that are compiled for it.
template <int Size, auto Stride, auto Dilation, auto Before>
struct fixed_slide {
  static constexpr int size = Size;
  static constexpr auto stride = Stride;
  static constexpr auto dilation = Dilation;
  static constexpr auto before = Before;
};

template <class Fixed>
constexpr bool moves_like(Fixed /*fixed*/, const slide& along) {
  return along.size == Fixed::size && along.stride == Fixed::stride && along.dilation == Fixed::dilation &&
         along.before == Fixed::before;
}

}  // namespace tenon::detail::gpu
