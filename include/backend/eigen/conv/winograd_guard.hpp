#pragma once

#include <bit>

#include "winograd_form.hpp"

// Winograd's method mixes all the cells of a square, and they cancel again only up to rounding. These tests find where
// that would show: a window of zeros that doesn't give zero, or NaN or an outlier that leaves its window. The direct
// method then takes over.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Whether each of the first `rows` x `columns` windows of a square has a cell of about `size`, which is that of the
/// largest. Each channel counts times its gain. Any output's error is then near that of its own rounding.
inline bool has_even_windows(const float* const* cells, int64_t side, const float* gains, int64_t channels, float size,
                             int64_t rows, int64_t columns) {
  using V = lanes<float>;
  constexpr float most_ratio = 16;
  if (size > 0x1p100F) return false;  // the transforms might overflow
  const V least(size / most_ratio);
  const auto is_large = [&](int64_t cell) {
    int64_t channel = 0;
    while (channel < channels && !(least <= V::load(cells[cell] + channel).size() * V::load(gains + channel)).any())
      channel += V::width;
    return channel < channels;
  };
  // Every window has one of the cells in the middle.
  const int64_t middle = 2 * side + 2;
  if (is_large(middle) &&
      (side == 4 || (is_large(middle + 1) && is_large(middle + side) && is_large(middle + side + 1))))
    return true;

  std::uint64_t tried = 0;
  std::uint64_t large = 0;
  for (int64_t row = 0; row < rows; ++row) {
    std::uint64_t window = std::uint64_t{0b111U | 0b111U << side | 0b111U << 2 * side} << row * side;
    for (int64_t column = 0; column < columns; ++column, window <<= 1) {
      while ((large & window) == 0) {
        if ((window & ~tried) == 0) return false;
        const int cell = 63 - std::countl_zero(window & ~tried);  // the one that most of the later windows share
        tried |= std::uint64_t{1} << cell;
        if (is_large(cell)) large |= std::uint64_t{1} << cell;
      }
    }
  }
  return true;
}

/// What a part of a filter is like. Zeros narrow the windows, as in a masked convolution, and so does a tap that is far
/// smaller than another.
struct filter_survey {
  static constexpr int64_t most_inputs = 16;

  /// Each tap has `inputs` rows of `width` weights, of which the first `columns` count.
  template <int... Tap>
  [[gnu::flatten]] static filter_survey of(const float* const* taps, int64_t inputs, int64_t width, int64_t columns,
                                           std::integer_sequence<int, Tap...> /*all*/) {
    using V = lanes<float>;
    filter_survey found;
    V of_input[most_inputs];
    V zeros(0);
    V faults(0);
    for (int64_t column = 0; column < columns; column += V::width) {
      V of_tap[] = {(static_cast<void>(Tap), V(0))...};
      for (int64_t input = 0; input < inputs; ++input) {
        const V sizes[] = {V::load(taps[Tap] + input * width + column).size()...};
        ((of_tap[Tap] = of_tap[Tap].at_least(sizes[Tap])), ...);
        const V sum = (sizes[Tap] + ...);
        const V own_zeros = (math::truth<V>(sizes[Tap] == V(0)) + ...);
        of_input[input] = column == 0 ? sum : of_input[input].at_least(sum);
        zeros = zeros + own_zeros;
        faults = faults + (sum < V(0x1p20)).select(math::truth<V>(V(1) < own_zeros), V(1));
      }
      V largest(0);
      ((largest = largest.at_least(of_tap[Tap])), ...);
      faults = faults + (math::truth<V>(of_tap[Tap] * V(1024) < largest) + ...);
    }
    for (int64_t input = 0; input < inputs; ++input) found.input_sizes[input] = of_input[input].largest();
    found.zero_count = static_cast<int64_t>(zeros.sum());
    found.is_even = faults.sum() == 0;
    return found;
  }

  /// A large filter has a few lone zeros by chance.
  static constexpr int64_t most_zeros(int64_t weight_count) { return weight_count / 65536; }

  float input_sizes[most_inputs]{};  ///< of the largest kernel that reads each
  int64_t zero_count = 0;
  bool is_even = true;
};

/// How far the rounding of a vector of kernels' gradients may have spoilt them. `points` are what they were transformed
/// from. Each lane of `small` counts the taps that are far smaller than those; `lost` marks the kernels with a tap that
/// may be all rounding, or is not finite.
struct gradient_doubt {
  using V = lanes<float>;

  gradient_doubt() = default;

  gradient_doubt(const winograd_form& form, const float* points, int64_t pitch, const float* taps, int64_t tap_pitch)
      : small(0), lost(0), sum(0) {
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
      sum = sum + own;
      small = small + (own < size * V(0x1p-6)).select((own < size * V(0x1p-9)).select(V(1), V(0.375)), V(0));
      lost = lost + math::truth<V>(own < size * V(0x1p-18));
    }
    lost = lost + math::truth<V>(sum.not_finite());
  }

  V small;
  V lost;
  V sum;  ///< of the taps' magnitudes
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
