#pragma once

#include "conv_direct.hpp"
#include "conv_weight_gradient.hpp"
#include "winograd_conv.hpp"
#include "winograd_weight_gradient.hpp"

namespace tenon::detail {

/// Static extents choose the method and the tile, and only those are compiled. With dynamic ones the planner chooses.
template <Convolution Op>
struct kernel<Op, backend::eigen_t> {
  static constexpr bool is_weight_gradient = Op::pass == conv_pass::weight_gradient;
  static constexpr bool is_backward = Op::pass == conv_pass::input_gradient;

  /// Images are channels-last. Weights are packed from any layout, and their gradient is row-major.
  static void arrange(span<geometry> in, span<geometry> out) {
    in[0] = laid_out<channels_last>(in[0].extents);
    geometry& other = is_weight_gradient ? in[1] : out[0];
    other = laid_out<channels_last>(other.extents);
    if (in.size() > 2) in[2] = laid_out<row_major>(in[2].extents);
  }

  template <class First, class Second, class... Rest>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    using T = element_t<First>;
    constexpr axes w = static_extents<shape_t<type_at<is_weight_gradient ? 1 : 0, Second, Rest...>>>;
    constexpr convolution known = Op::settings::of(w);
    const axes& filter = is_weight_gradient ? task.out[0].extents : task.in[1].extents;
    const convolution how = Op::settings::of(filter);
    if constexpr (known.groups > 1 && w[1] <= 1 && (w[0] == dynamic || w[0] == known.groups)) {
      if (filter[1] == 1 && filter[0] == how.groups) return direct(how, task, cpu::tile_of<T, 2, true, 6>);
    }
    constexpr int64_t columns = is_backward ? w[1] : w[0] == dynamic ? dynamic : w[0] / known.groups;
    const cpu::tile_kind<T>& kind = cpu::tile_for<T, columns>(is_backward ? filter[1] : filter[0] / how.groups);
    if constexpr (std::is_same_v<T, float> && cpu::suits_winograd(known, w)) {
      if (task.options.winograd && cpu::suits_winograd(how, filter)) {
        constexpr int64_t side = static_side(static_extents<shape_t<First>>, w);
        const int64_t chosen = side == dynamic ? cpu::winograd_side(task.in[0].extents, filter) : side;
        if constexpr (side == dynamic || side == 2) {
          if (chosen == 2) return winograd(how, task, kind, cpu::winograd_form::of<2, is_weight_gradient>());
        }
        if constexpr (side == dynamic || side == 4) {
          if (chosen == 4) return winograd(how, task, kind, cpu::winograd_form::of<4, is_weight_gradient>());
        }
      }
    }
    return direct(how, task, kind);
  }

 private:
  /// A dynamic batch has a static answer if one image and very many have the same.
  static constexpr int64_t static_side(axes x, const axes& w) {
    if (x.product(1, x.rank) == dynamic || w.product() == dynamic) return dynamic;
    if (x[0] != dynamic) return cpu::winograd_side(x, w);
    x[0] = 1;
    const int for_one = cpu::winograd_side(x, w);
    x[0] = 1 << 20;
    return for_one == cpu::winograd_side(x, w) ? for_one : dynamic;
  }

  template <class T>
  static launcher_ptr direct(const convolution& how, const problem& task, const cpu::tile_kind<T>& kind) {
    if constexpr (is_weight_gradient) {
      return new cpu::conv_weight_gradient<T>(how, task, kind);
    } else {
      return new cpu::direct_conv<T>(how, is_backward, takes_epilogue<Op> && task.in.size() > 2, task, kind);
    }
  }

  static launcher_ptr winograd(const convolution& how, const problem& task, const cpu::tile_kind<float>& kind,
                               const cpu::winograd_form& form) {
    if constexpr (is_weight_gradient) {
      return new cpu::winograd_weight_gradient(how, task, kind, form);
    } else {
      return new cpu::winograd_conv(how, is_backward, takes_epilogue<Op> && task.in.size() > 2, task, kind, form);
    }
  }
};

}  // namespace tenon::detail
