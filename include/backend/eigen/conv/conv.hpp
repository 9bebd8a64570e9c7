#pragma once

#include "channelwise_conv.hpp"
#include "conv_direct.hpp"
#include "conv_weight_gradient.hpp"
#include "winograd_conv.hpp"
#include "winograd_weight_gradient.hpp"

namespace tenon::detail {

namespace cpu {
inline namespace TENON_DETAIL_SIMD {

template <conv_pass Pass>
struct conv_kernel {
  static constexpr bool is_weight_gradient = Pass == conv_pass::weight_gradient;
  static constexpr bool is_backward = Pass == conv_pass::input_gradient;

  /// Images are channels-last. Weights are packed from any layout, and their gradient is row-major.
  static void arrange(span<geometry> in, span<geometry> out) {
    in[0] = laid_out<channels_last>(in[0].extents);
    geometry& other = is_weight_gradient ? in[1] : out[0];
    other = laid_out<channels_last>(other.extents);
    if (in.size() > 2) in[2] = laid_out<row_major>(in[2].extents);
  }

  /// Only the methods and tiles that the template's arguments leave open are compiled. A `Side` of 0 rules out
  /// Winograd's, and `GroupInputs` of 0 narrow groups.
  template <class T, int64_t GroupInputs = dynamic, bool MayStride = true, int64_t Columns = dynamic,
            int64_t Side = dynamic>
  [[TENON_COLD]] static launcher_ptr make(convolution (*settings_for)(const axes&), bool takes_bias,
                                          const problem& task) {
    const axes& filter = is_weight_gradient ? task.out[0].extents : task.in[1].extents;
    const convolution how = settings_for(filter);
    const bool has_bias = takes_bias && task.in.size() > 2;
    if constexpr (GroupInputs != 0) {
      if (suits_channelwise<T>(how, filter)) {
        const auto by_channel = channelwise_kernel_for<T, is_weight_gradient, GroupInputs, (MayStride && !is_backward)>(
            filter[1], how.window.in_three_axes().along[2]);
        if constexpr (is_weight_gradient) {
          return new conv_weight_gradient<T>(how, task, {}, by_channel);
        } else {
          return new channelwise_conv<T>(how, is_backward, has_bias, task, by_channel);
        }
      }
    }
    const tile_kind<T> kind = tile_for<T, Columns>(is_backward ? filter[1] : filter[0] / how.groups);
    if constexpr (std::is_same_v<T, float> && Side != 0) {
      if (task.options.winograd && suits_winograd(how, filter, is_weight_gradient)) {
        const int64_t chosen = Side == dynamic ? winograd_side(task.in[0].extents, filter) : Side;
        if constexpr (Side == dynamic || Side == 2) {
          if (chosen == 2) return winograd(how, has_bias, task, kind, winograd_form::of<2, is_weight_gradient>());
        }
        if constexpr (Side == dynamic || Side == 4) {
          if (chosen == 4) return winograd(how, has_bias, task, kind, winograd_form::of<4, is_weight_gradient>());
        }
      }
    }
    return direct<T, Columns>(how, has_bias, task, kind);
  }

 private:
  template <class T, int64_t Columns>
  static launcher_ptr direct(const convolution& how, [[maybe_unused]] bool has_bias, const problem& task,
                             const tile_kind<T>& kind) {
    if constexpr (is_weight_gradient) {
      return new conv_weight_gradient<T>(how, task, kind);
    } else if constexpr (Columns == dynamic || Columns == lanes<T>::width) {
      return new direct_conv<T>(how, is_backward, has_bias, task, kind, &dot_tile<T>::multiply);
    } else {
      return new direct_conv<T>(how, is_backward, has_bias, task, kind);
    }
  }

  static launcher_ptr winograd(const convolution& how, [[maybe_unused]] bool has_bias, const problem& task,
                               const tile_kind<float>& kind, const winograd_form& form) {
    if constexpr (is_weight_gradient) {
      return new winograd_weight_gradient(how, task, kind, form);
    } else {
      return new winograd_conv(how, is_backward, has_bias, task, kind, form);
    }
  }
};

/// A dynamic batch has a static answer if one image and very many have the same.
constexpr int64_t static_winograd_side(axes x, const axes& w) {
  if (x.product(1, x.rank) == dynamic || w.product() == dynamic) return dynamic;
  if (x[0] != dynamic) return winograd_side(x, w);
  x[0] = 1;
  const int for_one = winograd_side(x, w);
  x[0] = 1 << 20;
  return for_one == winograd_side(x, w) ? for_one : dynamic;
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <conv_pass Pass, bool IsCalled>
struct kernel<op::any_conv<Pass, IsCalled>, backend::eigen_t> : cpu::conv_kernel<Pass> {
  template <class First, class... Rest>
  static launcher_ptr prepare(const op::convolving& op, const problem& task) {
    return cpu::conv_kernel<Pass>::template make<element_t<First>>(op.settings_for, IsCalled, task);
  }
};

/// Static extents choose the method and the tile. With dynamic ones the planner chooses.
template <Convolution Op>
struct kernel<Op, backend::eigen_t> : cpu::conv_kernel<Op::pass> {
  using passes = cpu::conv_kernel<Op::pass>;

  template <class First, class Second, class... Rest>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    constexpr axes w = static_extents<shape_t<type_at<passes::is_weight_gradient ? 1 : 0, Second, Rest...>>>;
    constexpr convolution known = Op::settings::of(w);
    constexpr int64_t group_inputs = !cpu::suits_channelwise<element_t<First>>(known, w) ? 0
                                     : w[1] == cpu::lanes<element_t<First>>::width       ? w[1]
                                                                                         : lesser(w[1], 2);
    constexpr bool strides = known.window.in_three_axes().along[2].stride > 1;
    constexpr int64_t columns = passes::is_backward ? w[1] : w[0] == dynamic ? dynamic : w[0] / known.groups;
    constexpr int64_t side = cpu::suits_winograd(known, w, passes::is_weight_gradient)
                                 ? cpu::static_winograd_side(static_extents<shape_t<First>>, w)
                                 : 0;
    return passes::template make<element_t<First>, group_inputs, (group_inputs != 0 && strides),
                                 cpu::like_columns<element_t<First>>(columns), side>(&Op::settings::of,
                                                                                     takes_epilogue<Op>, task);
  }
};

}  // namespace tenon::detail
