#pragma once

#include "../ops/int8.hpp"
#include "../ops/max_pool.hpp"

// The steps that the planner puts in when it quantises a program. They learn their element types only then.
namespace tenon::detail {

/// Calls `function` with a number of the floating type that `element` stands for.
template <class Function>
TENON_HOST_DEVICE auto with_floating_type(element_kind element, Function function) {
  if (element.size == 4) return function(float{});
  if (element.size == 8) return function(double{});
  return element.exponent == 0x7c00 ? function(float16{}) : function(bfloat16{});
}

TENON_HOST_DEVICE inline float read_float(const void* data, element_kind element, int64_t place) {
  return with_floating_type(
      element, [&](auto zero) { return static_cast<float>(static_cast<const decltype(zero)*>(data)[place]); });
}

namespace op {

/// x * factor, from one floating type to another or to int8.
struct rescale {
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
  static void arrange(span<geometry> in, span<geometry> out) { arranged<row_major>::arrange(in, out); }

  element_kind weight;
  element_kind bias{};  ///< not floating if there is none
  element_kind norm{};  ///< likewise
  float input_scale = 1;
  float output_scale = 1;
};

}  // namespace op

template <class Op, class Backend>
class int8_step final : public step {
 public:
  int8_step(const char* name, const Op& op) : step({.name = name}), op_(op) {}

  /// It is made when the extents are known.
  void infer(span<const geometry> /*in*/, span<geometry> /*out*/) const override {}
  void arrange(span<geometry> in, span<geometry> out) const override { op_.arrange(in, out); }
  [[nodiscard]] launcher_ptr prepare(const problem& task) const override {
    return kernel<Op, Backend>::prepare(op_, task);
  }

 private:
  Op op_;
};

}  // namespace tenon::detail
