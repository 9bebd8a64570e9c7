#pragma once

#include "../../portable/byte_pool.hpp"
#include "../../portable/int8.hpp"
#include "../device/grid.hpp"
#include "../kernels/maxima.hpp"
#include "int8_tiles.hpp"

// The passes around int8 layers, with wide loads.
namespace tenon::detail {
namespace gpu {

/// An item is eight elements, or the few at the end.
struct wide_rescaling {
  static constexpr int lanes = 8;

  void bind(const buffers& data) { narrow.bind(data); }

  __device__ void operator()(int64_t /*outer*/, int64_t item, int64_t /*end*/) const {
    if ((item + 1) * lanes > size) return narrow(0, item * lanes, size);
    const op::rescale& how = narrow.how;
    packet<float, lanes> own;
    by_type(how.from, [&](auto zero) {
      own = converted<float>(load<lanes>(static_cast<const decltype(zero)*>(narrow.x), item));
    });
    for (float& number : own.items) number *= how.factor;
    if (how.to.exponent == 0) {
      static_cast<uint2*>(narrow.y)[item] = {saturated_bytes(own.items), saturated_bytes(own.items + 4)};
    } else {
      by_type(how.to,
              [&](auto zero) { store(static_cast<decltype(zero)*>(narrow.y), item, converted<decltype(zero)>(own)); });
    }
  }

  /// As `with_type`, which the host could call too, and so can't take device code.
  __device__ static void by_type(element_kind element, auto function) {
    if (element.size > 2) return element.size == 4 ? function(float{}) : function(double{});
    element.exponent == 0x7c00 ? function(float16{}) : function(bfloat16{});
  }

  rescaling narrow;
  int64_t size;
};

/// An item is 16 channels of a pixel.
struct wide_byte_maxima {
  void bind(const buffers& data) { x = data.input<std::uint8_t>(0), y = data.output<std::uint8_t>(); }

  __device__ void operator()(int64_t /*outer*/, int64_t item, int64_t /*end*/) const {
    const slide &deep = window.along[0], &high = window.along[1], &wide = window.along[2];
    pixel at(item, size.channels, size.out);
    at.z = at.z * deep.stride - deep.before;
    at.y = at.y * high.stride - high.before;
    at.x = at.x * wide.stride - wide.before;
    const neighbourhood cells(at, size.channels, size.in);
    // Even and odd bytes apart, since there is a maximum of 16-bit halves but none of bytes.
    packet<unsigned, 4> even{};
    packet<unsigned, 4> odd{};
    for (int64_t i = 0; i < deep.size * deep.dilation; i += deep.dilation) {
      for (int64_t j = 0; j < high.size * high.dilation; j += high.dilation) {
#pragma unroll 1
        for (int64_t k = 0; k < wide.size * wide.dilation; k += wide.dilation) {
          if (!cells.has(i, j, k)) continue;
          const auto own = load_words<16>(x, cells.place(i, j, k));
          for_lanes<4>([&](int word) {
            even.items[word] = __vmaxu2(even.items[word], (own.items[word] ^ flip) & 0x00ff00ffU);
            odd.items[word] = __vmaxu2(odd.items[word], (own.items[word] ^ flip) & 0xff00ff00U);
          });
        }
      }
    }
    for_lanes<4>([&](int word) { even.items[word] = (even.items[word] | odd.items[word]) ^ flip; });
    store(y, item, items_of<std::uint8_t>(even));
  }

  sliding window;
  pool_extents size;
  unsigned flip;
  const std::uint8_t* x = nullptr;
  std::uint8_t* y = nullptr;
};

}  // namespace gpu

// Their `prepare` is a template, so that a program without int8 compiles none of this.

template <>
struct kernel<op::rescale, backend::cudnn_t> {
  template <class Tag = backend::cudnn_t>
  static launcher_ptr prepare(const op::rescale& op, const problem& task) {
    const int64_t size = task.out[0].size();
    return make_portable<Tag>(task, gpu::wide_rescaling{{op}, size}, {1, divide_up(size, gpu::wide_rescaling::lanes)});
  }
};

template <>
struct kernel<op::byte_pool, backend::cudnn_t> {
  template <class Tag = backend::cudnn_t>
  static launcher_ptr prepare(const op::byte_pool& op, const problem& task) {
    const axes x = with_three_spatial_axes(task.in[0]).extents;
    const axes y = with_three_spatial_axes(task.out[0]).extents;
    if (x[1] % 16 != 0) return byte_pool_by<1, Tag>(op, task);
    const gpu::pool_extents size{x[0], x[1] / 16, {x[2], x[3], x[4]}, {y[2], y[3], y[4]}};
    return make_portable<Tag>(task, gpu::wide_byte_maxima{op.window, size, op.is_unsigned ? 0 : 0x80808080U},
                              {1, y.product() / 16});
  }
};

}  // namespace tenon::detail
