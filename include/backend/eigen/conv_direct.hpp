#pragma once

#include "conv_bands.hpp"
#include "tile.hpp"

namespace tenon::detail::cpu {

/// One dense correlation: all of a forward pass, or one phase of an input gradient.
struct correlation {
  sliding window;
  filter_view filter;
  geometry out;
  int64_t out_start = 0;
};

/// Along one axis, the input cells `phase`, `phase` + stride, ... get their gradient from a fixed subset of the taps,
/// backwards. That is a correlation over dy with stride 1.
[[gnu::cold]] inline void keep_phase(correlation& part, int axis, int64_t phase) {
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

/// The correlations that make up the input gradient of `whole`, whose `out` is dx.
[[gnu::cold]] inline vector<correlation> backward_phases(correlation whole) {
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

inline namespace TENON_DETAIL_SIMD {

/// Direct channels-last convolution, forward or towards the input: a tile is a few pixels by a panel of channels.
template <class T>
class direct_conv final : public launcher {
 public:
  [[gnu::cold]] direct_conv(const convolution& how, bool backward, bool has_bias, const problem& task)
      : has_bias_(has_bias),
        finish_(task.finish),
        panels_(task.out[0].extents[1] / how.groups),
        threads_(task.options,
                 task.out[0].size() * (1 + task.in[1].size() / task.out[0].extents[1] / products_per_work)) {
    const correlation whole{how.window.in_three_axes(), {task.in[1], how}, with_three_spatial_axes(task.out[0])};
    int64_t packed = 0;
    for (const correlation& part : backward ? backward_phases(whole) : vector<correlation>(&whole, 1)) {
      phase& added =
          phases_.push_back(phase{{part.window, how.groups, with_three_spatial_axes(task.in[0]), part.out, sizeof(T)},
                                  part.filter,
                                  part.out_start,
                                  packed});
      const conv_bands& bands = added.bands;
      // Without dilation, the taps along a row and their channels are one run.
      const int64_t joined = part.window.along[2].dilation == 1 ? part.window.along[2].size : 1;
      for (size_t tap = 0; tap < bands.taps.size(); tap += static_cast<size_t>(joined)) {
        added.segments.push_back(bands.taps[tap]);
      }
      added.length = joined * bands.channels;
      added.panel_blocks = pieces(panels_.count, threads_.size() == 1 ? panels_.count
                                                                      : panels_.count * bands.count() * how.groups /
                                                                            (4 * int64_t{threads_.size()}));
      packed += how.groups * panels_.count * panels_.width * bands.depth();
      buffer_size_ = greater(buffer_size_, bands.buffer_size());
    }
    packed_input = 1;
    packed_bytes = static_cast<size_t>(packed) * sizeof(T);
    workspace_bytes = static_cast<size_t>(buffer_size_ * threads_.size()) * sizeof(T);
    note = text({"direct, tiles of ", panels_.rows, " x ", panels_.width});
  }

  void pack(const buffers& data) override {
    for (const phase& part : phases_) {
      const conv_bands& bands = part.bands;
      threads_.share(bands.groups * panels_.count, [&](int64_t item, int /*member*/) {
        T* to = data.output<T>() + part.packed_start + item * panels_.width * bands.depth();
        for (int64_t tap = 0; tap < bands.window.cells(); ++tap, to += bands.channels * panels_.width) {
          panels_.pack(item % panels_.count,
                       data.input<T>(0) + part.filter.offset(bands.window, item / panels_.count, tap), bands.channels,
                       part.filter.input, part.filter.output, to);
        }
      });
    }
  }

  void run(const buffers& data) override {
    for (const phase& part : phases_) {
      const int64_t blocks = part.panel_blocks.count;
      threads_.share(part.bands.count() * part.bands.groups * blocks, [&](int64_t item, int member) {
        const conv_bands::band band = part.bands[item / blocks / part.bands.groups];
        const int64_t group = item / blocks % part.bands.groups;
        T* buffer = static_cast<T*>(data.workspace) + member * buffer_size_;
        part.bands.gather(band, group, data.in[0], buffer);
        for (int64_t panel = part.panel_blocks.first(item % blocks); panel < part.panel_blocks.end(item % blocks);
             ++panel) {
          multiply(data, part, band, buffer, group, panel);
        }
      });
    }
  }

 private:
  struct phase {
    conv_bands bands;
    filter_view filter;
    int64_t out_start;
    int64_t packed_start;
    vector<int64_t> segments{};
    int64_t length = 0;
    pieces panel_blocks{};
  };

  void multiply(const buffers& data, const phase& part, const conv_bands::band& band, const T* buffer, int64_t group,
                int64_t panel) const {
    const conv_bands& bands = part.bands;
    const int64_t channel = group * panels_.columns + panel * panels_.width;
    tile<T> job{{},
                {},
                0,
                part.segments,
                part.length,
                1,
                data.input<T>(1) + part.packed_start + (group * panels_.count + panel) * panels_.width * bands.depth(),
                panels_.columns_in(panel),
                has_bias_ ? data.input<T>(2) + channel : nullptr,
                finish_ == epilogue::add,
                finish_ == epilogue::relu};
    T* out = data.output<T>() + part.out_start + bands.output_offset(band) + channel;
    const int64_t columns = bands.out.extents[4];
    const int64_t in_step = bands.column_step();
    const int64_t out_step = bands.out.strides[4];
    int filled = 0;
    for (int64_t row = 0; row < band.rows; ++row) {
      const T* from = buffer + row * bands.row_step();
      T* to = out + row * bands.out.strides[3];
      for (int64_t column = 0; column < columns; ++column) {
        job.rows[filled] = from + column * in_step;
        job.out[filled] = to + column * out_step;
        if (++filled < panels_.rows) continue;
        job.row_count = filled;
        filled = 0;
        panels_.multiply(job);
      }
    }
    job.row_count = filled;
    if (filled > 0) panels_.multiply(job);
  }

  bool has_bias_;
  epilogue finish_;
  panels<T> panels_;
  team threads_;
  vector<phase> phases_;
  int64_t buffer_size_ = 0;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
