#pragma once

#include "../../../dsl/graph/fused.hpp"
#include "../simd/strided.hpp"
#include "block_epilogue.hpp"
#include "compiled_bodies.hpp"

namespace tenon::detail::cpu {

/// Runs a fused region a block at a time. Each instruction is its op's own compiled loop, over registers that stay in
/// L1.
class evaluator {
 public:
  /// A row of half this is a block by itself, and a longer one is cut unless it is reduced.
  static constexpr int64_t block_size = 1024;

  /// With `any_columns` it may be run on narrow parts of the rows.
  [[TENON_COLD]] evaluator(const fused_region& region, bool any_columns)
      : columns(region.columns()),
        rows(region.rows()),
        has_one_row_(!any_columns && (columns >= block_size / 2 || rows == 1)),
        block_(region.reduces ? greater(block_size, round_up(columns, padding)) : block_size) {
    for (int loop = 0; loop < region.loops.rank; ++loop)
      (loop < region.inner ? inner_ : outer_).push_back(region.loops[loop]);
    if (outer_.rank == 0) outer_.push_back(1);
    vector<size_t> step_of;
    for (const instruction& next : region.code) {
      step made{next};
      for (size_t& operand : made.operands) operand = step_of[operand];
      step_of.push_back(add(made));
    }
    assign_registers();
    join_arithmetic();
    for (size_t place = 0; place < steps_.size() && !any_columns && columns * rows >= beyond_cache; ++place) {
      const step& own = steps_[place];
      if (own.is_dense && (!own.is_fixed || rows == 1) && (has_one_row_ || own.across[0] == columns) &&
          streams_.size() < look_ahead::most)
        streams_.push_back(place);
      if (own.kind == instruction::map && own.rank == level::full && !own.is_deferred)
        passes_ += own.joined.size() > 3 ? 4 * static_cast<int64_t>(own.joined.size()) : pass_cost;
    }
    // The processor foresees one plain loop by itself.
    if (passes_ <= 1 + pass_cost) streams_ = {};
    for (const step& own : steps_)
      takes_vectors_ &=
          own.kind != instruction::map || own.spreads || own.rank != level::full || own.body().granule > 1;
  }

  /// Each sum over rows has [parts, columns] partial ones, `pitch` bytes after the one before. It writes one `part`.
  void run(const buffers& data, std::byte* scratch, interval own_rows, interval own_columns,
           std::byte* partial = nullptr, int64_t pitch = 0, int64_t part = 0) const {
    const int64_t width = own_columns.end - own_columns.first;
    const bool by_row = has_one_row_ || width > block_ / 2 || (width != columns && width >= block_ / 4);
    block at{data.in,
             scratch,
             reinterpret_cast<std::byte**>(scratch),
             partial,
             pitch,
             part,
             own_rows.first,
             0,
             0,
             0,
             true,
             by_row ? 1 : block_ / width};
    for (; at.row < own_rows.end; at.row += at.rows) {
      at.rows = lesser(at.most_rows, own_rows.end - at.row);
      for (at.column = own_columns.first; at.column < own_columns.end; at.column += at.columns) {
        at.columns = lesser(block_, own_columns.end - at.column);
        at.may_read_on = takes_vectors_ && width == columns && (own_rows.end - at.row - at.rows) * columns >= padding;
        run_block(at);
        at.is_first = width > block_;
      }
    }
  }

  /// The sums over rows, in the order of their rows in `partial`.
  vector<instruction> sums;
  int64_t columns;
  int64_t rows;
  size_t scratch_bytes = 0;

 private:
  /// Registers are whole vectors of any width. The lanes past the end repeat the last element.
  static constexpr int64_t padding = 16;
  static constexpr size_t most_operands = 64;
  static constexpr int64_t pass_cost = 12;          ///< of a compiled body, in steps of the accumulator
  static constexpr int64_t beyond_cache = 1 << 17;  ///< elements

  /// How many elements a register has: one for all, one for each row, or one for each cell of the block.
  enum class level { uniform, row, full };

  struct step : instruction {
    bool spreads = false;  ///< it repeats its operand up to its own level
    level rank = level::uniform;
    axes along{};              ///< the strides of a row
    axes across{};             ///< and those between rows
    bool is_dense = false;     ///< a row is one run of memory
    bool has_no_gaps = false;  ///< between any of its rows
    bool is_fixed = false;     ///< it is the same in each block
    bool is_kept = false;      ///< it loads the same in many blocks, one after the other
    size_t home = 0;           ///< of its register, in the scratch memory
    size_t target = 0;         ///< the step that stores it, or 0
    vector<int64_t> masks{};
    const void* loops = op ? op.body() : nullptr;
    bool is_deferred = false;           ///< a later step does it
    vector<accumulator_step> joined{};  ///< the deferred steps, and itself

