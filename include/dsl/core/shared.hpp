#pragma once

#include <atomic>
#include <cstddef>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace tenon::detail {

/// `fetch_add`. Its lock takes longer than a small product, and is spared until the process starts a thread.
template <class T>
[[gnu::always_inline]] inline T add_to_count(std::atomic<T>& count, T step, std::memory_order order) {
#if __has_include(<sys/single_threaded.h>)
  if (__libc_single_threaded != 0) {
    const T before = count.load(std::memory_order_relaxed);
    count.store(before + step, std::memory_order_relaxed);
    return before;
  }
#endif
  return count.fetch_add(step, order);
}

/// The base of whatever `shared` points to.
class counted {
 public:
  counted() = default;
  counted(const counted&) = delete;
  counted& operator=(const counted&) = delete;
  virtual ~counted() = default;

  [[nodiscard]] int owner_count() const { return owners_.load(std::memory_order_acquire); }
  [[nodiscard]] bool has_one_owner() const { return owner_count() == 1; }

 private:
  friend class ownership;
  std::atomic<int> owners_ = 0;
};

/// All that a `shared` does, compiled once; see containers.hpp.
class ownership {
 public:
  ownership() = default;
  TENON_LINKED explicit ownership(counted* subject) noexcept : subject_(subject) {
    if (subject_ != nullptr) add_to_count(subject_->owners_, 1, std::memory_order_relaxed);
  }
  ownership(const ownership& other) noexcept : ownership(other.subject_) {}
  ownership(ownership&& other) noexcept : subject_(other.subject_) { other.subject_ = nullptr; }

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies first
  TENON_LINKED ownership& operator=(const ownership& other) noexcept { return *this = ownership(other); }
  TENON_LINKED ownership& operator=(ownership&& other) noexcept {
    ownership taken(static_cast<ownership&&>(other));
    counted* const old = subject_;
    subject_ = taken.subject_;
    taken.subject_ = old;
    return *this;
  }

  TENON_LINKED ~ownership() {
    if (subject_ != nullptr && add_to_count(subject_->owners_, -1, std::memory_order_acq_rel) == 1) delete subject_;
  }

  explicit operator bool() const { return subject_ != nullptr; }
  friend bool operator==(const ownership& a, const ownership& b) { return a.subject_ == b.subject_; }

 protected:
  counted* subject_ = nullptr;
};

/// As std::shared_ptr, for a T that derives from `counted`. It is made from the result of `new`.
template <class T>
class shared : public ownership {
 public:
  shared() = default;
  shared(std::nullptr_t /*none*/) {}
  shared(T* subject) : ownership(subject) {}

  [[nodiscard]] T* get() const { return static_cast<T*>(subject_); }
  T* operator->() const { return static_cast<T*>(subject_); }
  T& operator*() const { return *static_cast<T*>(subject_); }
};

}  // namespace tenon::detail
