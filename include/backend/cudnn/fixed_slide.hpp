#pragma once

#include "../../dsl/ops/sliding.hpp"

namespace tenon::detail::gpu {

/// One axis of a window, for kernels that are compiled for it.
template <int64_t Size, int64_t Stride, int64_t Dilation, int64_t Before>
struct fixed_slide {
  static constexpr int size = Size;
  static constexpr int stride = Stride;
  static constexpr int before = Before;

  /// The input cell under a tap of a window.
  __device__ static int64_t cell(int64_t window, int tap) { return window * Stride - Before + tap * Dilation; }

  /// The window that has this tap on an input cell, or -1.
  __device__ static int64_t window(int64_t cell, int tap, int64_t windows) {
    const int64_t start = cell + Before - tap * Dilation;
    return start >= 0 && start % Stride == 0 && start / Stride < windows ? start / Stride : -1;
  }

  /// Without dilation, only every Stride-th tap can lie on a given cell.
  static constexpr int tap_step = Dilation == 1 && Stride < Size ? Stride : Dilation == 1 ? Size : 1;
  __device__ static int first_tap(int64_t cell) {
    return Dilation == 1 ? static_cast<int>((cell + Before) % Stride) : 0;
  }
};

}  // namespace tenon::detail::gpu
