#pragma once

#include "../../interface/kernel.hpp"

namespace tenon::detail::cpu {

struct interval {
  int64_t first;
  int64_t end;
};

/// A fused region over the output of a product or a convolution, seen as a matrix whose rows are pixels.
class block_epilogue {
 public:
  virtual void run(const buffers& data, interval rows, interval columns, int member) const = 0;

 protected:
  ~block_epilogue() = default;
};

/// How the rows of a convolution's output lie over those of its input.
struct row_window {
  /// The rows of an input of this height that some of the output's read.
  [[nodiscard]] interval under(interval rows, int64_t height) const {
    const auto inside = [&](int64_t row) { return lesser(greater(row, 0), height); };
    return {inside(rows.first * stride - before), inside((rows.end - 1) * stride - before + reach)};
  }

  int64_t reach = 0;
  int64_t stride = 1;
  int64_t before = 0;
};

/// A kernel that runs such a region on each block that it has finished, while that is still in the cache.
class blockwise_launcher : public launcher {
 public:
  /// Does some rows of one image on the calling thread, and touches no others than those and the ones `under` them.
  /// Threads may call it at once, each with a workspace of its own.
  virtual void run_rows(const buffers& /*data*/, int64_t /*image*/, interval /*rows*/) const {}

  const block_epilogue* after = nullptr;
  int members = 1;       ///< of its team
  row_window over_rows;  ///< it has no reach unless there is a `run_rows`
};

}  // namespace tenon::detail::cpu
