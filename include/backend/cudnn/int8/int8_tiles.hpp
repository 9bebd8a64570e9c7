#pragma once

#include "../../../dsl/ops/quantized/int8.hpp"
#include "../conv/epilogue.hpp"

namespace tenon::detail::gpu {

/// Four numbers as `saturated` rounds them.
__device__ inline unsigned saturated_bytes(const float* numbers) {
  unsigned word = 0;

  asm("{ .reg .s32 a, b, c, d; .reg .u32 high;"
      "cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.rni.s32.f32 c, %3; cvt.rni.s32.f32 d, %4;"
      "cvt.pack.sat.s8.s32.b32 high, d, c, 0; cvt.pack.sat.s8.s32.b32 %0, b, a, high; }"
      : "=r"(word)
      : "f"(numbers[0]), "f"(numbers[1]), "f"(numbers[2]), "f"(numbers[3]));

  return word;
}

/// A byte of a word, put into the mantissa of 2^23. The instruction that converts is several times slower.
__device__ inline float signed_byte(unsigned word, int place) {
  return same_bits<float>(__byte_perm(word ^ 0x80808080U, 0x4b000000U, 0x7440U + place)) - (0x1p23F + 128);
}

/// Ends a tile of integer sums as an `int8_layer` does.
struct finish_int8 {
  template <int Count, class Whole>
  struct channels {
    using bytes = words<std::int8_t, Count>;

    __device__ bytes fetch(int place) const {
      return all.side == int8_form::int8 ? load_words<Count>(static_cast<const std::int8_t*>(all.term) + place, 0)
                                         : bytes{};
    }

    __device__ void write(int place, const packet<std::int32_t, Count>& sums, const bytes& fetched) const {
      if (all.result == int8_form::sums) return store(static_cast<std::int32_t*>(all.y) + place, 0, sums);
      packet<float, Count> own;
      for_lanes<Count>([&](int lane) {
        own.items[lane] = static_cast<float>(sums.items[lane]) * scale.items[lane] + bias.items[lane];
      });
      if (all.side == int8_form::int8) {
        for_lanes<Count>(
            [&](int lane) { own.items[lane] += all.side_scale * signed_byte(fetched.items[lane / 4], lane % 4); });
      } else if (all.side == int8_form::float32) {
        const auto other = load<Count>(static_cast<const float*>(all.term) + place, 0);
        for_lanes<Count>([&](int lane) { own.items[lane] += all.side_scale * other.items[lane]; });
      }
      for_lanes<Count>([&](int lane) { own.items[lane] = all.range.clamp(own.items[lane]); });
      if (all.result == int8_form::float32) return store(static_cast<float*>(all.y) + place, 0, own);
      bytes rounded;
      for_lanes<Count / 4>([&](int word) { rounded.items[word] = saturated_bytes(own.items + 4 * word); });
      store(static_cast<std::int8_t*>(all.y) + place, 0, items_of<std::int8_t>(rounded));
    }

    Whole all;
    packet<float, Count> scale;
    packet<float, Count> bias;
  };

  explicit finish_int8(const op::int8_layer& layer)
      : side(layer.side),
        result(layer.result),
        side_scale(static_cast<float>(layer.options.side_scale)),
        range{static_cast<float>(layer.options.low), static_cast<float>(layer.options.high)} {}

  void bind(const buffers& data) {
    if (result != int8_form::sums) scales = data.input<float>(2), biases = data.input<float>(3);
    if (side != int8_form::none) term = data.in[4];
    y = data.out[0];
  }

  __device__ void expect(int place) const {
    if (side == int8_form::int8) prefetch(static_cast<const std::int8_t*>(term) + place);
  }

  template <int Count>
  __device__ channels<Count, finish_int8> for_channels(int first) const {
    if (result == int8_form::sums) return {*this, {}, {}};
    return {*this, load<Count>(scales + first, 0), load<Count>(biases + first, 0)};
  }

  int8_form side;
  int8_form result;
  float side_scale;
  bounds range;
  const float* scales = nullptr;
  const float* biases = nullptr;
  const void* term = nullptr;
  void* y = nullptr;
};

}  // namespace tenon::detail::gpu
