#pragma once

#include "../fusion/block_epilogue.hpp"
#include "batched_matmul.hpp"
#include "row_product.hpp"
#include "unpacked_product.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The right operand is packed, once if it is a weight that doesn't change. Where one block of rows is all there is to
/// repay that, each thread packs a slab just before it uses it. The left operand is read where it lies.
template <class T>
class matmul final : public blockwise_launcher {
 public:
  /// `one_row` may be null if there are several.
  [[TENON_COLD]] matmul(const product_layout& layout, bool has_bias, const problem& task, const tile_kind<T>& kind,
                        row_kernel<T> one_row, bool may_pack_late)
      : layout_(layout),
        has_bias_(has_bias),
        epilogue_(task.epilogue),
        panels_(kind, layout.columns()),
        one_row_(layout.rows() == 1 ? one_row : nullptr),
        threads_(task.options, layout.depth() * layout.columns() * (layout.rows() + 2) / products_per_work),
        packs_late_(may_pack_late && layout.rows() > 1 && layout.rows() <= 2 * block_rows &&
                    panels_.count >= threads_.size() && layout.depth() * layout.columns() >= 1 << 17),
        row_blocks_(layout.rows(),
                    packs_late_ ? layout.rows() : lesser(block_rows, layout.rows() * panels_.count / threads_.size()),
                    kind.rows),
        depth_blocks_(layout.depth(), block_depth, lanes<T>::width),
        panel_blocks_(panels_.count,
                      threads_.size() == 1 ? panels_.count : panels_.count * row_blocks_.count / threads_.many_parts(),
                      one_row_ != nullptr ? divide_up(row_sums * lanes<T>::width, kind.width) : 1),
        rows_(multiples(row_blocks_.length, layout.a.strides[0])),
        places_(multiples(row_blocks_.length, layout.columns())) {
    members = threads_.size();
    note = one_row_ != nullptr ? "one row" : panels_.note();
    if (packs_late_) {
      want_parts(members, static_cast<size_t>(depth_blocks_.length * panels_.width) * sizeof(T));
      return;
    }
    packed_input = 1;
    packed_bytes = static_cast<size_t>(panels_.count * panels_.width * layout.depth()) * sizeof(T);
    signature = text({panels_.note(), layout.b.extents, layout.b.strides});
  }

  /// Each number is the static one, or `dynamic`.
  template <int64_t Columns, bool MayBeOneRow = true>
  static launcher_ptr make(const product_layout& layout, bool has_bias, const problem& task, bool may_pack_late) {
    row_kernel<T> one_row = nullptr;
    if constexpr (MayBeOneRow) one_row = row_kernel_for<T, Columns>(layout.columns());
    return new matmul(layout, has_bias, task, tile_for<T, Columns>(layout.columns()), one_row, may_pack_late);
  }

  /// Each item reads long runs: a few rows of all panels, or a long part of a transposed one.
  void pack(const buffers& data) override {
    const bool by_rows = layout_.b.strides[1] == 1;
    const pieces parts(layout_.depth(), by_rows ? 16 : 4 * block_depth, lanes<T>::width);
    const int64_t together = by_rows ? panels_.count : 1;
    threads_.share(parts.count * (by_rows ? 1 : panels_.count), [&](int64_t item, int /*member*/) {
      const int64_t first = parts.first(item % parts.count);
      for (int64_t panel = item / parts.count; panel < item / parts.count + together; ++panel) {
        panels_.pack(panel, data.input<T>(0) + first * layout_.b.strides[0], parts.size(item % parts.count),
                     layout_.b.strides[0], layout_.b.strides[1],
                     data.output<T>() + (panel * layout_.depth() + first) * panels_.width);
      }
    });
  }

  void run(const buffers& data) override {
    if (one_row_ != nullptr && threads_.size() == 1 && after == nullptr) return multiply_row(data, 0, panels_.count);
    threads_.share(row_blocks_.count * panel_blocks_.count, [&](int64_t item, int member) {
      const int64_t first = panel_blocks_.first(item % panel_blocks_.count);
      const int64_t end = panel_blocks_.end(item % panel_blocks_.count);
      const int64_t row_block = item / panel_blocks_.count;
      if (one_row_ != nullptr) multiply_row(data, first, end);
      for (int64_t slab = 0; one_row_ == nullptr && slab < greater(depth_blocks_.count, 1); ++slab) {
        for (int64_t panel = first; panel < end; ++panel) multiply(data, row_block, slab, panel, member);
      }
      if (after != nullptr)
        after->run(data, {row_blocks_.first(row_block), row_blocks_.end(row_block)},
                   {first * panels_.width, lesser(end * panels_.width, panels_.columns)}, member);
    });
  }

