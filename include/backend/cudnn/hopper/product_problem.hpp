#pragma once

#include <cmath>

#include "phases.hpp"
#include "tensor_map.hpp"

namespace tenon::detail::gpu {

/// y [rows, columns] = x times the weights, where x is a matrix or has a window's cells as each of its rows.
/// Inputs 0 and 1 are x and the weights, and the numbers of the others are among the step's addresses.
struct product_problem {
  /// What a batch norm needs of y: its moments, or the sums of the norm's gradient, for which y is the dy.
  enum class norm_sums { none, forward, backward };
  static constexpr int absent = -1;

  [[nodiscard]] int64_t channels() const { return x.extents[0]; }
  [[nodiscard]] int64_t depth() const { return channels() * window.cells(); }

  /// The bytes of depth that a step takes.
  [[nodiscard]] int64_t pitch() const {
    const int64_t bytes = channels() * element.size;
    return bytes <= 32 ? 32 : bytes <= 64 ? 64 : 128;
  }
  [[nodiscard]] int64_t chunks() const { return divide_up(channels() * element.size, pitch()); }
  /// With phases, the mean.
  [[nodiscard]] int64_t steps() const {
    return divide_up(w.extents.rank > 2 ? w.extents[2] * chunks() : chunks(), phases.count());
  }
  /// The window along the innermost axis.
  [[nodiscard]] slide wide() const { return window.in_three_axes().along[2]; }

  /// Whether Hopper's copies and products take it.
  [[nodiscard, TENON_COLD]] bool is_possible() const {
    // The bits that a copy has for each corner and offset depend on the rank.
    const int64_t limit = window.rank == 3 ? 16 : window.rank == 2 ? 128 : 1 << 15;
    bool fits = tensor_map::takes(x, element) && tensor_map::takes(w, element) && rows > 0 &&
                rows * wide().reach() < 1 << 30 &&
                divide_up(rows, 64) * divide_up(columns, 16) < (1 << 30) / steps() / phases.count() &&
                phases.cells() <= 512 && (!is_turned || element.size == 2);
    for (const phased_axis& along : phases.along) fits &= along.is_possible();
    for (const slide& along : window.along) {
      fits &= along.stride <= 8 && along.reach() <= limit && along.before >= 0 && along.before < limit &&
              along.after >= 0 && along.after < limit;
    }
    return fits;
  }

  /// Of dense data, from the extents of a convolution's operands. An input gradient is a convolution of dy.
  [[TENON_COLD]] static product_problem of_conv(element_kind element, const convolution& how, bool is_transposed,
                                                const axes& x, const axes& y) {
    product_problem made{element, {}, {}, 0, y[1], how.window};
    axes extents = axes_of(x[1]);
    const bool has_phases = is_transposed && field_of(how.window, &slide::stride).product() > 1;
    bool is_pointwise = !has_phases;
    for (int axis = how.window.rank; axis-- > 0;) {
      slide& along = made.window.along[axis];
      const int place = max_spatial_rank - how.window.rank + axis;
      made.positions[place] = y[axis + 2];
      if (has_phases) {
        const phased_axis& own = made.phases.along[place] = {along, y[axis + 2]};
        along = own.window(x[axis + 2]);
        made.positions[place] = own.positions();
      } else if (is_transposed) {
        along.before = along.reach() - 1 - along.before;
        along.after = y[axis + 2] - x[axis + 2] + along.reach() - 1 - along.before;
      }
      is_pointwise &= along.size == 1 && along.stride == 1 && along.before == 0 && along.after == 0;
      extents.push_back(x[axis + 2]);
    }
    extents.push_back(x[0]);
    made.rows = x[0] * made.positions.product();
    if (is_pointwise) made.window = {}, made.positions = axes_of(1, 1, 1);
    made.x = innermost_first(is_pointwise ? axes_of(x[1], made.rows) : extents);
    // Only 16-bit weights in whole runs can be read as they lie for the other direction.
    made.is_turned = is_transposed && element.size == 2 && y[1] % 8 == 0;
    made.repacks = is_transposed && !made.is_turned;
    const int64_t run = made.is_turned ? y[1] : x[1];
    made.w = {axes_of(run, made.is_turned ? x[1] : y[1], how.window.cells()),
              axes_of(1, run * how.window.cells(), run)};
    made.flips = how.flip != is_transposed;
    made.is_convolution = true;
    return made;
  }

  static geometry innermost_first(const axes& extents) {
    geometry made{extents, extents};
    for (int axis = 0; axis < extents.rank; ++axis) made.strides[axis] = extents.product(0, axis);
    return made;
  }

  element_kind element;
  geometry x;        ///< [channels, rows] or [channels, spatial..., images], innermost first
  geometry w{};      ///< [channels, columns, cells] likewise, or the columns first if it `is_turned`
  int64_t rows = 0;  ///< of one phase
  int64_t columns = 0;
  sliding window{};
  axes positions = axes_of(1, 1, 1);  ///< of the window
  phasing phases{};
  bool is_turned = false;
  bool repacks = false;  ///< `w` is a copy of weights that have their columns first
  bool flips = false;
  bool is_convolution = false;
  /// It starts on the last rows, which the step before it has left in the cache.
  bool descends = false;

  // y = clamp(product * scale + shift + term * term_scale)
  int shift = absent;
  int scale = absent;  ///< if it is the same as the shift, that is [shifts, scales]
  int term = absent;
  float term_scale = 1;
  float low = -INFINITY;
  float high = INFINITY;

  norm_sums sums = norm_sums::none;  ///< they are the last output: the number of parts, and `two_sums` [columns, parts]
  int normalised = absent;           ///< backward: the norm's x, which its mean follows
  int gates = absent;                ///< likewise: a bit for each element of y, which is 0 without it
};

}  // namespace tenon::detail::gpu
