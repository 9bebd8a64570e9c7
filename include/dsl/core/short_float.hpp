#pragma once

#include <bit>
#include <cstdint>

namespace tenon {

/// IEEE half precision. Descriptors and files know it; tensors don't hold it yet.
struct float16 {
  std::uint16_t bits = 0;

  constexpr explicit operator float() const {
    const std::uint32_t sign = std::uint32_t{bits} >> 15 << 31;
    const std::uint32_t rest = bits & 0x7fffU;
    if (rest >= 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | rest << 13);
    const float size =
        rest < 0x400U ? static_cast<float>(rest) * 0x1p-24F : std::bit_cast<float>((rest << 13) + (112U << 23));
    return sign != 0 ? -size : size;
  }
};

/// The upper half of a `float`. Descriptors and files know it; tensors don't hold it yet.
struct bfloat16 {
  std::uint16_t bits = 0;

  constexpr explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

}  // namespace tenon
