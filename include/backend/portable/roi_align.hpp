#pragma once

#include <cmath>

#include "../../dsl/ops/indexing/boxes.hpp"
#include "clearing.hpp"

namespace tenon::detail {

/// The samples of one cell of a box along one axis of the image.
struct roi_samples {
  TENON_HOST_DEVICE roi_samples(const roi_align_options& options, double low, double high, int64_t cell, int64_t cells,
                                int64_t pixels)
      : extent(static_cast<double>(pixels)) {
    const double length = (high - low) * options.spatial_scale;
    const double each = (options.aligned ? length : std::fmax(length, 1.)) / static_cast<double>(cells);
    count = options.sampling_ratio > 0 ? static_cast<double>(options.sampling_ratio) : std::ceil(each);
    if (!(count > 0) || pixels == 0) return;
    step = each / count;
    start = low * options.spatial_scale - (options.aligned ? 0.5 : 0) + static_cast<double>(cell) * each + step / 2;
    // However large a box is, only the samples in the image take time.
    const double skipped = options.sampling_ratio > 0 ? 0 : std::fmax(std::floor((-1 - start) / step), 0.);
    start += skipped * step;
    visited = static_cast<int64_t>(
        std::fmax(std::fmin(count - skipped, options.sampling_ratio > 0 ? count : 2 * extent + 6), 0.));
  }

  /// Calls `function(pixel, weight)` for the two pixels of each sample.
  TENON_HOST_DEVICE void for_each(const auto& function) const {
    for (int64_t sample = 0; sample < visited; ++sample) {
      const double place = start + static_cast<double>(sample) * step;
      if (!(place >= -1 && place <= extent)) continue;
      const double within = std::fmin(std::fmax(place, 0.), extent - 1);
      const auto below = static_cast<int64_t>(within);
      const double beyond = within - static_cast<double>(below);
      function(below, (1 - beyond) / count);
      if (beyond > 0) function(below + 1, beyond / count);
    }
  }

  double extent;
  double count = 0;
  double step = 0;
  double start = 0;
  int64_t visited = 0;
};

/// Over channels-last data. An item is one channel of `cells_each` cells of the boxes. If it `Skips`, it also takes
/// those that are a multiple of `pace` further, since finding the samples costs more than reading them.
template <class T, bool Skips>
struct align_regions {
  void bind(const buffers& data) {
    from = data.input<T>(0);
    boxes = data.input<T>(1);
    images = data.input<int64_t>(2);
    to = data.output<T>();
  }

  TENON_HOST_DEVICE void operator()(int64_t item, int64_t first, int64_t end) const {
    for (int64_t cell = item * cells_each; cell < (item + 1) * cells_each; ++cell) {
      const int64_t region = cell / (y[2] * y[3]);
      if (images[region] < 0) continue;
      const T* const box = boxes + 5 * region;
      const roi_samples columns(op.options, box[1], box[3], cell % y[3], y[3], x[3]);
      roi_samples(op.options, box[2], box[4], cell / y[3] % y[2], y[2], x[2]).for_each([&](int64_t row, double down) {
        columns.for_each([&](int64_t column, double across) {
          const int64_t pixel = (images[region] * x[2] + row) * x[3] + column;
          const T* const source = from + (op.backward ? cell : pixel) * x[1];
          T* const target = to + (op.backward ? pixel : cell) * x[1];
          const auto weight = static_cast<T>(down * across);
          for (int64_t channel = first; channel < (Skips ? x[1] : end); channel += Skips ? pace : 1)
            add_to(target[channel], weight * source[channel], op.backward && cells_each == 1);
        });
      });
    }
  }

  op::any_roi_align op;
  axes x;
  axes y;
  int64_t cells_each;
  int64_t pace;
  const T* from = nullptr;
  const T* boxes = nullptr;
  const int64_t* images = nullptr;
  T* to = nullptr;
};

template <class Tag>
struct kernel<op::any_roi_align, Tag> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_roi_align& op, const problem& task) {
    using T = element_t<X>;
    const axes& x = (op.backward ? task.out : task.in)[0].extents;
    const axes& y = (op.backward ? task.in : task.out)[0].extents;
    const int64_t cells = y[0] * y[2] * y[3];
    const bool in_order = op.backward && (!grid<Tag>::is_device || task.options.deterministic);
    const int64_t each = in_order ? cells : 1;
    const int64_t pace = grid<Tag>::is_device && !in_order ? lesser(x[1], 32) : x[1];
    return new in_turn(plan_clearing<Tag>(task),
                       make_portable<Tag>(task, align_regions<T, grid<Tag>::is_device>{op, x, y, each, pace},
                                          {in_order ? 1 : cells, pace, 32 * each}));
  }
};

}  // namespace tenon::detail
