#pragma once

#include "../../interface/kernel.hpp"
#include "../simd/some_lanes.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// What a product's sums go through on their way from the registers to memory. The factors are one for each column.
template <class T>
struct tile_epilogue {
  using V = lanes<T>;

  /// Input 2, if there is one, is the bias, or the shifts and then the scales of a norm.
  static tile_epilogue of(const buffers& data, bool has_bias, epilogue how, int64_t columns) {
    const T* const first = has_bias ? data.input<T>(2) : nullptr;
    return {first, how.scales ? first + columns : nullptr, how, columns};
  }

  [[nodiscard]] tile_epilogue from(int64_t column) const {
    return {shift != nullptr ? shift + column : nullptr, scale != nullptr ? scale + column : nullptr, how,
            columns - column};
  }

  /// The cells are rows of `Vectors` vectors. All are read before any is written, so two rows may be the same one.
  /// Unless they `MayEnd`, all their columns are there.
  template <int Vectors, bool MayEnd = true, int... Cell>
  [[gnu::always_inline]] void store(V* sums, auto* const* to, std::integer_sequence<int, Cell...> /*cells*/) const {
    [[maybe_unused]] const int64_t present = columns;
    const auto part = [&]([[maybe_unused]] int cell) {
      if constexpr (MayEnd) {
        return first_lanes<T>(present - cell % Vectors * V::width);
      } else {
        return all_lanes<T>{};
      }
    };
    V factors[Vectors];
    const auto read = [&](const T* from) {
      ((Cell < Vectors ? void(factors[Cell % Vectors] = part(Cell).load(from + Cell * V::width)) : void()), ...);
    };
    if (scale != nullptr) read(scale), ((sums[Cell] = sums[Cell] * factors[Cell % Vectors]), ...);
    if (shift != nullptr) read(shift), ((sums[Cell] = sums[Cell] + factors[Cell % Vectors]), ...);
    if (how.adds) ((sums[Cell] = sums[Cell] + part(Cell).load(to[Cell])), ...);
    if (how.clamps()) {
      const V ceiling(how.clamp == activation::relu6 ? 6 : std::numeric_limits<T>::infinity());
      ((sums[Cell] = sums[Cell].clamped(V(0), ceiling)), ...);
    }
    (part(Cell).store(sums[Cell], to[Cell]), ...);
  }

  const T* shift = nullptr;
  const T* scale = nullptr;
  epilogue how = epilogue{};
  int64_t columns = (std::numeric_limits<int64_t>::max)();  ///< no more are read or written
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
