#pragma once

#include "../simd/lanes.hpp"
#include "compiled_bodies.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Runs the steps on some vectors from `position` on, which stay in the processor's registers.
template <int... Place>
[[gnu::flatten]] TENON_DETAIL_NO_CONTRACTION void accumulate_tile(span<const accumulator_step> code,
                                                                  std::byte* const* registers, int64_t position,
                                                                  look_ahead& ahead,
                                                                  std::integer_sequence<int, Place...> /*places*/) {
  using V = lanes<float>;
  V held[sizeof...(Place)]{};
  for (const accumulator_step& next : code) {
    float* const cells = reinterpret_cast<float*>(registers[next.operand]) + (position & next.mask);
    const auto each = [&](auto combine) {
      if (next.mask == 0) {
        ((held[Place] = combine(held[Place], cells)), ...);
      } else {
        ((held[Place] = combine(held[Place], cells + Place * V::width)), ...);
      }
    };
    if (sizeof...(Place) > 4) ahead.advance(1);
    switch (next.kind) {
      case arithmetic::add:
        each([](V a, float* b) { return a + V::load(b); });
        break;
      case arithmetic::subtract:
        each([](V a, float* b) { return a - V::load(b); });
        break;
      case arithmetic::multiply:
        each([](V a, float* b) { return a * V::load(b); });
        break;
      case arithmetic::divide:
        each([](V a, float* b) { return a / V::load(b); });
        break;
      case arithmetic::negate:
        each([](V a, float*) { return -a; });
        break;
      case arithmetic::subtract_from:
        each([](V a, float* b) { return V::load(b) - a; });
        break;
      case arithmetic::divide_into:
        each([](V a, float* b) { return V::load(b) / a; });
        break;
      case arithmetic::store:
        each([](V a, float* b) { return a.store(b), a; });
        break;
      default:
        each([](V, float* b) { return V::load(b); });
    }
  }
}

template <class = void>
void accumulate(span<const accumulator_step> code, std::byte* const* registers, int64_t count, look_ahead& ahead) {
  constexpr int64_t width = lanes<float>::width;
  int64_t position = 0;
  constexpr int most = width == 16 ? 16 : 8;  // half of the registers
  for (; position + most * width <= count; position += most * width)
    accumulate_tile(code, registers, position, ahead, std::make_integer_sequence<int, most>{});
  for (; position + 4 * width <= count; position += 4 * width)
    accumulate_tile(code, registers, position, ahead, std::make_integer_sequence<int, 4>{});
  for (; position < count; position += width)
    accumulate_tile(code, registers, position, ahead, std::make_integer_sequence<int, 1>{});
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
