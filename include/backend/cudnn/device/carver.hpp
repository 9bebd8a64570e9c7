#pragma once

#include "../../../dsl/runtime/arena.hpp"

namespace tenon::detail::gpu {

/// Hands out the parts of a workspace, or from null counts their bytes.
class carver {
 public:
  explicit carver(void* start = nullptr) : start_(static_cast<std::byte*>(start)) {}

  void* take(size_t bytes) {
    const size_t offset =
        std::exchange(used, used + static_cast<size_t>(round_up(static_cast<int64_t>(bytes), arena_alignment)));
    return start_ != nullptr ? start_ + offset : nullptr;
  }

  size_t used = 0;

 private:
  std::byte* start_;
};

}  // namespace tenon::detail::gpu
