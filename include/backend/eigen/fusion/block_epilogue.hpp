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
  virtual void run(interval rows, interval columns, int member) const = 0;

 protected:
  ~block_epilogue() = default;
};

/// A kernel that runs such a region on each block that it has finished, while that is still in the cache.
class blockwise_launcher : public launcher {
 public:
  const block_epilogue* after = nullptr;
  int members = 1;  ///< of its team
};

}  // namespace tenon::detail::cpu
