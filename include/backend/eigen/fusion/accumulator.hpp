#pragma once

#include "../simd/lanes.hpp"
#include "compiled_bodies.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Runs the steps on as many whole tiles of vectors as lie between `position` and `count`, and gives the end of those.
/// A tile stays in the processor's registers.
template <int... Place>
[[gnu::flatten]] TENON_DETAIL_NO_CONTRACTION int64_t accumulate_tiles(span<const accumulator_step> code,
                                                                      std::byte* const* registers, int64_t position,
                                                                      int64_t count, look_ahead& ahead,
                                                                      std::integer_sequence<int, Place...> /*places*/) {
  using V = lanes<float>;
  constexpr int64_t tile = V::width * int64_t{sizeof...(Place)};
  V held[sizeof...(Place)]{};
  for (; position + tile <= count; position += tile) {
    if (sizeof...(Place) > 4) ahead.advance(static_cast<int64_t>(code.size()));
    for (const accumulator_step& next : code) {
      auto* const cells = reinterpret_cast<float*>(registers[next.operand]);
      const auto each = [&](auto combine) {
        if (next.mask == 0) {
          ((held[Place] = combine(held[Place], cells)), ...);
        } else {
          ((held[Place] = combine(held[Place], cells + position + Place * V::width)), ...);
        }
      };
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
  return position;
}

template <class = void>
void accumulate(span<const accumulator_step> code, std::byte* const* registers, int64_t count, look_ahead& ahead) {
  constexpr int most = lanes<float>::width == 16 ? 16 : 12;
  int64_t position = accumulate_tiles(code, registers, 0, count, ahead, std::make_integer_sequence<int, most>{});
  position = accumulate_tiles(code, registers, position, count, ahead, std::make_integer_sequence<int, 4>{});
  accumulate_tiles(code, registers, position, count, ahead, std::make_integer_sequence<int, 1>{});
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
