#pragma once

#include "../../interface/kernel.hpp"
#include "../simd/lanes.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// What a product's sums go through on their way from the registers to memory. The factors are one for each column.
template <class T>
struct tile_epilogue {
  using V = lanes<T>;

  /// Input 2, if there is one, is the bias, or the shifts and then the scales of a norm.
  static tile_epilogue of(const buffers& data, bool has_bias, epilogue how, int64_t columns) {
    const T* const first = has_bias ? data.input<T>(2) : nullptr;
    return {first, how.scales ? first + columns : nullptr, how};
  }

  [[nodiscard]] tile_epilogue from(int64_t column) const {
    return {shift != nullptr ? shift + column : nullptr, scale != nullptr ? scale + column : nullptr, how};
  }

  /// The cells are rows of `Vectors` vectors. All are read before any is written, so two rows may be the same one.
  template <int Vectors, int... Cell>
  [[gnu::always_inline]] void store(V* sums, T* const* to, std::integer_sequence<int, Cell...> /*cells*/) const {
    if (scale != nullptr) ((sums[Cell] = sums[Cell] * V::load(scale + Cell % Vectors * V::width)), ...);
    if (shift != nullptr) ((sums[Cell] = sums[Cell] + V::load(shift + Cell % Vectors * V::width)), ...);
    if (how.adds) ((sums[Cell] = sums[Cell] + V::load(to[Cell])), ...);
    if (how.clamps()) {
      const V ceiling(how.clamp == activation::relu6 ? 6 : std::numeric_limits<T>::infinity());
      ((sums[Cell] = sums[Cell].clamped(V(0), ceiling)), ...);
    }
    (sums[Cell].store(to[Cell]), ...);
  }

  const T* shift = nullptr;
  const T* scale = nullptr;
  epilogue how = epilogue{};
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
