#pragma once

#include "../../../dsl/core/device_rows.hpp"
#include "../device/short_pairs.hpp"

// Sixteen bytes of a row of weights, in any format, as numbers. W is a floating type or `grouped`.
namespace tenon::detail::gpu {

template <class W>
struct weight_packet {
  static constexpr int size = widest_packet<W>;

  [[nodiscard]] __device__ float item(int place) const { return items_of<W>(words).items[place]; }

  /// Items 2 * place and the next, as T.
  template <std::same_as<W> T>
  [[nodiscard]] __device__ unsigned pair(int place) const {
    return items_of<unsigned>(words).items[place];
  }

  uint4 words{};
};

template <int Bits>
struct weight_packet<grouped<Bits>> {
  static constexpr int size = 128 / Bits;

  /// The byte, among a row's scales, of the word that has that of packet number `place`.
  __device__ static int scale_word(int place) { return place * size / 64 * 4; }
  __device__ void take_scale(unsigned word, int place) { scale = word >> place * size / 32 % 2 * 16 & 0xffffU; }

  /// A whole number in the last bits of 2^23 becomes a float by one subtraction, which is quicker than converting it.
  [[nodiscard]] __device__ float item(int place) const {
    const unsigned word = items_of<unsigned>(words).items[place * Bits / 32];
    const unsigned raised = Bits == 8 ? __byte_perm(word, 0x4b000000U, 0x7440U + place % 4)
                                      : (word >> (place % 8 / 2 * 4 + place % 2 * 16) & 15U) | 0x4b000000U;
    const float whole = same_bits<float>(raised) - (0x1p23F + (1 << (Bits - 1)));
    return (Bits == 8 ? whole : whole * (8 + fabsf(whole))) * same_bits<float>(scale << 16U);
  }

  template <ShortFloat T>
  [[nodiscard]] __device__ unsigned pair(int place) const {
#if __CUDA_ARCH__ >= 900
    // Likewise for two at once, in the last bits of 128. A level's second factor takes the scale, and is rounded.
    if constexpr (Bits == 4 && std::is_same_v<T, bfloat16>) {
      unsigned both = 0;
      asm("{ .reg .b32 whole, factor;"
          "lop3.b32 whole, %1, 0x000f000f, 0x43004300, 0xea; sub.bf16x2 whole, whole, %4;"
          "and.b32 factor, whole, 0x7fff7fff; fma.rn.bf16x2 factor, factor, %2, %3; mul.bf16x2 %0, whole, factor; }"
          : "=r"(both)
          : "r"(items_of<unsigned>(words).items[place / 4] >> place % 4 * 4), "r"(scale * 0x10001U),
            "r"((same_bits<unsigned>(8 * same_bits<float>(scale << 16U)) >> 16U) * 0x10001U), "r"(0x43084308U));
      return both;
    } else
#endif
    {
      return packed_pair<T>(item(2 * place), item(2 * place + 1));
    }
  }

  uint4 words{};
  unsigned scale = 0;
};

/// Calls `function` with a W of a compact format.
template <class Function>
launcher_ptr with_format(weight_format format, Function function) {
  if (format == weight_format::f16) return function(float16{});
  if (format == weight_format::bf16) return function(bfloat16{});
  return format == weight_format::grouped8 ? function(grouped<8>{}) : function(grouped<4>{});
}

}  // namespace tenon::detail::gpu
