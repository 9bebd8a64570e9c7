#pragma once

#include "../../../dsl/ops/windows/sliding.hpp"

// A transposed convolution with a stride is several plain ones, here called phases, whose outputs take turns. Each has
// some of the filter's cells. All read x through one window, which covers what any of them needs.
namespace tenon::detail::gpu {

/// Along one axis, without dilation. Phase p gives the outputs at p + i * stride.
struct phased_axis {
  /// Every phase must have a cell.
  [[nodiscard]] bool is_possible() const {
    return whole.stride == 1 || (whole.dilation == 1 && whole.size >= whole.stride);
  }

  [[nodiscard]] int64_t taps(int64_t phase) const { return divide_up(whole.size - cell(phase, 0), whole.stride); }
  [[nodiscard]] int64_t cell(int64_t phase, int64_t tap) const {
    return (phase + whole.before) % whole.stride + tap * whole.stride;
  }
  /// From i to the input that this tap reads.
  [[nodiscard]] int64_t offset(int64_t phase, int64_t tap) const {
    return (phase + whole.before) / whole.stride - tap * whole.dilation;
  }
  [[nodiscard]] int64_t positions() const { return divide_up(outputs, whole.stride); }

  [[nodiscard, TENON_COLD]] slide window(int64_t inputs) const {
    int64_t least = offset(0, 0);
    for (int64_t phase = 0; phase < whole.stride; ++phase) least = lesser(least, offset(phase, taps(phase) - 1));
    const int64_t most = offset(whole.stride - 1, 0);
    return {most - least + 1, 1, 1, -least, positions() - inputs + most};
  }

  slide whole{};
  int64_t outputs = 1;
};

struct phasing {
  [[nodiscard]] int64_t count() const { return along[0].whole.stride * along[1].whole.stride * along[2].whole.stride; }
  [[nodiscard]] int64_t cells() const { return along[0].whole.size * along[1].whole.size * along[2].whole.size; }

  /// Source for `taps`, which has each phase's cells with their places in the `window`, and for where each phase
  /// starts.
  [[nodiscard, TENON_COLD]] std::string tables(const sliding& window, bool flips) const {
    std::string taps;
    std::string starts = "0";
    for (int64_t phase = 0, listed = 0; phase < count(); ++phase) {
      const axes own = axes_of(phase / along[2].whole.stride / along[1].whole.stride,
                               phase / along[2].whole.stride % along[1].whole.stride, phase % along[2].whole.stride);
      const axes sizes = axes_of(along[0].taps(own[0]), along[1].taps(own[1]), along[2].taps(own[2]));
      for (int64_t tap = 0; tap < sizes.product(); ++tap, ++listed) {
        int64_t cell = 0;
        taps += "{";
        for (int axis = 0; axis < max_spatial_rank; ++axis) {
          const int64_t place = tap / sizes.product(axis + 1, max_spatial_rank) % sizes[axis];
          cell = cell * along[axis].whole.size + along[axis].cell(own[axis], place);
          taps += text({along[axis].offset(own[axis], place) + window.along[axis].before, ", "});
        }
        taps += text({flips ? cells() - 1 - cell : cell, "}, "});
      }
      starts += text({", ", listed});
    }
    return text({"__constant__ short taps[][4] = {", taps, "}, first_taps[] = {", starts, "};\n"});
  }

  phased_axis along[max_spatial_rank];
};

}  // namespace tenon::detail::gpu
