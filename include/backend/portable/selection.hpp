#pragma once

#include "../../dsl/ops/windows/selection.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Over channels-last data. An item is one channel of one pixel of the result.
struct take_chosen_cells {
  void bind(const buffers& data) {
    x = data.input<std::byte>(0);
    chosen = data.in[1];
    y = data.output<std::byte>();
  }

  TENON_HOST_DEVICE void operator()(int64_t pixel, int64_t channel, int64_t end) const {
    for (; channel < end; ++channel) {
      const int64_t place = pixel * in[1] + channel;
      auto cell = static_cast<int64_t>(read_number(chosen, choice, place));
      int64_t source = window.rank == 0 ? cell : pixel / (out[2] * out[3] * out[4]) * in[2] * in[3] * in[4];
      for (int64_t axis = 4, rest = pixel, pitch = 1; window.rank > 0 && axis >= 2;
           pitch *= in[static_cast<int>(axis--)]) {
        const slide& along = window.along[axis - 2];
        source +=
            (rest % out[static_cast<int>(axis)] * along.stride - along.before + cell % along.size * along.dilation) *
            pitch;
        rest /= out[static_cast<int>(axis)];
        cell /= along.size;
      }
      const bool is_padding = window.rank > 0 && cell > 0;
      for (int byte = 0; byte < size; ++byte)
        y[place * size + byte] = is_padding ? std::byte{} : x[(source * in[1] + channel) * size + byte];
    }
  }

  sliding window;
  axes in;
  axes out;
  element_kind choice;
  int size;
  const std::byte* x = nullptr;
  const void* chosen = nullptr;
  std::byte* y = nullptr;
};

template <class Tag>
struct kernel<op::take_chosen, Tag> : arranged<channels_last> {
  template <class...>
  static launcher_ptr prepare(const op::take_chosen& op, const problem& task) {
    const axes out = with_three_spatial_axes(task.out[0]).extents;
    return make_portable<Tag>(task,
                              take_chosen_cells{op.window, with_three_spatial_axes(task.in[0]).extents, out,
                                                task.elements[1], task.elements[0].size},
                              {out.product() / out[1], out[1], 16});
  }
};

}  // namespace tenon::detail
