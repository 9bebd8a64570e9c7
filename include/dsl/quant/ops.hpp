#pragma once

#include "../ops/quantized/int8.hpp"
#include "../ops/windows/max_pool.hpp"

// The ops that quantising a program puts in. They learn their element types only then.
namespace tenon::detail {

TENON_HOST_DEVICE inline float read_float(const void* data, element_kind element, int64_t place) {
  return static_cast<float>(read_number(data, element, place));
}

namespace op {

/// x * factor, from one floating type to another or to int8.
struct rescale {
  static constexpr op_traits traits{};  // its node is named for what it does

  void arrange(span<geometry> in, span<geometry> out) const {
    is_image ? arranged<channels_last>::arrange(in, out) : arranged<row_major>::arrange(in, out);
  }

  element_kind from;
  element_kind to;
  float factor;
  bool is_image;
};

/// The weight, scale and bias of an `int8_layer`, from a floating layer's weight, then perhaps its bias, and then
/// perhaps the shifts and scales of a norm after it. The largest weight of each output channel becomes 127.
struct quantize_weights {
  static constexpr op_traits traits{.name = "quantize weights"};
  using has_no_padding = void;

  static void arrange(span<geometry> in, span<geometry> out) { arranged<row_major>::arrange(in, out); }

  element_kind weight;
  element_kind bias{};  ///< not floating if there is none
  element_kind norm{};  ///< likewise
  float input_scale = 1;
  float output_scale = 1;
};

}  // namespace op

}  // namespace tenon::detail
