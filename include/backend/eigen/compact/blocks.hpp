#pragma once

#include "../../../dsl/core/compact_layout.hpp"
#include "../fusion/block_epilogue.hpp"
#include "../gemm/panels.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Calls `function` with 0 to Count - 1, which become constants when it is inlined.
template <int Count, class Function>
[[gnu::always_inline]] inline void unrolled(const Function& function) {
  [&]<int... Place>(std::integer_sequence<int, Place...>) { (function(Place), ...); }
  (std::make_integer_sequence<int, Count>{});
}

/// A linear layer over compact weights, of which there is no other copy, in blocks of its output.
class compact_product : public blockwise_launcher {
 public:
  void run(const buffers& data) final {
    threads_.share(row_blocks_.count * columns_.count, [&](int64_t item, int member) {
      const interval rows{row_blocks_.first(item / columns_.count), row_blocks_.end(item / columns_.count)};
      const interval columns{columns_.first(item % columns_.count), columns_.end(item % columns_.count)};
      multiply(data, rows, columns, member);
      if (after != nullptr) after->run(data, rows, columns, member);
    });
  }

 protected:
  static constexpr int64_t block = compact_layout::matrix_block;
  /// How far ahead one row asks for the weights, in words.
  static constexpr int64_t lead = 2048;

  static int64_t rows_of(const problem& task) { return task.out[0].extents.product(0, task.out[0].rank() - 1); }

  [[TENON_COLD]] compact_product(const compact_layout& layout, const problem& task, int64_t tile_rows,
                                 int64_t tile_columns)
      : layout_(layout),
        has_bias_(task.in.size() > 2),
        epilogue_(task.epilogue),
        is_tiled_(rows_of(task) > 2),
        threads_(task.options, layout.depth * layout.rows * (rows_of(task) + 12) / products_per_work),
        row_blocks_(rows_of(task), 288, tile_rows),
        columns_(layout.rows,
                 layout.rows * row_blocks_.count /
                     (threads_.size() == 1 ? 1
                      : is_tiled_          ? threads_.many_parts()
                                           : 2L * threads_.size()),
                 is_tiled_ ? tile_columns : block) {
    members = threads_.size();
  }

  virtual void multiply(const buffers& data, interval rows, interval columns, int member) const = 0;

  /// Writes so many sums of one row through the epilogue.
  void finish(const buffers& data, const float* sums, int64_t row, int64_t column, int64_t count) const {
    const auto end = tile_epilogue<float>::of(data, has_bias_, epilogue_, layout_.rows);
    for (int64_t lane = 0; lane < lesser(count, layout_.rows - column); lane += lanes<float>::width) {
      auto own = lanes<float>::load(sums + lane);
      float* const to = data.output<float>() + row * layout_.rows + column + lane;
      end.from(column + lane).store<1>(&own, &to, std::integer_sequence<int, 0>{});
    }
  }

  compact_layout layout_;
  bool has_bias_;
  epilogue epilogue_;
  bool is_tiled_;  ///< otherwise each row streams the weights from memory
  team threads_;
  pieces row_blocks_;
  pieces columns_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
