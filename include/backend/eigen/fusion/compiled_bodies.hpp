#pragma once

#include "../../../dsl/core/axes.hpp"
#include "../../../dsl/core/containers.hpp"

// What an op's table has for the evaluator of fused regions: its loops over blocks that are in the cache.
namespace tenon::detail::cpu {

/// These cost less than a pass through L1, so a row of them in `float` runs on an accumulator.
enum class arithmetic { none, add, subtract, multiply, divide, negate, subtract_from, divide_into, load, store };

struct accumulator_step {
  arithmetic kind;
  size_t operand;     ///< a register of the evaluator
  int64_t mask = -1;  ///< as in a `map_body`
};

/// Only a block's first and last steps meet memory, so each step between asks for some lines of the next block.
struct look_ahead {
  static constexpr size_t most = 8;

  void advance(int64_t steps) {
    for (due += steps * rate; due - done >= 256; done += 256) {
      for (size_t place = 0; place < count; ++place) {
        for (int64_t line = 0; line < 256; line += 64) __builtin_prefetch(next[place] + done + line);
      }
    }
  }

  size_t count = 0;
  int64_t rate = 0;  ///< bytes for each step
  int64_t due = 0;
  int64_t done = 0;
  const std::byte* next[most]{};
};

struct map_body {
  /// `data` has the target first. It rounds the count up to whole granules. If those are vectors, an operand whose mask
  /// is 0, rather than -1, is one vector that stands for all.
  void (*run)(const void* op, void* const* data, const int64_t* masks, int64_t count);
  int64_t granule;
  arithmetic kind = arithmetic::none;
  void (*accumulate)(span<const accumulator_step>, std::byte* const* registers, int64_t count, look_ahead&) = nullptr;
};

struct reduction_body {
  void (*along_rows)(const void* x, int64_t rows, int64_t columns, int64_t divisor, void* out);
  // These two are for sums. Partial ones are in the type that is computed in.
  void (*add_rows)(const void* x, int64_t rows, int64_t columns, void* partial) = nullptr;
  /// Adds up [parts, columns], for each column or `to_one` number.
  void (*add_parts)(const void* partial, int64_t parts, int64_t columns, int64_t divisor, bool to_one,
                    void* out) = nullptr;
};

}  // namespace tenon::detail::cpu
