#pragma once

#include "batched_matmul.hpp"
#include "tile.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// The right operand is packed, once if it is a weight that doesn't change. The left is read where it lies.
template <class T>
class matmul final : public launcher {
 public:
  [[gnu::cold]] matmul(const product_layout& layout, bool has_bias, const problem& task)
      : layout_(layout),
        has_bias_(has_bias),
        finish_(task.finish),
        panels_(layout.columns()),
        threads_(task.options, layout.depth() * layout.columns() * (layout.rows() + 2) / products_per_work),
        row_blocks_(divide_up(layout.rows(), panels_.rows), block_rows / panels_.rows),
        depth_blocks_(layout.depth(), block_depth),
        panel_blocks_(panels_.count, threads_.size() == 1
                                         ? panels_.count
                                         : panels_.count * row_blocks_.count / (4 * int64_t{threads_.size()})) {
    packed_input = 1;
    packed_bytes = static_cast<size_t>(panels_.count * panels_.width * layout.depth()) * sizeof(T);
    note = text({"tiles of ", panels_.rows, " x ", panels_.width});
  }

  static launcher_ptr make(const product_layout& layout, bool has_bias, const problem& task) {
    return new matmul(layout, has_bias, task);
  }

  void pack(const buffers& data) override {
    threads_.share(panels_.count, [&](int64_t panel, int /*member*/) {
      panels_.pack(panel, data.input<T>(0), layout_.depth(), layout_.b.strides[0], layout_.b.strides[1],
                   data.output<T>() + panel * panels_.width * layout_.depth());
    });
  }

  void run(const buffers& data) override {
    threads_.share(row_blocks_.count * panel_blocks_.count, [&](int64_t item, int /*member*/) {
      const int64_t panel_block = item % panel_blocks_.count;
      for (int64_t slab = 0; slab < greater(depth_blocks_.count, 1); ++slab) {
        for (int64_t panel = panel_blocks_.first(panel_block); panel < panel_blocks_.end(panel_block); ++panel) {
          multiply(data, item / panel_blocks_.count, slab, panel);
        }
      }
    });
  }

 private:
  // A slab of a panel stays in L1 while a block of rows, which stays in L2, passes by it.
  static constexpr int64_t block_depth = 256;
  static constexpr int64_t block_rows = 96;

  void multiply(const buffers& data, int64_t row_block, int64_t slab, int64_t panel) const {
    const int64_t start[] = {depth_blocks_.first(slab) * layout_.a.strides[1]};
    const int64_t column = panel * panels_.width;
    tile<T> job{{},
                {},
                0,
                start,
                depth_blocks_.size(slab),
                layout_.a.strides[1],
                data.input<T>(1) + column * layout_.depth() + depth_blocks_.first(slab) * panels_.width,
                panels_.columns_in(panel),
                has_bias_ && slab == 0 ? data.input<T>(2) + column : nullptr,
                slab > 0 || finish_ == epilogue::add,
                finish_ == epilogue::relu && slab + 1 >= depth_blocks_.count};
    const int64_t end = lesser(row_blocks_.end(row_block) * panels_.rows, layout_.rows());
    for (int64_t first = row_blocks_.first(row_block) * panels_.rows; first < end; first += panels_.rows) {
      job.row_count = static_cast<int>(lesser(panels_.rows, end - first));
      for (int row = 0; row < job.row_count; ++row) {
        job.rows[row] = data.input<T>(0) + (first + row) * layout_.a.strides[0];
        job.out[row] = data.output<T>() + (first + row) * layout_.columns() + column;
      }
      panels_.multiply(job);
    }
  }

  product_layout layout_;
  bool has_bias_;
  epilogue finish_;
  panels<T> panels_;
  team threads_;
  pieces row_blocks_;
  pieces depth_blocks_;
  pieces panel_blocks_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <Product Op>
struct kernel<Op, backend::eigen_t> {
  static constexpr epilogue_set absorbs{epilogue::relu, epilogue::add};
  static void arrange(span<geometry> in, span<geometry> out) { product_layout::arrange(in, out); }

  template <class A, class B, class... Bias>
  static launcher_ptr prepare(const Op& /*op*/, const problem& task) {
    const auto make = &cpu::matmul<element_t<A>>::make;
    const product_layout layout = product_layout::of<Op>(task.in);
    if constexpr (rank_of < B >> 2) {
      return new cpu::batched_matmul(make, layout, sizeof(element_t<A>), task);
    } else {
      return make(layout, sizeof...(Bias) > 0, task);
    }
  }
};

}  // namespace tenon::detail
