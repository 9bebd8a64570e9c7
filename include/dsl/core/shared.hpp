#pragma once

#include <atomic>
#include <cstddef>

namespace tenon::detail {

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
    if (subject_ != nullptr) subject_->owners_.fetch_add(1, std::memory_order_relaxed);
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
    if (subject_ != nullptr && subject_->owners_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete subject_;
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
