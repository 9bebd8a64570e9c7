#pragma once

#include "../../../dsl/core/axes.hpp"

// What an op's table has for the evaluator of fused regions: its loops over blocks that are in the cache.
namespace tenon::detail::cpu {

struct map_body {
  /// `data` has the target first. It rounds the count up to whole granules. If those are vectors, an operand whose mask
  /// is 0, rather than -1, is one vector that stands for all.
  void (*run)(const void* op, void* const* data, const int64_t* masks, int64_t count);
  int64_t granule;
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
