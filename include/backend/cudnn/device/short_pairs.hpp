#pragma once

#include "../../../dsl/core/math.hpp"
#include "packets.hpp"

// Two 16-bit floats in one word, which newer GPUs compare in one instruction.
namespace tenon::detail::gpu {

template <ShortFloat T>
__device__ unsigned pair_of(float both) {
  return T(both).bits * 0x10001U;
}

/// Two numbers in 16 bits each.
template <class T>
__device__ unsigned packed_pair(float low, float high) {
  unsigned both = 0;
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  }
#endif
  return both;
}

/// For each half, the larger or the smaller. NaN wins.
template <ShortFloat T, bool Larger>
__device__ unsigned pair_extreme(unsigned a, unsigned b) {
#if __CUDA_ARCH__ >= 800
  constexpr bool half = std::is_same_v<T, float16>;
  if constexpr (half && Larger) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (half && !Larger) asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (!half && Larger) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (!half && !Larger) asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  packet<T, 2> own = items_of<T>(a);
  const packet<T, 2> other = items_of<T>(b);
  for (int lane = 0; lane < 2; ++lane) {
    if (math::beats<Larger, float>(other.items[lane], own.items[lane])) own.items[lane] = other.items[lane];
  }
  return same_bits<unsigned>(own);
#endif
}

/// All bits are set in each half in which the two are equal.
template <ShortFloat T>
__device__ unsigned pair_equal(unsigned a, unsigned b) {
  unsigned mask = 0;
#if __CUDA_ARCH__ >= 900
  if constexpr (std::is_same_v<T, float16>) {
    asm("set.eq.u32.f16x2 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
  } else {
    asm("set.eq.u32.bf16x2 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
  }
#else
  for (int lane = 0; lane < 2; ++lane) {
    if (float{items_of<T>(a).items[lane]} == items_of<T>(b).items[lane]) mask |= 0xffffU << 16 * lane;
  }
#endif
  return mask;
}

}  // namespace tenon::detail::gpu
