#pragma once

#include <cstddef>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

#include "compiler.hpp"

// Every file that makes a program compiles the planner. With the standard containers and smart pointers, two thirds of
// the functions compiled there were theirs: about 130 for each element type of std::vector. These need about six.
namespace tenon::detail {

using std::size_t;

/// As std::span.
template <class T>
class span {
 public:
  constexpr span() = default;
  constexpr span(T* first, size_t count) : first_(first), count_(count) {}
  template <size_t Count>
  constexpr span(T (&items)[Count]) : first_(items), count_(Count) {}
  template <class Items>  // NOLINTBEGIN(bugprone-forwarding-reference-overload): for a span it does what a copy does
  requires std::is_convertible_v<decltype(std::declval<Items&>().data()), T*>
  constexpr span(Items&& items) : first_(items.data()), count_(items.size()) {}
  // NOLINTEND(bugprone-forwarding-reference-overload)

  [[nodiscard]] constexpr T* data() const { return first_; }
  [[nodiscard]] constexpr size_t size() const { return count_; }
  [[nodiscard]] constexpr bool empty() const { return count_ == 0; }
  [[nodiscard]] constexpr T* begin() const { return first_; }
  [[nodiscard]] constexpr T* end() const { return first_ + count_; }
  constexpr T& operator[](size_t place) const { return first_[place]; }

 private:
  T* first_ = nullptr;
  size_t count_ = 0;
};

/// What a `vector` holds. The items that are plain bytes share these functions, whatever their type.
struct vector_memory {
  /// Room for `count` items, which get the bytes of `first`, or else zeros.
  TENON_LINKED void start_with(const void* first, size_t count, size_t size) {
    items_ = ::operator new(count* size);
    count_ = room_ = count;
    if (count > 0) first != nullptr ? std::memcpy(items_, first, count * size) : std::memset(items_, 0, count * size);
  }

  TENON_LINKED void* append(const void* item, size_t size) {
    if (count_ == room_) {
      void* const fresh = ::operator new((2 * room_ + 4) * size);
      if (count_ > 0) std::memcpy(fresh, items_, count_ * size);
      ::operator delete(std::exchange(items_, fresh));
      room_ = 2 * room_ + 4;
    }
    return std::memcpy(static_cast<std::byte*>(items_) + count_++ * size, item, size);
  }

  void* items_ = nullptr;
  size_t count_ = 0;
  size_t room_ = 0;
};

/// As std::vector.
template <class T>
class vector : vector_memory {
 public:
  vector() = default;

  explicit vector(size_t count) : vector() {
    if constexpr (std::is_scalar_v<T>) {
      start_with(nullptr, count, bytes_for(1));
    } else {
      fill(count);
    }
  }

  vector(const T* first, size_t count) : vector() {
    if constexpr (std::is_trivially_copyable_v<T>) {
      start_with(static_cast<const void*>(first), count, bytes_for(1));
    } else {
      copy(first, count);
    }
  }

  vector(const vector& other) : vector(other.data(), other.count_) {}
  vector(vector&& other) noexcept : vector_memory(other) { static_cast<vector_memory&>(other) = {}; }

  // Not one operator that takes a value: GCC then makes the copy assignment of a struct that has a vector noexcept.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies first
  [[gnu::noinline]] vector& operator=(const vector& other) {
    *this = vector(other);
    return *this;
  }
  vector& operator=(vector&& other) noexcept {
    vector taken(static_cast<vector&&>(other));
    this->~vector();
    new (this) vector(static_cast<vector&&>(taken));
    return *this;
  }

  ~vector() {
    if constexpr (std::is_trivially_destructible_v<T>) {
      ::operator delete(items_);
    } else {
      destroy();
    }
  }

  T& push_back(T item) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      return *static_cast<T*>(append(static_cast<const void*>(&item), bytes_for(1)));
    } else {
      return move_in(item);
    }
  }

  void pop_back() { data()[--count_].~T(); }

  /// Moves the items from `place` on back by one.
  void insert(size_t place, T item) {
    push_back(item);
    for (size_t later = count_ - 1; later > place; --later) data()[later] = static_cast<T&&>(data()[later - 1]);
    data()[place] = static_cast<T&&>(item);
  }

  void erase(size_t place) {
    for (; place + 1 < count_; ++place) data()[place] = static_cast<T&&>(data()[place + 1]);
    pop_back();
  }

  [[nodiscard]] T* data() const { return static_cast<T*>(items_); }
  [[nodiscard]] size_t size() const { return count_; }
  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + count_; }
  [[nodiscard]] T& back() const { return data()[count_ - 1]; }
  T& operator[](size_t place) const { return data()[place]; }

  [[nodiscard]] bool contains(const T& wanted) const {
    bool found = false;
    for (size_t place = 0; place < count_; ++place) found |= data()[place] == wanted;
    return found;
  }

 private:
  static size_t bytes_for(size_t count) {
    static_assert(alignof(T) <= alignof(std::max_align_t));
    return count * sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  }
  static void* block_for(size_t count) { return ::operator new(bytes_for(count)); }

  [[gnu::noinline]] void fill(size_t count) {
    items_ = block_for(room_ = count);
    for (; count_ < count; ++count_) new (end()) T();
  }

  [[gnu::noinline]] void copy(const T* first, size_t count) {
    items_ = block_for(room_ = count);
    for (; count_ < count; ++count_) new (end()) T(first[count_]);
  }

  [[gnu::noinline]] void destroy() noexcept {
    while (count_ > 0) pop_back();
    ::operator delete(items_);
  }

  [[gnu::noinline]] T& move_in(T& item) {
    if (count_ == room_) {
      vector larger;
      larger.items_ = block_for(larger.room_ = 2 * room_ + 4);
      for (T& old : *this) larger.move_in(old);
      std::swap<vector_memory>(*this, larger);
    }
    new (end()) T(static_cast<T&&>(item));
    return data()[count_++];
  }
};

}  // namespace tenon::detail