 private:
  // A slab of a block of rows stays in L2 while the panels pass by it.
  static constexpr int64_t block_depth = 512;
  static constexpr int64_t block_rows = 96;

  void multiply(const buffers& data, int64_t row_block, int64_t slab, int64_t panel, int member) const {
    const int64_t column = panel * panels_.width;
    const int64_t row = row_blocks_.first(row_block);
    const T* weights = data.input<T>(1) + column * layout_.depth() + depth_blocks_.first(slab) * panels_.width;
    span<const T> next{weights + panels_.width * layout_.depth(),
                       static_cast<size_t>(depth_blocks_.size(slab) * panels_.width)};
    if (packs_late_) {
      const axes& strides = layout_.b.strides;
      panels_.pack(panel, data.input<T>(1) + depth_blocks_.first(slab) * strides[0], depth_blocks_.size(slab),
                   strides[0], strides[1], part_of<T>(data, member));
      weights = part_of<T>(data, member), next = {};
    }
    const epilogue how{false, slab > 0 || epilogue_.adds,
                       slab + 1 >= depth_blocks_.count ? epilogue_.clamp : activation::none};
    panels_.multiply(
        {data.input<T>(0) + row * layout_.a.strides[0] + depth_blocks_.first(slab) * layout_.a.strides[1], rows_.data(),
         row_blocks_.size(row_block), one_segment, depth_blocks_.size(slab), layout_.a.strides[1], weights,
         panels_.width, data.output<T>() + row * panels_.columns + column, places_.data(),
         tile_epilogue<T>::of(data, has_bias_ && slab == 0, how, panels_.columns).from(column), next},
        panel);
  }

  void multiply_row(const buffers& data, int64_t first, int64_t end) const {
    const int64_t column = first * panels_.width;
    one_row_({data.input<T>(0), layout_.a.strides[1], layout_.depth(), data.input<T>(1) + column * layout_.depth(),
              end - first, data.output<T>() + column,
              tile_epilogue<T>::of(data, has_bias_, epilogue_, panels_.columns).from(column)});
  }

  product_layout layout_;
  bool has_bias_;
  epilogue epilogue_;
  panels<T> panels_;
  row_kernel<T> one_row_;
  team threads_;
  bool packs_late_;
  pieces row_blocks_;
  pieces depth_blocks_;
  pieces panel_blocks_;
  vector<int64_t> rows_;
  vector<int64_t> places_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <Product Op>
struct kernel<Op, backend::eigen_t> {
  static void arrange(span<geometry> in, span<geometry> out) { product_layout::arrange(in, out); }

  template <class A, class B, class... Bias>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    using T = element_t<A>;
    // The general form has no static extents.
    constexpr axes a = static_extents<shape_t<A>>;
    constexpr axes b = static_extents<shape_t<B>>;
    constexpr int64_t columns = b.rank == 0 ? dynamic : b[Op::transposes ? 0 : b.rank - 1];
    const auto make = &cpu::matmul<T>::template make<cpu::like_columns<T>(columns), (a.rank < 2 || a[a.rank - 2] <= 1)>;
    const product_layout layout = product_layout::of(task.in, Op::transposes);
    if constexpr (b.rank != 2 || columns <= 1 || a.rank < 2 || a[a.rank - 2] <= 2) {
      if (cpu::unpacked_product<T>::suits(layout, task.is_constant(1)))
        return new cpu::unpacked_product<T>(layout, sizeof...(Bias) > 0, task);
    }
    if constexpr (b.rank == 0 || b.rank > 2) {
      if (task.in[1].rank() > 2) return new cpu::batched_matmul(make, layout, sizeof(T), task);
    }
    return make(layout, sizeof...(Bias) > 0, task, !task.is_constant(1));
  }
};

}  // namespace tenon::detail
