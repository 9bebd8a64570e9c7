#pragma once

#include "../../dsl/ops/windows/max_pool.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Where the windows of a convolution or a pooling lie in dense channels-last images, for host and device code.
struct window_places {
  /// `x` and `y` are [N, C, D, H, W].
  [[TENON_COLD]] window_places(const sliding& slides, const geometry& x, const geometry& y)
      : window(slides),
        in(x.extents),
        out(y.extents),
        inputs(in[1]),
        outputs(out[1]),
        cells(slides.cells()),
        pixels(out[0] * out.product(2, 5)) {}

  /// Calls `function(number, offset)` for each cell of a pixel's window that lies inside the input.
  template <class Function>
  TENON_HOST_DEVICE void for_each_cell(int64_t pixel, Function function) const {
    int64_t first[max_spatial_rank];
    for (int axis = max_spatial_rank; axis-- > 0; pixel /= out[axis + 2]) {
      first[axis] = pixel % out[axis + 2] * window.along[axis].stride - window.along[axis].before;
    }
    const slide &deep = window.along[0], &high = window.along[1], &wide = window.along[2];
    for (int64_t i = 0, z = first[0]; i < deep.size; ++i, z += deep.dilation) {
      for (int64_t j = 0, y = first[1]; j < high.size; ++j, y += high.dilation) {
        if (z < 0 || z >= in[2] || y < 0 || y >= in[3]) continue;
        for (int64_t k = 0, x = first[2]; k < wide.size; ++k, x += wide.dilation) {
          if (x >= 0 && x < in[4])
            function((i * high.size + j) * wide.size + k, (((pixel * in[2] + z) * in[3] + y) * in[4] + x) * inputs);
        }
      }
    }
  }

  sliding window;
  axes in;
  axes out;
  int64_t inputs;  ///< channels
  int64_t outputs;
  int64_t cells;
  int64_t pixels;
};

/// An item is `Count` channels of a pixel. With its highest bit flipped, a signed byte orders as an unsigned one.
template <int Count>
struct byte_maxima {
  struct run {
    std::uint8_t items[Count];
  };

  void bind(const buffers& data) { x = data.input<std::uint8_t>(0), y = data.output<std::uint8_t>(); }

  TENON_HOST_DEVICE void operator()(int64_t pixel, int64_t item, int64_t end) const {
    for (; item < end; ++item) {
      run best{};
      places.for_each_cell(pixel, [&](int64_t /*number*/, int64_t offset) {
        const run own = *reinterpret_cast<const run*>(x + offset + item * Count);
        for (int lane = 0; lane < Count; ++lane) {
          const auto flipped = static_cast<std::uint8_t>(own.items[lane] ^ flip);
          best.items[lane] = flipped > best.items[lane] ? flipped : best.items[lane];
        }
      });
      for (std::uint8_t& lane : best.items) lane ^= flip;
      *reinterpret_cast<run*>(y + pixel * places.outputs + item * Count) = best;
    }
  }

  window_places places;
  std::uint8_t flip;
  const std::uint8_t* x = nullptr;
  std::uint8_t* y = nullptr;
};

template <int Count, class Tag>
launcher_ptr byte_pool_by(const op::byte_pool& op, const problem& task) {
  const window_places places(op.window, with_three_spatial_axes(task.in[0]), with_three_spatial_axes(task.out[0]));
  return make_portable<Tag>(task, byte_maxima<Count>{places, static_cast<std::uint8_t>(op.is_unsigned ? 0 : 0x80)},
                            {places.pixels, places.outputs / Count, 8 * places.cells});
}

template <class Tag>
struct kernel<op::byte_pool, Tag> {
  static launcher_ptr prepare(const op::byte_pool& op, const problem& task) {
    const int64_t channels = task.in[0].extents[1];
    return channels % 32 == 0  ? byte_pool_by<32, Tag>(op, task)
           : channels % 8 == 0 ? byte_pool_by<8, Tag>(op, task)
                               : byte_pool_by<1, Tag>(op, task);
  }
};

template <class Tag>
struct kernel<op::any_byte_max_pool, Tag> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_byte_max_pool& op, const problem& task) {
    return kernel<op::byte_pool, Tag>::prepare({op.window_for(task.in[0].rank()), std::is_unsigned_v<element_t<X>>},
                                               task);
  }
};

}  // namespace tenon::detail
