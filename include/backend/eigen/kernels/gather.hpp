#pragma once

#include "../../portable/gather.hpp"
#include "../simd/packets.hpp"
#include "../simd/strided.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// It only moves bits, so it goes by the elements' size. A piece is some rows of the result, or a part of each.
template <size_t Size>
class gather final : public launcher {
  using word [[gnu::may_alias]] = std::conditional_t<
      Size == 8, std::uint64_t,
      std::conditional_t<Size == 4, std::uint32_t, std::conditional_t<Size == 2, std::uint16_t, std::uint8_t>>>;
  using place = gather_layout::place;

 public:
  /// The `frozen` index gives zeros, as -1 does. Only an embedding has one.
  [[TENON_COLD]] gather(const gathering& how, int64_t frozen, const problem& task)
      : layout_(how, task.in[0], task.in[1].extents, false),
        pitch_(layout_.moved({}, layout_.last, 1)),
        frozen_(frozen),
        is_empty_(task.in[0].size() == 0),
        threads_(task.options, 2 * task.out[0].size()),
        columns_(layout_.inner(), pitch_.index == 0 ? team::least_work : run_length * most_runs, run_length),
        rows_(task.out[0].size() / layout_.inner(), team::least_work / 2 / columns_.length) {}

  void run(const buffers& data) override {
    if (is_empty_) return void(std::memset(data.out[0], 0, static_cast<size_t>(rows_.total * columns_.total) * Size));
    threads_.share(rows_.count * columns_.count, [&](int64_t item, int /*member*/) {
      const int across = layout_.last - 1;
      const int64_t extent = across < 0 ? 1 : layout_.extents[across];
      const int64_t end = rows_.end(item / columns_.count);
      for (int64_t row = rows_.first(item / columns_.count), count = 0; row < end; row += count) {
        count = lesser(extent - row % extent, end - row);
        const place start =
            layout_.moved(layout_.start(row, true), layout_.last, columns_.first(item % columns_.count));
        (pitch_.index == 0 ? &take_rows : &take_cells)(
            {static_cast<const word*>(data.in[0]), start.in, data.input<int64_t>(1) + start.index,
             static_cast<word*>(data.out[0]) + start.out, count, columns_.size(item % columns_.count),
             layout_.moved({}, across, 1), pitch_.in, layout_.step, frozen_});
      }
    });
  }

 private:
  static constexpr int64_t run_length = 16;
  static constexpr int64_t most_runs = 64;
  static constexpr int64_t foresight = 16;  ///< in rows

  struct block {
    const word* x;
    int64_t offset;
    const int64_t* indices;
    word* y;
    int64_t rows;
    int64_t columns;
    place pace;     ///< from row to row
    int64_t along;  ///< from column to column, in x
    int64_t step;
    int64_t frozen;
  };

  /// One index stands for a row.
  static void take_rows(block at) {
    const size_t bytes = static_cast<size_t>(at.columns) * Size;
    for (; at.rows > 0; --at.rows, at.offset += at.pace.in, at.indices += at.pace.index, at.y += at.pace.out) {
      if (at.rows > foresight)
        __builtin_prefetch(at.x + at.offset + greater(at.indices[foresight * at.pace.index], 0) * at.step);
      if (*at.indices < 0 || *at.indices == at.frozen) {
        std::memset(at.y, 0, bytes);
      } else if (const word* const from = at.x + at.offset + *at.indices * at.step; at.along == 1) {
        std::memcpy(at.y, from, bytes);
      } else {
        for (int64_t column = 0; column < at.columns; ++column) at.y[column] = from[column * at.along];
      }
    }
  }

  template <int Pace>
  static bool counts(const int64_t* line) {
    int64_t misses = 0;
    for (int64_t cell = 0; cell < run_length; ++cell) misses |= line[cell] - Pace * cell - line[0];
    return misses == 0;
  }

  /// 1 or -1 if a run of indices counts up or down, as those of windows and flips do, and else 0.
  static int direction_of(const int64_t* line) {
    if (lesser(line[0], line[run_length - 1]) < 0) return 0;
    return line[1] == line[0] + 1 && counts<1>(line) ? 1 : line[1] == line[0] - 1 && counts<-1>(line) ? -1 : 0;
  }

  static void reverse_run(const word* __restrict from, word* __restrict to) {
    for (int64_t cell = 0; cell < run_length; ++cell) to[cell] = from[-cell];
  }

  /// Without a branch, since which cells are left out can't be foreseen. Those read the first of x, and drop it.
  static void pick(const block& at, int64_t column, int64_t end) {
    for (; column < end; ++column) {
      const int64_t index = at.indices[column];
      const int64_t kept = ~index >> 63;
      at.y[column] = at.x[(at.offset + column * at.along + index * at.step) & kept] & static_cast<word>(kept);
    }
  }

  /// Short rows that all have the same indices go column by column.
  static void take_columns(const block& at) {
    for (int64_t first = 0; first < at.rows; first += 64) {
      const int64_t rows = lesser(64, at.rows - first);
      for (int64_t column = 0; column < at.columns; ++column) {
        static constexpr word zero = 0;
        const int64_t index = at.indices[column];
        const word* const from =
            index < 0 ? &zero : at.x + at.offset + first * at.pace.in + column * at.along + index * at.step;
        copy_run_of<Size>(reinterpret_cast<std::byte*>(at.y + first * at.pace.out + column), at.pace.out,
                          reinterpret_cast<const std::byte*>(from), index < 0 ? 0 : at.pace.in, rows);
      }
    }
  }

  [[gnu::flatten]] static void take_cells(block at) {
    if (at.pace.index == 0 && at.columns < lesser(run_length, at.rows)) return take_columns(at);
    const int64_t runs = at.along == 0 && at.step == 1 ? at.columns / run_length : 0;
    int directions[most_runs];
    for (int64_t row = 0; row < at.rows; ++row) {
      for (int64_t run = 0; run < runs; ++run) {
        const int64_t column = run * run_length;
        if (row == 0 || at.pace.index != 0) directions[run] = direction_of(at.indices + column);
        if (directions[run] == 0) {
          pick(at, column, column + run_length);
        } else {
          const word* const from = at.x + at.offset + at.indices[column];
          directions[run] > 0 ? void(std::memcpy(at.y + column, from, run_length * Size))
                              : reverse_run(from, at.y + column);
        }
      }
      pick(at, runs * run_length, at.columns);
      at.offset += at.pace.in, at.indices += at.pace.index, at.y += at.pace.out;
    }
  }

  gather_layout layout_;
  place pitch_;
  int64_t frozen_;
  bool is_empty_;  ///< x is, so every index is -1
  team threads_;
  pieces columns_;
  pieces rows_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::any_gather, backend::eigen_t> : gather_kernel<backend::eigen_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_gather& op, const problem& task) {
    static_cast<void>(op.how.frozen(task.in[0].extents[0]));
    return new cpu::gather<sizeof(element_t<X>)>(op.how, -1, task);
  }
};

template <>
struct kernel<op::gather_gradient<true>, backend::eigen_t> {
  template <class X, class... Rest>
  static launcher_ptr prepare(const op::gather_gradient<true>& op, const problem& task) {
    return new cpu::gather<sizeof(element_t<X>)>(op.how, op.how.frozen(task.in[0].extents[0]), task);
  }
};

}  // namespace tenon::detail
