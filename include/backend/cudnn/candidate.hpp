#pragma once

#include <functional>
#include <vector>

#include "../kernel.hpp"

namespace tenon::detail::gpu {

/// One way to do a step: a cuDNN engine or algorithm, or a cuBLASLt kernel.
struct candidate {
  /// It is the same in every process with this GPU and library, so a file can keep it.
  std::string name;
  /// Null if the library turns it down after all.
  std::function<launcher_ptr()> build;
};

/// Best first, by the library's heuristics.
using candidates = std::vector<candidate>;

}  // namespace tenon::detail::gpu
