#pragma once

#include <mutex>

#include "compiler.hpp"
#include "containers.hpp"

namespace tenon::detail {

/// Keeps a list of the live objects that derive from it, so that those that lie inside another object can be found.
class listed {
 public:
  [[gnu::noinline]] listed() noexcept {
    const std::lock_guard lock(mutex);
    next_ = std::exchange(first, this);
    if (next_ != nullptr) next_->link_ = &next_;
  }
  listed(const listed&) = delete;
  listed& operator=(const listed&) = delete;

  [[gnu::noinline]] ~listed() {
    const std::lock_guard lock(mutex);
    *link_ = next_;
    if (next_ != nullptr) next_->link_ = link_;
  }

  [[gnu::cold]] static vector<const listed*> within(const void* object, size_t bytes) {
    const std::lock_guard lock(mutex);
    vector<const listed*> found;
    for (const listed* each = first; each != nullptr; each = each->next_) {
      if (reinterpret_cast<std::uintptr_t>(each) - reinterpret_cast<std::uintptr_t>(object) < bytes)
        found.push_back(each);
    }
    return found;
  }

 private:
  TENON_DETAIL_ONE_PER_PROCESS static inline std::mutex mutex;
  TENON_DETAIL_ONE_PER_PROCESS static inline listed* first = nullptr;

  mutable listed* next_ = nullptr;
  mutable listed** link_ = &first;  ///< what points to this one
};

}  // namespace tenon::detail
