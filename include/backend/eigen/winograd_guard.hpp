#pragma once

#include "winograd_form.hpp"

// Winograd's method mixes all the cells of a square, and they cancel again only up to rounding. These tests find where
// that would show: a window of zeros that doesn't give zero, or NaN or an outlier that leaves its window. The direct
// method then takes over.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Whether the cells of a square are finite, and each of its first `rows` x `columns` windows has one of about the size
/// of the largest. Any output's error is then near that of its own rounding.
template <int... Column>
[[gnu::flatten]] bool has_even_windows(const float* const* cells, int64_t channels, int64_t rows, int64_t columns,
                                       std::integer_sequence<int, Column...> /*side*/) {
  using V = lanes<float>;
  constexpr int64_t side = sizeof...(Column);
  constexpr float most_ratio = 16;
  V largest[] = {(static_cast<void>(Column), V(0))...};
  V sum[] = {(static_cast<void>(Column), V(0))...};
  for (const float* const* row = cells; row != cells + side * side; row += side) {
    for (int64_t channel = 0; channel < channels; channel += V::width) {
      const V given[] = {V::load(row[Column] + channel)...};
      ((largest[Column] = largest[Column].at_least(given[Column].size()), sum[Column] = sum[Column] + given[Column]),
       ...);
    }
  }
  V all(0);
  ((all = all.at_least(largest[Column])), ...);
  if ((sum[Column] + ...).not_finite().any()) return false;
  const float size = all.largest();
  if (size > 0x1p100F) return false;  // the transforms might overflow
  const V least(size / most_ratio);

  std::uint64_t tried = 0;
  std::uint64_t large = 0;
  for (int64_t row = 0; row < rows; ++row) {
    std::uint64_t window = std::uint64_t{0b111 | 0b111 << side | 0b111 << 2 * side} << row * side;
    for (int64_t column = 0; column < columns; ++column, window <<= 1) {
      while ((large & window) == 0) {
        if ((window & ~tried) == 0) return false;
        const int cell = 63 - std::countl_zero(window & ~tried);  // the one that most of the later windows share
        tried |= std::uint64_t{1} << cell;
        int64_t channel = 0;
        while (channel < channels && !(least <= V::load(cells[cell] + channel).size()).any()) channel += V::width;
        if (channel < channels) large |= std::uint64_t{1} << cell;
      }
    }
  }
  return true;
}

/// What a filter's weights are like. Zeros narrow the windows, as in a masked convolution, and so does a tap that is
/// far smaller than another.
struct filter_survey {
  /// `count` weights of one tap, which are whole vectors.
  void add(int64_t tap, const float* weights, int64_t count) {
    using V = lanes<float>;
    V size(0);
    V sum(0);
    V none(0);
    for (int64_t place = 0; place < count; place += V::width) {
      const V weight = V::load(weights + place);
      size = size.at_least(weight.size());
      sum = sum + weight;
      none = none + math::truth<V>(weight == V(0));
    }
    largest[tap] = std::fmax(largest[tap], sum.not_finite().any() ? INFINITY : size.largest());
    zeros += static_cast<int64_t>(none.sum());
  }

  void add(const filter_survey& other) {
    for (int64_t tap = 0; tap < 9; ++tap) largest[tap] = std::fmax(largest[tap], other.largest[tap]);
    zeros += other.zeros;
  }

  /// A large filter has a few zeros by chance.
  [[nodiscard]] bool suits_winograd(int64_t weight_count) const {
    bool even = zeros <= weight_count / 65536;
    for (const float one : largest) {
      for (const float other : largest) even &= one < 0x1p20F && one <= 256 * other;
    }
    return even;
  }

  float largest[9]{};
  int64_t zeros = 0;
};

/// How far the rounding of a vector of kernels' gradients may have spoilt them. `points` are what they were transformed
/// from. Each lane of `small` counts the taps that are far smaller than those; `lost` marks the kernels with a tap that
/// may be all rounding, or is not finite.
struct gradient_doubt {
  using V = lanes<float>;

  gradient_doubt() = default;

  gradient_doubt(const winograd_form& form, const float* points, int64_t pitch, const float* taps, int64_t tap_pitch)
      : small(0), lost(0) {
    const int64_t side = form.outputs + 2;
    V size(0);
    for (int64_t row = 0; row < side; ++row) {
      V in_row(0);
      for (int64_t column = 0; column < side; ++column, points += pitch) {
        in_row = in_row.at_least(V::load(points).size() * V(form.gains[column]));
      }
      size = size.at_least(in_row * V(form.gains[row]));
    }
    for (int64_t tap = 0; tap < 9; ++tap) {
      const V own = V::load(taps + tap * tap_pitch).size();
      small = small + math::truth<V>(own < size * V(0x1p-9));
      lost = lost + (size * V(0x1p-18) <= own).select(math::truth<V>(own.not_finite()), V(1));
    }
  }

  V small;
  V lost;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
