#pragma once

#include "../../../dsl/ops/algebra/matmul.hpp"
#include "../simd/instruction_sets.hpp"
#include "conv_direct.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// Convolution of `bfloat16` is the direct one of `float`, with each two channels of the input and the filter as one.
struct in_pairs {
  /// Null unless the kernel can run here, and gains.
  template <class T = float>
  static const void* body() {
    return lanes<T>::width == 16 && multiplies_pairs_quickly() ? &one_segment : nullptr;
  }

  template <class T>
  [[TENON_COLD]] static launcher_ptr make(const convolution& how, axes x, axes w, const axes& y, const problem& task) {
    if constexpr (lanes<T>::width == 16) {
      x[1] /= 2, w[1] /= 2;
      const geometry in[] = {laid_out<channels_last>(x), laid_out<channels_last>(w)};
      const geometry out = laid_out<channels_last>(y);
      launcher_ptr made = new direct_conv<T, bfloat16>(how, false, task.in.size() > 2,
                                                       {in, {&out, 1}, task.epilogue, task.options, task.device},
                                                       tile_for<T, dynamic, bfloat16>(w[0]));
      made->note += ", in pairs of bfloat16";
      return made;
    } else {
      fail<device_error>({"products in pairs of bfloat16 need AVX-512"});
    }
  }
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

// The functions are templates so that a program without `bfloat16` compiles none of this.

template <>
struct kernel<op::paired_conv, backend::eigen_t> : cpu::in_pairs {
  static void arrange(span<geometry> in, span<geometry> out) {
    arranged<row_major>::arrange(in, {});
    arranged<channels_last>::arrange({in.data(), 2}, out);
  }

  template <class T = float>
  static launcher_ptr prepare(const op::paired_conv& op, const problem& task) {
    const axes& w = task.in[1].extents;
    return make<T>(op.settings_for(w), task.in[0].extents, w, task.out[0].extents, task);
  }
};

/// The rows are the pixels of one image.
template <bool Transposes>
struct kernel<op::paired_product<Transposes>, backend::eigen_t> : cpu::in_pairs {
  /// Pairs lie along the depth.
  static void arrange(span<geometry> in, span<geometry> out) {
    arranged<row_major>::arrange(in, out);
    if (!Transposes) in[1] = packed(in[1].extents, axes_of(1, 0));
  }

  template <class T = float>
  static launcher_ptr prepare(const op::paired_product<Transposes>& /*op*/, const problem& task) {
    const int64_t columns = task.in[1].extents[Transposes ? 0 : 1];
    const int64_t depth = task.in[1].extents[Transposes ? 1 : 0];
    const int64_t rows = task.out[0].size() / columns;
    const axes filter = axes_of(columns, depth, 1);
    return make<T>(conv_settings<>::of(filter), axes_of(1, depth, rows), filter, axes_of(1, columns, rows), task);
  }
};

}  // namespace tenon::detail
