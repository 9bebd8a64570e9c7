#pragma once

#include <mutex>

#include "compiler.hpp"
#include "containers.hpp"
#include "system.hpp"

namespace tenon::detail {

/// Keeps a list of the live objects that derive from it. Each `Kind`, a number, has a list of its own.
template <int Kind>
class TENON_DETAIL_ONE_PER_PROCESS listed {
 public:
  [[gnu::noinline]] listed() noexcept {
    // A child process must not inherit the mutex from a thread that it doesn't have.
    [[maybe_unused]] static const int once =
        on_fork([] { mutex().lock(); }, [] { mutex().unlock(); }, [] { mutex().unlock(); });
    const std::lock_guard lock(mutex());
    next_ = std::exchange(head, this);
    if (next_ != nullptr) next_->link_ = &next_;
  }
  listed(const listed&) = delete;
  listed& operator=(const listed&) = delete;

  [[gnu::noinline]] ~listed() {
    const std::lock_guard lock(mutex());
    *link_ = next_;
    if (next_ != nullptr) next_->link_ = link_;
  }

  template <class Function>
  static void for_each(Function function) {
    const std::lock_guard lock(mutex());
    for (listed* each = head; each != nullptr; each = each->next_) function(*each);
  }

 private:
  /// On Windows a mutex has a constructor, which the compiled runtime must not run before it knows the processor.
  static std::mutex& mutex() {
    static std::mutex only;
    return only;
  }

  static inline listed* head = nullptr;

  mutable listed* next_ = nullptr;
  mutable listed** link_ = &head;  ///< what points to this one
};

using listed_holder = listed<0>;
using listed_claim = listed<1>;

}  // namespace tenon::detail