    [[nodiscard]] const map_body& body() const { return *static_cast<const map_body*>(loops); }
  };

  struct block {
    void* const* addresses;
    std::byte* scratch;
    std::byte** registers;  ///< of each step; one may be the memory that it reads or is stored to
    std::byte* partial;
    int64_t pitch;
    int64_t part;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    bool is_first;
    int64_t most_rows;
    bool may_read_on = false;  ///< the last vector may reach into the next rows

    [[nodiscard]] int64_t count(level rank) const {
      return rank == level::full ? rows * columns : rank == level::row ? rows : 1;
    }
  };

  [[TENON_COLD]] size_t add(step made) {
    bool moves_across = false;
    for (int loop = 0; loop < made.at.strides.rank; ++loop) {
      (loop < inner_.rank ? made.along : made.across).push_back(made.at.strides[loop]);
      moves_across |= loop >= inner_.rank && made.at.strides[loop] != 0;
    }
    made.rank = made.varies                                        ? level::full
                : moves_across || made.kind == instruction::reduce ? level::row
                                                                   : level::uniform;
    made.is_dense = made.at.strides.rank > 0 && inner_.rank == 1 && made.along[0] == 1;
    made.has_no_gaps = made.is_dense;
    for (int loop = 0; loop < made.across.rank; ++loop)
      made.has_no_gaps &= made.across[loop] == columns * outer_.product(0, loop);
    made.is_fixed = made.kind <= instruction::literal && !moves_across;
    made.is_kept = made.kind == instruction::load && made.rank == level::full && moves_across && made.across[0] == 0;
    if (made.kind == instruction::map) {
      for (const size_t operand : made.operands)
        made.rank = steps_[operand].rank > made.rank ? steps_[operand].rank : made.rank;
    }
    const level wanted =
        made.kind == instruction::reduce || made.kind == instruction::accumulate ? level::full : made.rank;
    made.masks.push_back(-1);
    for (size_t& operand : made.operands) {
      const level given = steps_[operand].rank;
      const bool is_one_vector = given == level::uniform || (given == level::row && has_one_row_);
      const bool masks = made.kind == instruction::map && is_one_vector && made.body().granule > 1;
      made.masks.push_back(masks ? 0 : -1);
      if (given < wanted && !masks) operand = spread(operand, wanted);
    }
    if (made.kind == instruction::accumulate) made.target = sums.size(), sums.push_back(made);
    if (made.kind == instruction::store && made.rank == level::full && made.is_dense) {
      step& value = steps_[made.operands[0]];
      if (value.kind == instruction::map && !value.spreads && value.target == 0) value.target = steps_.size();
    }
    steps_.push_back(made);
    return steps_.size() - 1;
  }

  [[TENON_COLD]] size_t spread(size_t operand, level rank) {
    for (size_t place = operand; place < steps_.size(); ++place) {
      if (steps_[place].spreads && steps_[place].operands[0] == operand && steps_[place].rank == rank) return place;
    }
    step made{{instruction::map, steps_[operand].element, {&operand, 1}}, true, rank};
    made.is_fixed = steps_[operand].is_fixed;
    steps_.push_back(made);
    return steps_.size() - 1;
  }

  /// A register is used again once its last reader has run, and by that reader if their elements have one size. The
  /// steps that may overtake deferred ones have their own.
  [[TENON_COLD]] void assign_registers() {
    const vector<size_t> last_read(steps_.size());
    for (size_t place = 0; place < steps_.size(); ++place) {
      for (const size_t operand : steps_[place].operands) last_read[operand] = place;
    }
    scratch_bytes = static_cast<size_t>(round_up(static_cast<int64_t>(steps_.size() * sizeof(void*)), 64));
    const auto bytes_of = [&](const step& own) {
      return static_cast<size_t>(round_up(
          (own.rank == level::uniform || (own.rank == level::row && has_one_row_) ? padding : block_ + padding) *
              own.element.size,
          64));
    };
    vector<size_t> idle;  // steps whose registers are free
    for (size_t place = 0; place < steps_.size(); ++place) {
      step& own = steps_[place];
      const auto release = [&] {
        for (const size_t operand : own.operands) {
          if (last_read[operand] == place && !steps_[operand].is_fixed && !steps_[operand].is_kept &&
              !idle.contains(operand))
            idle.push_back(operand);
        }
      };
      const bool in_place = own.kind == instruction::map && !own.spreads;
      if (in_place) release();
      size_t found = own.is_fixed || own.kind == instruction::load || own.rank != level::full ? 0 : idle.size();
      while (found > 0 &&
             !(steps_[idle[found - 1]].rank == own.rank && steps_[idle[found - 1]].element.size == own.element.size))
        --found;
      if (own.kind < instruction::store)
        own.home =
            found > 0 ? steps_[idle[found - 1]].home : std::exchange(scratch_bytes, scratch_bytes + bytes_of(own));
      if (own.kind < instruction::store && found > 0) idle.erase(found - 1);
      if (!in_place) release();
    }
  }

