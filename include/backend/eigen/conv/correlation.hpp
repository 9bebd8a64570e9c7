#pragma once

#include "../../../dsl/ops/windows/conv.hpp"

namespace tenon::detail::cpu {

/// A filter as [group, output, input, depth, height, width], at any strides. Flipping it, swapping its channels or
/// taking every other tap changes only these numbers.
struct filter_view {
  [[TENON_COLD]] filter_view(const geometry& w, const convolution& how) {
    const geometry wide = with_three_spatial_axes(w);
    group = wide.extents[0] / how.groups * wide.strides[0];
    output = wide.strides[0];
    input = wide.strides[1];
    for (int axis = 0; axis < max_spatial_rank; ++axis) {
      tap[axis] = wide.strides[axis + 2];
      if (how.flip) take(axis, wide.extents[axis + 2] - 1, -1);
    }
  }

  /// Keeps the taps first, first + step, ... along an axis.
  void take(int axis, int64_t first, int64_t step) {
    start += first * tap[axis];
    tap[axis] *= step;
  }

  /// Where a tap, counted in row-major order through `window`, begins.
  [[nodiscard]] int64_t offset(const sliding& window, int64_t group_number, int64_t number) const {
    const int64_t wide = window.along[2].size;
    const int64_t high = window.along[1].size;
    return start + group_number * group + number / wide / high * tap[0] + number / wide % high * tap[1] +
           number % wide * tap[2];
  }

  /// Tells apart the ways of reading one tensor.
  [[nodiscard, TENON_COLD]] std::string spelled(const sliding& window) const {
    return text({axes_of(start, group, output, input, tap[0], tap[1], tap[2]),
                 axes_of(window.along[0].size, window.along[1].size, window.along[2].size)});
  }

  int64_t start = 0;
  int64_t group = 0;
  int64_t output = 0;
  int64_t input = 0;
  int64_t tap[max_spatial_rank]{};
};

/// One dense correlation: all of a forward pass, or one phase of an input gradient.
struct correlation {
  sliding window;
  filter_view filter;
  geometry out;
  int64_t out_start = 0;
};

/// Along one axis, the input cells `phase`, `phase` + stride, ... get their gradient from a fixed subset of the taps,
/// backwards. That is a correlation over dy with stride 1.
[[TENON_COLD]] inline void keep_phase(correlation& part, int axis, int64_t phase) {
  const slide forward = part.window.along[axis];
  int64_t tap_step = 1;
  while (tap_step * forward.dilation % forward.stride != 0) ++tap_step;
  int64_t last = forward.size - 1;
  while (last >= 0 && (phase + forward.before - last * forward.dilation) % forward.stride != 0) --last;
  part.window.along[axis] = {last < 0 ? 0 : last / tap_step + 1, 1, tap_step * forward.dilation / forward.stride,
                             (last * forward.dilation - phase - forward.before) / forward.stride};
  part.filter.take(axis, last, -tap_step);
  part.out_start += phase * part.out.strides[axis + 2];
  part.out.extents[axis + 2] = divide_up(part.out.extents[axis + 2] - phase, forward.stride);
  part.out.strides[axis + 2] *= forward.stride;
}

/// The correlations that make up a forward pass or an input gradient.
[[TENON_COLD]] inline vector<correlation> correlations_of(const convolution& how, bool backward, const problem& task) {
  correlation whole{how.window.in_three_axes(), {task.in[1], how}, with_three_spatial_axes(task.out[0])};
  if (!backward) return {&whole, 1};
  std::swap(whole.filter.input, whole.filter.output);
  axes counts;
  for (int axis = 0; axis < max_spatial_rank; ++axis) {
    counts.push_back(lesser(whole.window.along[axis].stride, whole.out.extents[axis + 2]));
  }
  vector<correlation> phases;
  for (int64_t number = 0; number < counts.product(); ++number) {
    correlation& part = phases.push_back(whole);
    int64_t rest = number;
    for (int axis = 0; axis < max_spatial_rank; rest /= counts[axis++]) keep_phase(part, axis, rest % counts[axis]);
  }
  return phases;
}

}  // namespace tenon::detail::cpu
