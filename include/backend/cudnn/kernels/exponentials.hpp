#pragma once

#include "../../../dsl/core/math.hpp"
#include "../device/line_team.hpp"
#include "../device/packets.hpp"

// What softmax and cross-entropy share.
namespace tenon::detail::gpu {

/// Calls `function(place, packet)` for this lane's part of elements [first, end), where `place` counts packets of that
/// size. Those between the ends are as wide as can be.
template <class T, class Function>
__device__ void along_stretch(const T* x, int64_t first, int64_t end, int lane, int lanes, Function function) {
  constexpr int wide = widest_packet<T>;
  const int64_t whole = divide_up(first, wide);
  const int64_t beyond = end / wide;
  // A short one goes singly, so that all lanes have a share.
  const int64_t head = beyond - whole < lanes ? end : whole * wide;
  for (int64_t place = first + lane; place < head; place += lanes) function(place, load<1>(x, place));
  if (head == end) return;
  for (int64_t place = whole + lane; place < beyond; place += lanes) function(place, load<wide>(x, place));
  for (int64_t place = beyond * wide + lane; place < end; place += lanes) function(place, load<1>(x, place));
}

/// The largest of some numbers, and the sum of exp(number - peak), in one pass over them.
template <class Number>
struct running_exponentials {
  __device__ void rise_to(Number higher) {
    if (higher > peak) total *= math::exp(peak - higher), peak = higher;
  }

  template <class T, int Count>
  __device__ void add(const packet<T, Count>& given) {
    const auto own = converted<Number>(given);
    Number highest = own.items[0];
    for (const Number item : own.items) highest = fmax(highest, item);
    rise_to(highest);
    const Number shift = peak == -static_cast<Number>(INFINITY) ? 0 : peak;
    for (const Number item : own.items) total += math::exp(item - shift);
  }

  Number peak = -static_cast<Number>(INFINITY);
  Number total = 0;
};

}  // namespace tenon::detail::gpu
