#pragma once

#include "threads.hpp"

namespace tenon::detail::gpu {

/// The architecture from which `multiply_add` exists.
inline constexpr int first_with_tensor_cores = 80;

template <class T>
using tensor_core_sum = std::conditional_t<Floating<T>, float, std::int32_t>;

/// `float` is rounded to TF32, whose other bits the product would just drop.
template <class T, class Item>
__device__ Item as_operand(Item item) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    unsigned rounded = 0;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(same_bits<float>(item)));
    item = same_bits<Item>(rounded);
  }
#endif
  return item;
}

/// A warp's product of 16 rows and 8 columns, over 32 bytes of each.
///
/// With g = lane / 4 and q = lane % 4, `a` has two words of rows g and g + 8 in turn, and `b` the same two words of
/// column g. `sums` has columns 2q and 2q + 1 of row g, and then of row g + 8. `a` has been through `as_operand`.
template <class T>
__device__ void multiply_add([[maybe_unused]] tensor_core_sum<T> (&sums)[4], [[maybe_unused]] const uint4& a,
                             [[maybe_unused]] unsigned b0, [[maybe_unused]] unsigned b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
  } else if constexpr (std::is_same_v<T, float>) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(as_operand<T>(b0)), "r"(as_operand<T>(b1)));
  } else {
    static_assert(std::is_same_v<T, std::int8_t>);
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
  }
#else
  __trap();
#endif
}

}  // namespace tenon::detail::gpu
