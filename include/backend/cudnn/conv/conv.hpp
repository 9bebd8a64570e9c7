#pragma once

#include "conv_planner.hpp"
#include "tiled_conv.hpp"
#include "tiled_weight_gradient.hpp"

namespace tenon::detail {
namespace gpu {

/// Untimed, they are taken where the time goes into starting or into memory, or where cuDNN's tiles would be mostly
/// empty.
template <class T, int64_t Inputs, int64_t Stride>
[[TENON_COLD]] own_kernels tiled_kernels(const conv_planner<T>& planner, const problem& task) {
  constexpr int64_t few_products = 1 << 29;
  // No precompiled engine does ReLU6, which then takes a pass of its own.
  const int64_t shallow = planner.whole.epilogue.clamp == activation::relu6 ? 160 : 48;
  if (!planner.may_tile()) return {};
  const tiled_problem described(planner.whole);
  const store_with_epilogue<T> finish{planner.rest, planner.whole.epilogue.adds};
  const candidates list = tiled_candidates<T, Inputs, Stride>(described, finish, task);
  return {list, !list.empty() && (described.loads() != tile_loads::runs || described.depth() <= shallow ||
                                  (described.outputs() <= 32 && described.inputs() <= 32) ||
                                  described.pixels() * described.outputs() * described.depth() <= few_products)};
}

template <class T>
[[TENON_COLD]] own_kernels gradient_kernels(const conv_planner<T>& planner, const convolution& how,
                                            const problem& task) {
  if (!planner.may_tile()) return {};
  const conv_problem& whole = planner.whole;
  return {tiled_weight_gradient<T>::candidates_for(whole, how, device_context::of(task)),
          whole.w.extents.product() <= 1 << 15 &&
              (task.options.deterministic || whole.y.extents.product() >= whole.y.extents[1] << 11)};
}

/// Tensor cores want channels last. cuDNN has few kernels for `double` in that layout.
template <class T>
using conv_layout = std::conditional_t<cudnn::header_traits::prefers_channels_last && !std::is_same_v<T, double>,
                                       channels_last, row_major>;

struct conv_arrangement {
  using arranges_by_type = void;

  template <class T>
  using arrangement = arranged<conv_layout<T>>;
};

/// From the extents of a pass's first two inputs and of its result.
template <class T>
constexpr conv_problem describe_pass(conv_pass pass, convolution (*settings_for)(const axes&), const axes& first,
                                     const axes& second, const axes& result) {
  const axes& w = pass == conv_pass::weight_gradient ? result : second;
  return describe_conv<T, conv_layout<T>>(pass, settings_for(w), pass == conv_pass::input_gradient ? result : first, w,
                                          pass == conv_pass::forward          ? result
                                          : pass == conv_pass::input_gradient ? first
                                                                              : second);
}

template <class T>
constexpr bool may_be_tiled(const convolution& how, conv_pass pass) {
  return !std::is_same_v<T, double> && how.groups == 1 &&
         (pass == conv_pass::forward ||
          (pass == conv_pass::input_gradient && field_of(how.window, &slide::stride).product() == 1));
}

}  // namespace gpu

template <conv_pass Pass, bool IsCalled>
struct kernel<op::any_conv<Pass, IsCalled>, backend::cudnn_t> : gpu::conv_arrangement {
  template <class First, class Second, class... Third>
  static launcher_ptr prepare(const op::convolving& op, const problem& task) {
    using T = element_t<First>;
    gpu::conv_planner<T> planner{
        gpu::describe_pass<T>(Pass, op.settings_for, task.in[0].extents, task.in[1].extents, task.out[0].extents),
        IsCalled, IsCalled && sizeof...(Third) > 0, task};
    const convolution how = op.settings_for((Pass == conv_pass::weight_gradient ? task.out[0] : task.in[1]).extents);
    gpu::own_kernels own;
    if constexpr (!std::is_same_v<T, double>) {
      if (gpu::may_be_tiled<T>(how, Pass)) own = gpu::tiled_kernels<T, dynamic, dynamic>(planner, task);
      if constexpr (Pass == conv_pass::weight_gradient) own = gpu::gradient_kernels(planner, how, task);
    }
    return planner.make(how, own);
  }
};

/// Static extents fix the descriptors, and say which of Tenon's own kernels are compiled.
template <Convolution Op>
struct kernel<Op, backend::cudnn_t> : gpu::conv_arrangement {
  template <class First, class Second, class... Third>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    using T = element_t<First>;
    if constexpr (Op::settings::of(padded_with({}, rank_of<First>, 1)).window.is_dilated()) {
      cudnn::header_traits::require<cudnn::feature::dilation>();
    }
    if constexpr (std::is_same_v<T, bfloat16>) cudnn::header_traits::require<cudnn::feature::bfloat16>();
    constexpr bool bias = takes_epilogue<Op> && sizeof...(Third) > 0;
    using known = inferred<Op, shape_t<First>, shape_t<Second>, shape_t<Third>...>;
    using weights = shape_t<type_at<Op::pass == conv_pass::weight_gradient ? 2 : 1, First, Second, Third...>>;
    if constexpr (is_static<shape_t<First>> && is_static<shape_t<Second>> && known::result.product() != dynamic) {
      static constexpr gpu::conv_problem described = gpu::describe_pass<T>(
          Op::pass, &Op::settings::of, static_extents<shape_t<First>>, static_extents<shape_t<Second>>, known::result);
      return plan_with<T, weights>({described, takes_epilogue<Op>, bias, task}, task);
    } else {
      return plan_with<T, weights>({gpu::describe_pass<T>(Op::pass, &Op::settings::of, task.in[0].extents,
                                                          task.in[1].extents, task.out[0].extents),
                                    takes_epilogue<Op>, bias, task},
                                   task);
    }
  }

 private:
  template <class T, class Weights>
  static launcher_ptr plan_with(gpu::conv_planner<T> planner, const problem& task) {
    constexpr axes w = static_extents<Weights>;
    constexpr convolution how = Op::settings::of(w);
    constexpr int64_t inputs = w[Op::pass == conv_pass::forward ? 1 : 0];
    gpu::own_kernels own;
    if constexpr (gpu::may_be_tiled<T>(how, Op::pass)) {
      own = gpu::tiled_kernels<T, inputs, how.window.along[w.rank - 3].stride>(planner, task);
    }
    const convolution known =
        Op::settings::of((Op::pass == conv_pass::weight_gradient ? task.out[0] : task.in[1]).extents);
    if constexpr (Op::pass == conv_pass::weight_gradient && !std::is_same_v<T, double>)
      own = gpu::gradient_kernels(planner, known, task);
    return planner.make(known, own);
  }
};

}  // namespace tenon::detail
