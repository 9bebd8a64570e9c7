#pragma once

#include "channelwise_conv.hpp"
#include "conv_planner.hpp"
#include "tiled_conv.hpp"

namespace tenon::detail {
namespace gpu {

template <class T, conv_pass Pass, class Strip>
[[TENON_COLD]] own_kernels channelwise_kernels(const conv_planner<T>& planner, const problem& task) {
  if (!planner.is_free() || !fits_strips(planner.whole)) return {};
  const auto build = [&] {
    return new channelwise_conv<T, Pass, Strip>(planner.whole, planner.rest, device_context::of(task));
  };
  return {{{"channel by channel", build}}, true};
}

/// Untimed, they are taken where the time goes into starting or into memory, or where cuDNN's tiles would be mostly
/// empty.
template <class T, int64_t Inputs, int64_t Stride>
[[TENON_COLD]] own_kernels tiled_kernels(const conv_planner<T>& planner, const problem& task) {
  constexpr int64_t few_products = 1 << 29;
  // No precompiled engine does ReLU6, which then takes a pass of its own.
  const int64_t shallow = planner.whole.epilogue.clamp == activation::relu6 ? 160 : 48;
  if (!planner.is_free() || (std::is_same_v<T, float> && !task.options.tf32)) return {};
  const tiled_problem described(planner.whole);
  const store_with_epilogue<T> finish{planner.rest, planner.whole.epilogue.adds};
  const candidates list = tiled_candidates<T, Inputs, Stride>(described, finish, task);
  return {list, !list.empty() && (described.loads() != tile_loads::runs || described.depth() <= shallow ||
                                  (described.outputs() <= 32 && described.inputs() <= 32) ||
                                  described.pixels() * described.outputs() * described.depth() <= few_products)};
}

}  // namespace gpu

template <Convolution Op>
struct kernel<Op, backend::cudnn_t> {
  using arranges_by_type = void;
  using takes_short_floats = void;

  /// Tensor cores want channels last. cuDNN has few kernels for `double` in that layout.
  template <class T>
  using layout_for = std::conditional_t<cudnn::header_traits::prefers_channels_last && !std::is_same_v<T, double>,
                                        channels_last, row_major>;

  template <class First, class... Rest>
  static void arrange(span<geometry> in, span<geometry> out) {
    arranged<layout_for<element_t<First>>>::arrange(in, out);
  }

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
      static constexpr gpu::conv_problem described =
          describe<T>(static_extents<shape_t<First>>, static_extents<shape_t<Second>>, known::result);
      return plan_with<T, weights>({described, takes_epilogue<Op>, bias, task}, task);
    } else {
      return plan_with<T, weights>(
          {describe<T>(task.in[0].extents, task.in[1].extents, task.out[0].extents), takes_epilogue<Op>, bias, task},
          task);
    }
  }

 private:
  /// The static shape of the weights says which of Tenon's own kernels are compiled.
  template <class T, class Weights>
  static launcher_ptr plan_with(gpu::conv_planner<T> planner, const problem& task) {
    constexpr axes w = static_extents<Weights>;
    constexpr convolution how = Op::settings::of(w);
    constexpr int64_t inputs = w[Op::pass == conv_pass::forward ? 1 : 0];
    gpu::own_kernels own;
    if constexpr (gpu::is_channelwise<T>(w, how, Op::pass)) {
      constexpr slide high = how.window.along[0];
      constexpr slide wide = how.window.along[1];
      using cells =
          gpu::strip<T, (how.groups > 1), Op::pass == conv_pass::input_gradient, how.flip,
                     gpu::fixed_slide<high.size, static_cast<int>(high.stride), 1, static_cast<int>(high.before)>,
                     gpu::fixed_slide<wide.size, static_cast<int>(wide.stride), 1, static_cast<int>(wide.before)>>;
      own = gpu::channelwise_kernels<T, Op::pass, cells>(planner, task);
    } else if constexpr (!std::is_same_v<T, double> && how.groups == 1 &&
                         (Op::pass == conv_pass::forward || (Op::pass == conv_pass::input_gradient &&
                                                             field_of(how.window, &slide::stride).product() == 1))) {
      own = gpu::tiled_kernels<T, inputs, how.window.along[w.rank - 3].stride>(planner, task);
    }
    return planner.make(own);
  }

  template <class T>
  static constexpr gpu::conv_problem describe(const axes& first, const axes& second, const axes& result) {
    constexpr auto of = &gpu::describe_conv<T, layout_for<T>, typename Op::settings>;
    if (Op::pass == conv_pass::forward) return of(Op::pass, first, second, result);
    return Op::pass == conv_pass::input_gradient ? of(Op::pass, result, second, first)
                                                 : of(Op::pass, first, result, second);
  }
};

}  // namespace tenon::detail
