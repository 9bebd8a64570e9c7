#pragma once

#include <functional>
#include <vector>

#include "../../interface/kernel.hpp"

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

/// The same candidates, each inside another launcher.
inline candidates wrapped(candidates list, const std::function<launcher_ptr(launcher_ptr)>& wrap) {
  for (candidate& option : list) {
    option.build = [inner = option.build, wrap]() -> launcher_ptr {
      launcher_ptr built = inner();
      return built ? wrap(built) : built;
    };
  }
  return list;
}

}  // namespace tenon::detail::gpu