  [[TENON_COLD]] void join_arithmetic() {
    const vector<size_t> uses(steps_.size());
    for (const step& each : steps_) {
      for (const size_t operand : each.operands) ++uses[operand];
    }
    step* last = nullptr;
    for (size_t place = 0; place < steps_.size(); ++place) {
      step& own = steps_[place];
      const bool is_map = own.kind == instruction::map;
      if (own.kind <= instruction::literal || (is_map && own.rank != level::full)) continue;
      step* const before = std::exchange(last, nullptr);
      if (!is_map || own.spreads || own.body().kind == arithmetic::none) continue;
      const size_t held = before != nullptr ? static_cast<size_t>(before - steps_.data()) : place;
      const size_t first = own.operands[0] != held && own.operands.back() == held ? 1 : 0;
      const size_t second = own.operands.size() - 1 - first;
      if (before != nullptr) own.joined = std::exchange(before->joined, {}), before->is_deferred = true;
      if (own.operands[first] != held) {
        own.joined.push_back({arithmetic::load, own.operands[0], own.masks[1]});
      } else if (uses[held] == 1) {
        own.joined.pop_back();
      }
      arithmetic kind = own.body().kind;
      if (first == 1 && kind == arithmetic::subtract) kind = arithmetic::subtract_from;
      if (first == 1 && kind == arithmetic::divide) kind = arithmetic::divide_into;
      own.joined.push_back({kind, own.operands[second], own.masks[1 + second]});
      own.joined.push_back({arithmetic::store, place});
      last = &own;
    }
  }

  /// Where a load or a store finds the first cell of a row of the block.
  [[nodiscard]] std::byte* address(const step& own, const block& at, int64_t row) const {
    int64_t offset = own.at.offset;
    if (own.has_no_gaps)
      return static_cast<std::byte*>(at.addresses[own.address]) + (offset + row * columns) * own.element.size;
    for (int loop = 0; loop + 1 < outer_.rank; row /= outer_[loop++]) offset += row % outer_[loop] * own.across[loop];
    return static_cast<std::byte*>(at.addresses[own.address]) +
           (offset + row * own.across[outer_.rank - 1]) * own.element.size;
  }

  /// The memory of a whole block, if it can serve as a register.
  [[nodiscard]] std::byte* in_memory(const step& own, const block& at) const {
    const bool reads_on = at.may_read_on && own.kind == instruction::load && own.has_no_gaps;
    const bool fits = own.is_dense && (at.rows * at.columns % padding == 0 || reads_on) &&
                      (at.rows == 1 || (own.has_no_gaps && columns == at.columns));
    return fits ? address(own, at, at.row) + at.column * own.element.size : nullptr;
  }

  /// Loads or stores a register.
  [[gnu::noinline]] void transfer(const step& own, const block& at, std::byte* cells) const {
    const int size = own.element.size;
    const auto copy = [&](std::byte* memory, int64_t stride, int64_t count) {
      own.kind == instruction::load ? copy_run(cells, 1, memory, stride, count, size)
                                    : copy_run(memory, stride, cells, 1, count, size);
      cells += count * size;
    };
    if (own.rank == level::uniform) return copy(address(own, at, 0), 0, 1);
    if (own.rank == level::row) {
      for (run_cursor row(outer_, at.row, at.row + at.rows); row.length() > 0; row.advance(row.length())) {
        copy(static_cast<std::byte*>(at.addresses[own.address]) + (own.at.offset + row.offset(own.across)) * size,
             own.across[0], row.length());
      }
      return;
    }
    if (own.has_no_gaps && columns == at.columns) return copy(address(own, at, at.row), 1, at.rows * at.columns);
    for (int64_t row = at.row, count = 0; inner_.rank == 1 && row < at.row + at.rows; row += count) {
      count = at.rows == 1 ? 1 : lesser(outer_[0] - row % outer_[0], at.row + at.rows - row);
      const strided_rows memory{address(own, at, row) + at.column * own.along[0] * size, own.along[0], own.across[0]};
      const strided_rows held{cells, 1, at.columns};
      own.kind == instruction::load ? copy_rows(held, memory, count, at.columns, size)
                                    : copy_rows(memory, held, count, at.columns, size);
      cells += count * at.columns * size;
    }
    for (int64_t row = at.row; inner_.rank > 1 && row < at.row + at.rows; ++row) {
      std::byte* const start = address(own, at, row);
      for (run_cursor cell(inner_, at.column, at.column + at.columns); cell.length() > 0; cell.advance(cell.length())) {
        copy(start + cell.offset(own.along) * size, own.along[0], cell.length());
      }
    }
  }

