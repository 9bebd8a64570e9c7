#pragma once

#include "../../portable/grid.hpp"
#include "../threads/thread_pool.hpp"
#include "evaluator.hpp"

namespace tenon::detail {
namespace cpu {

/// Shares a region out among threads. Sums over rows are cut into parts by their extents alone, so that the number of
/// threads doesn't change the result.
class region_launcher final : public launcher {
 public:
  [[TENON_COLD]] region_launcher(const fused_region& region, const program_options& options)
      : code_(region, false),
        threads_(options, region.loops.product() * static_cast<int64_t>(1 + region.code.size() / 4)),
        columns_(code_.columns, region.reduces ? code_.columns : piece, evaluator::block_size),
        rows_(code_.rows,
              greater(piece / columns_.length, code_.sums.empty() ? 1 : lesser(code_.rows / 16, most_rows))) {
    // Each part loads anew what is the same in all its blocks.
    rows_ = pieces(code_.rows, code_.sums.empty()
                                   ? greater(rows_.length, code_.rows / threads_.many_parts())
                                   : lesser(rows_.length, greater(most_rows, evaluator::block_size / code_.columns)));
    pitch_ = round_up(code_.columns * int64_t{sizeof(double)} * rows_.count, 64);
    workspace_bytes =
        code_.scratch_bytes * static_cast<size_t>(threads_.size()) + code_.sums.size() * static_cast<size_t>(pitch_);
  }

  void run(const buffers& data) override {
    auto* const scratch = static_cast<std::byte*>(data.workspace);
    std::byte* const partial = scratch + code_.scratch_bytes * static_cast<size_t>(threads_.size());
    threads_.share(rows_.count * columns_.count, [&](int64_t item, int member) {
      const int64_t part = item / columns_.count;
      const int64_t column = item % columns_.count;
      code_.run(data, scratch + code_.scratch_bytes * static_cast<size_t>(member), {rows_.first(part), rows_.end(part)},
                {columns_.first(column), columns_.end(column)}, partial, pitch_, part);
    });
    for (size_t place = 0; place < code_.sums.size(); ++place) {
      const instruction& sum = code_.sums[place];
      static_cast<const reduction_body*>(sum.op.body())
          ->add_parts(partial + static_cast<int64_t>(place) * pitch_, rows_.count, code_.columns, sum.divisor,
                      sum.is_total, data.in[sum.address]);
    }
  }

 private:
  static constexpr int64_t piece = 16384;
  /// That are added in `float`.
  static constexpr int64_t most_rows = 64;

  evaluator code_;
  team threads_;
  pieces columns_;
  pieces rows_;
  int64_t pitch_ = 0;  ///< from one sum's parts to the next's
};

/// A product or a convolution, and a region over its output: block by block if its kernel can, and else afterwards.
class with_region final : public blockwise_launcher, block_epilogue {
 public:
  [[TENON_COLD]] with_region(const op::fused& op, const problem& task)
      : first_(op.first.type->prepare(op.first.attributes(), {{task.in.data(), op.first_inputs},
                                                              {&op.first_output, 1},
                                                              task.epilogue,
                                                              task.options,
                                                              task.device,
                                                              {},
                                                              {},
                                                              {},
                                                              task.constants})),
        code_(op.regions[0], true),
        start_(static_cast<size_t>(round_up(static_cast<int64_t>(first_->workspace_bytes), 64))) {
    if (auto* const blocks = dynamic_cast<blockwise_launcher*>(first_.get())) {
      blocks->after = this;
      over_rows = blocks->over_rows;
      workspace_bytes = start_ + code_.scratch_bytes * static_cast<size_t>(blocks->members);
    } else {
      whole_ = new region_launcher(op.regions[0], task.options);
      workspace_bytes = start_ + whole_->workspace_bytes;
    }
    packed_input = first_->packed_input;
    packed_bytes = first_->packed_bytes;
    signature = first_->signature;
    note = first_->note;
  }

  void pack(const buffers& data) override { first_->pack(data); }

  void run(const buffers& data) override {
    first_->run(data);
    if (whole_) whole_->run({data.in, data.out, static_cast<std::byte*>(data.workspace) + start_});
  }

  void run_rows(const buffers& data, int64_t image, interval rows) const override {
    static_cast<const blockwise_launcher&>(*first_).run_rows(data, image, rows);
  }

 private:
  void run(const buffers& data, interval rows, interval columns, int member) const override {
    code_.run(data,
              static_cast<std::byte*>(data.workspace) + start_ + code_.scratch_bytes * static_cast<size_t>(member),
              rows, columns);
  }

  launcher_ptr first_;
  launcher_ptr whole_;
  evaluator code_;
  size_t start_;  ///< of the region's part of the workspace
};

/// A bit for each input that is read only cell by cell, and only before the first output's cell is there.
[[TENON_COLD]] inline std::uint64_t inputs_done_with(const fused_region& region, size_t inputs) {
  const instruction* store = region.code.begin();
  while (store != region.code.end() && (store->kind != instruction::store || store->address != inputs)) ++store;
  if (store == region.code.end() || !store->varies) return 0;
  std::uint64_t read = 0;
  std::uint64_t needed = 0;
  for (size_t place = 0; place < region.code.size(); ++place) {
    const instruction& next = region.code[place];
    const auto bit_of = [](const instruction& own) {
      return own.kind == instruction::load && own.address < 64 ? std::uint64_t{1} << own.address : 0;
    };
    (next.at == store->at ? read : needed) |= bit_of(next);
    for (const size_t operand : next.operands) needed |= place > store->operands[0] ? bit_of(region.code[operand]) : 0;
  }
  return read & ~needed;
}

}  // namespace cpu

template <>
struct kernel<op::fused, backend::eigen_t> {
  [[TENON_COLD]] static launcher_ptr prepare(const op::fused& op, const problem& task) {
    if (op.first) return new cpu::with_region(op, task);
    launcher_ptr all;
    for (const fused_region& region : op.regions) {
      const launcher_ptr next = new cpu::region_launcher(region, task.options);
      all = all ? launcher_ptr(new in_turn(
                      all, next,
                      all->workspace_bytes > next->workspace_bytes ? all->workspace_bytes : next->workspace_bytes))
                : next;
    }
    all->signature = op.signature();
    if (op.regions.size() == 1) all->may_overwrite = cpu::inputs_done_with(op.regions[0], task.in.size());
    return all;
  }
};

}  // namespace tenon::detail
