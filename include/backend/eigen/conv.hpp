#pragma once

#include "conv_direct.hpp"
#include "conv_weight_gradient.hpp"

namespace tenon::detail {

template <Convolution Op>
struct kernel<Op, backend::eigen_t> {
  static constexpr epilogue_set absorbs = takes_tail<Op> ? epilogue_set{epilogue::relu}
                                          : Op::pass == conv_pass::input_gradient
                                              ? epilogue_set{epilogue::add}
                                              : epilogue_set{epilogue::add, epilogue::channel_sums};

  /// Images are channels-last. Weights are packed from any layout, and their gradient is row-major.
  static void arrange(span<geometry> in, span<geometry> out) {
    in[0] = laid_out<channels_last>(in[0].extents);
    geometry& other = Op::pass == conv_pass::weight_gradient ? in[1] : out[0];
    other = laid_out<channels_last>(other.extents);
    if (in.size() > 2) in[2] = laid_out<row_major>(in[2].extents);
  }

  template <class First, class... Rest>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    using T = element_t<First>;
    if constexpr (Op::pass == conv_pass::weight_gradient) {
      return new cpu::conv_weight_gradient<T>(Op::settings::of(task.out[0].extents), task);
    } else {
      return launcher_ptr(new cpu::direct_conv<T>(Op::settings::of(task.in[1].extents),
                                                  Op::pass == conv_pass::input_gradient,
                                                  takes_tail<Op> && task.in.size() > 2, task));
    }
  }
};

}  // namespace tenon::detail
