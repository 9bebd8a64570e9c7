#pragma once

#include "op.hpp"

namespace tenon::detail {

/// Where the elements of a value lie, for each point of some loops.
struct placement {
  friend bool operator==(const placement&, const placement&) = default;

  int64_t offset = 0;
  axes strides{};
};

/// Of a dense value that has an element for each point of the loops from `first` to `end`.
[[TENON_COLD, gnu::noinline]] inline placement dense_over(const axes& loops, int first, int end, int64_t offset = 0) {
  placement at{offset, {loops.rank}};
  for (int loop = first; loop < end; ++loop) at.strides[loop] = loops[loop] > 1 ? loops.product(first, loop) : 0;
  return at;
}

struct instruction {
  enum kind_type {
    load,  ///< with an operand it gathers: that is an index, and one out of range gives zero
    literal,
    map,     ///< an element-wise op
    reduce,  ///< along each row
    store,
    accumulate,  ///< stores a reduction over the loops along which it doesn't move
  };

  kind_type kind;
  element_kind element;
  vector<size_t> operands{};  ///< earlier instructions
  operation op{};
  size_t address = 0;  ///< among the node's inputs and then its outputs
  placement at{};
  std::uint64_t bits = 0;
  int64_t divisor = 1;       ///< of a mean
  int64_t index_stride = 0;  ///< these two are of the axis that it gathers along
  int64_t index_bound = 0;
  bool is_total = false;  ///< it accumulates over all loops
  bool varies = false;    ///< along a row
};

/// Instructions that run at each point of some loops, which are listed innermost first.
struct fused_region {
  [[nodiscard]] int64_t columns() const { return loops.product(0, inner); }
  [[nodiscard]] int64_t rows() const { return loops.product(inner, loops.rank); }

  axes loops;
  int inner = 0;         ///< the loops along a row
  bool reduces = false;  ///< so a row must be done as one
  vector<instruction> code{};
  /// It has no rows, and accumulates over any loops by any reducer. Otherwise only sums are, over rows or over all.
  bool reduces_freely = false;
};

namespace op {

/// What `fuse_regions` makes of several nodes. The regions run in turn, and are the epilogue of `first` if there is
/// one. That op reads the first inputs, and writes the first output under its own layout.
struct fused {
  static constexpr op_traits traits{};

  /// The same for two that compute the same, or empty if that can't be told.
  [[nodiscard, TENON_COLD]] std::string signature() const {
    std::string all;
    for (const fused_region& region : regions) {
      all += text({region.loops, region.inner});
      for (const instruction& next : region.code) {
        if (first || (next.op && !next.op.is_comparable())) return "";
        all += text({";", int{next.kind}, name_of(next.element), next.address, next.at.strides, next.at.offset, ",",
                     next.bits, ",", next.index_stride, ",", next.index_bound, next.op ? next.op.signature() : ""});
        for (const size_t operand : next.operands) all += text({" ", operand});
      }
    }
    return all;
  }

  vector<fused_region> regions{};
  operation first{};
  size_t first_inputs = 0;
  geometry first_output{};
  size_t first_fused = 0;   ///< the ops that passes had given to that one
  bool keeps_first = true;  ///< something else reads what that op gives
};

}  // namespace op
}  // namespace tenon::detail
