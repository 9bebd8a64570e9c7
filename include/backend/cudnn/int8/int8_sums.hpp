#pragma once

#include "../../portable/int8.hpp"

namespace tenon::detail::gpu {

/// Any `int8_layer`, one sum at a time. An item is an output channel of a pixel.
struct int8_sums {
  [[TENON_COLD]] int8_sums(const op::int8_layer& layer, const problem& task)
      : places(layer.how.window.in_three_axes(), layer.as_image(task.in[0]), layer.as_image(task.out[0])),
        groups(layer.how.groups),
        flip(layer.how.flip),
        is_unsigned(layer.is_unsigned),
        side(layer.side),
        result(layer.result),
        zero_point(layer.options.zero_point),
        side_scale(static_cast<float>(layer.options.side_scale)),
        low(static_cast<float>(layer.options.low)),
        high(static_cast<float>(layer.options.high)) {}

  void bind(const buffers& data) {
    std::memcpy(in, data.in, (result == int8_form::sums ? 2 : side == int8_form::none ? 4 : 5) * sizeof(void*));
    out = data.out[0];
  }

  TENON_HOST_DEVICE void operator()(int64_t pixel, int64_t channel, int64_t end) const {
    const int64_t depth = places.inputs / groups;
    for (; channel < end; ++channel) {
      std::uint32_t sum = 0;  // it wraps
      places.for_each_cell(pixel, [&](int64_t cell, int64_t offset) {
        const auto* x = static_cast<const std::uint8_t*>(in[0]) + offset + channel / (places.outputs / groups) * depth;
        const auto* w = static_cast<const std::int8_t*>(in[1]) +
                        (channel * places.cells + (flip ? places.cells - 1 - cell : cell)) * depth;
        for (int64_t term = 0; term < depth; ++term) {
          sum += static_cast<std::uint32_t>(((is_unsigned ? x[term] : static_cast<std::int8_t>(x[term])) - zero_point) *
                                            w[term]);
        }
      });
      finish(static_cast<std::int32_t>(sum), channel, pixel * places.outputs + channel);
    }
  }

  TENON_HOST_DEVICE void finish(std::int32_t sum, int64_t channel, int64_t place) const {
    if (result == int8_form::sums) return void(static_cast<std::int32_t*>(out)[place] = sum);
    float y =
        static_cast<float>(sum) * static_cast<const float*>(in[2])[channel] + static_cast<const float*>(in[3])[channel];
    if (side == int8_form::int8) y += side_scale * static_cast<float>(static_cast<const std::int8_t*>(in[4])[place]);
    if (side == int8_form::float32) y += side_scale * static_cast<const float*>(in[4])[place];
    y = y < low ? low : y > high ? high : y;
    result == int8_form::int8 ? void(static_cast<std::int8_t*>(out)[place] = saturated<std::int8_t>(y))
                              : void(static_cast<float*>(out)[place] = y);
  }

  window_places places;
  int64_t groups;
  bool flip;
  bool is_unsigned;
  int8_form side;
  int8_form result;
  int zero_point;
  float side_scale;
  float low;
  float high;
  const void* in[5]{};
  void* out = nullptr;
};

}  // namespace tenon::detail::gpu