  static void pad(std::byte* cells, int64_t count, int size) {
    if (count % padding != 0)
      repeat(cells + count * size, cells + (count - 1) * size, 1, padding - count % padding, size);
  }

  [[nodiscard]] look_ahead next_block(const block& at) const {
    look_ahead ahead;
    for (const size_t place : streams_) {
      const step& own = steps_[place];
      ahead.next[ahead.count++] = at.column + at.columns < columns
                                      ? address(own, at, at.row) + (at.column + at.columns) * own.element.size
                                      : address(own, at, lesser(at.row + at.rows, rows - 1));
      ahead.rate = divide_up(at.rows * at.columns * own.element.size, passes_);
    }
    return ahead;
  }

  /// Whether this block and the one before it lie in one run of the innermost loop over rows.
  [[nodiscard]] bool repeats_block(const block& at) const {
    const int64_t place = at.row % outer_[0];
    return place >= at.most_rows && place + at.rows <= outer_[0];
  }

  void run_block(const block& at) const {
    look_ahead ahead = next_block(at);
    for (size_t place = 0; place < steps_.size(); ++place) {
      const step& own = steps_[place];
      if (!at.is_first && (own.is_fixed || (own.is_kept && repeats_block(at)))) continue;
      const int size = own.element.size;
      const int64_t count = at.count(own.rank);
      std::byte* const first = own.operands.empty() ? nullptr : at.registers[own.operands[0]];
      std::byte*& out = at.registers[place] = at.scratch + own.home;
      if (own.spreads) {
        const int64_t sources = at.count(steps_[own.operands[0]].rank);
        repeat(out, first, sources, count / sources, size);
      } else if (own.kind == instruction::map) {
        if (std::byte* const memory = own.target != 0 ? in_memory(steps_[own.target], at) : nullptr) out = memory;
        if (own.is_deferred) continue;
        if (own.joined.size() > 3) {
          own.body().accumulate(own.joined, at.registers, round_up(count, padding), ahead);
          continue;
        }
        if (own.rank == level::full) ahead.advance(pass_cost);
        void* data[most_operands];
        data[0] = out;
        for (size_t operand = 0; operand < own.operands.size(); ++operand)
          data[1 + operand] = at.registers[own.operands[operand]];
        own.body().run(own.op.attributes(), data, own.masks.data(), round_up(count, padding));
        continue;
      } else if (own.kind == instruction::load) {
        if (std::byte* const memory = in_memory(own, at)) {
          out = memory;
          continue;
        }
        transfer(own, at, out);
      } else if (own.kind == instruction::literal) {
        std::memcpy(out, &own.bits, sizeof own.bits);
      } else if (own.kind == instruction::store) {
        if (first != in_memory(own, at)) transfer(own, at, first);
        continue;
      } else if (own.kind == instruction::reduce) {
        static_cast<const reduction_body*>(own.loops)->along_rows(first, at.rows, at.columns, own.divisor, out);
      } else {
        const int64_t bytes = columns * greater(size, sizeof(float));
        std::byte* const totals = at.partial + static_cast<int64_t>(own.target) * at.pitch + at.part * bytes;
        if (at.is_first) std::memset(totals, 0, static_cast<size_t>(bytes));
        static_cast<const reduction_body*>(own.loops)->add_rows(first, at.rows, at.columns, totals);
        continue;
      }
      pad(out, count, size);
    }
  }

  bool has_one_row_;
  bool takes_vectors_ = true;  ///< no loop over a block takes numbers, as a user's may
  int64_t block_;
  axes inner_;
  axes outer_;
  vector<step> steps_;
  vector<size_t> streams_;  ///< the steps that run through memory
  int64_t passes_ = 1;      ///< about what a block costs, likewise
};

}  // namespace tenon::detail::cpu
