#pragma once

#include "../../dsl/quant/ops.hpp"
#include "byte_pool.hpp"

namespace tenon::detail {

template <bool IsLinear, class Tag>
struct kernel<op::any_int8_product<IsLinear>, Tag> : arranged<std::conditional_t<IsLinear, row_major, channels_last>> {
  static launcher_ptr prepare(const op::any_int8_product<IsLinear>& op, const problem& task) {
    constexpr size_t side = 4;
    op::int8_layer layer{{},        IsLinear,  task.elements[0] == kind_of<std::uint8_t>, int8_form::none,
                         op.result, op.options};
    if (task.in.size() > side) layer.side = task.elements[side].floating() ? int8_form::float32 : int8_form::int8;
    if (!IsLinear) layer.how = op.settings_for(task.in[1].extents);
    return kernel<op::int8_layer, Tag>::prepare(layer, task);
  }
};

struct rescaling {
  void bind(const buffers& data) { x = data.in[0], y = data.out[0]; }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t place, int64_t end) const {
    for (; place < end; ++place) {
      const float number = read_float(x, how.from, place) * how.factor;
      if (how.to.exponent == 0) {
        static_cast<std::int8_t*>(y)[place] = saturated<std::int8_t>(number);
      } else {
        with_type(how.to,
                  [&](auto zero) { static_cast<decltype(zero)*>(y)[place] = static_cast<decltype(zero)>(number); });
      }
    }
  }

  op::rescale how;
  const void* x = nullptr;
  void* y = nullptr;
};

template <class Tag>
struct kernel<op::rescale, Tag> {
  static launcher_ptr prepare(const op::rescale& op, const problem& task) {
    return make_portable<Tag>(task, rescaling{op}, {1, task.out[0].size()});
  }
};

/// An item is an output channel.
struct weight_rounding {
  void bind(const buffers& data) {
    size_t input = 0;
    weights = data.in[input++];
    biases = how.bias.floating() ? data.in[input++] : nullptr;
    factors = how.norm.floating() ? data.in[input] : nullptr;
    rounded = data.output<std::int8_t>(0), scale = data.output<float>(1), bias = data.output<float>(2);
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t channel, int64_t end) const {
    for (; channel < end; ++channel) {
      float largest = 0;
      for (int64_t place = channel * depth; place < (channel + 1) * depth; ++place) {
        const float size = std::abs(read_float(weights, how.weight, place));
        if (math::beats(size, largest)) largest = size;
      }
      const double step = largest == 0 ? 1 : largest / 127.0;
      for (int64_t place = channel * depth; place < (channel + 1) * depth; ++place) {
        rounded[place] = saturated<std::int8_t>(read_float(weights, how.weight, place) / step);
      }
      const double shift = factors != nullptr ? read_float(factors, how.norm, channel) : 0;
      const double gain = factors != nullptr ? read_float(factors, how.norm, channels + channel) : 1;
      const double own = biases != nullptr ? read_float(biases, how.bias, channel) : 0;
      scale[channel] = static_cast<float>(step * how.input_scale * gain / how.output_scale);
      bias[channel] = static_cast<float>((own * gain + shift) / how.output_scale);
    }
  }

  op::quantize_weights how;
  int64_t channels;
  int64_t depth;
  const void* weights = nullptr;
  const void* biases = nullptr;
  const void* factors = nullptr;
  std::int8_t* rounded = nullptr;
  float* scale = nullptr;
  float* bias = nullptr;
};

template <class Tag>
struct kernel<op::quantize_weights, Tag> {
  static launcher_ptr prepare(const op::quantize_weights& op, const problem& task) {
    const int64_t channels = task.in[0].extents[0];
    const int64_t depth = task.in[0].size() / channels;
    return make_portable<Tag>(task, weight_rounding{op, channels, depth}, {1, channels, 8 * depth});
  }
};

}  // namespace tenon::detail
