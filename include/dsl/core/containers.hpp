#pragma once

#include <cstddef>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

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

/// A block of `bytes` that starts with the `used` bytes of `old`, which is freed.
[[gnu::noinline]] inline void* regrown(void* old, size_t used, size_t bytes) {
  void* const fresh = ::operator new(bytes);
  if (used > 0) std::memcpy(fresh, old, used);
  ::operator delete(old);
  return fresh;
}

/// As std::vector.
template <class T>
class vector {
 public:
  vector() = default;

  [[gnu::noinline]] explicit vector(size_t count) : vector() {
    items_ = block_for(room_ = count);
    for (; count_ < count; ++count_) new (items_ + count_) T();
  }

  [[gnu::noinline]] vector(const T* first, size_t count) : vector() {
    items_ = block_for(room_ = count);
    for (; count_ < count; ++count_) new (items_ + count_) T(first[count_]);
  }

  vector(const vector& other) : vector(other.items_, other.count_) {}
  vector(vector&& other) noexcept : items_(other.items_), count_(other.count_), room_(other.room_) {
    other.items_ = nullptr;
    other.count_ = other.room_ = 0;
  }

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

  [[gnu::noinline]] ~vector() {
    for (size_t place = count_; place > 0; --place) items_[place - 1].~T();
    ::operator delete(items_);
  }

  [[gnu::noinline]] T& push_back(T item) {
    if (count_ == room_) {
      if constexpr (std::is_trivially_copyable_v<T>) {
        items_ = static_cast<T*>(regrown(items_, bytes_for(count_), bytes_for(2 * room_ + 4)));
      } else {
        T* const fresh = block_for(2 * room_ + 4);
        for (size_t place = 0; place < count_; ++place) {
          new (fresh + place) T(static_cast<T&&>(items_[place]));
          items_[place].~T();
        }
        ::operator delete(items_);
        items_ = fresh;
      }
      room_ = 2 * room_ + 4;
    }
    return *new (items_ + count_++) T(static_cast<T&&>(item));
  }

  void pop_back() { items_[--count_].~T(); }

  /// Moves the items from `place` on back by one.
  void insert(size_t place, T item) {
    push_back(item);
    for (size_t later = count_ - 1; later > place; --later) items_[later] = static_cast<T&&>(items_[later - 1]);
    items_[place] = static_cast<T&&>(item);
  }

  void erase(size_t place) {
    for (; place + 1 < count_; ++place) items_[place] = static_cast<T&&>(items_[place + 1]);
    pop_back();
  }

  [[nodiscard]] T* data() const { return items_; }
  [[nodiscard]] size_t size() const { return count_; }
  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] T* begin() const { return items_; }
  [[nodiscard]] T* end() const { return items_ + count_; }
  [[nodiscard]] T& back() const { return items_[count_ - 1]; }
  T& operator[](size_t place) const { return items_[place]; }

  [[nodiscard]] bool contains(const T& wanted) const {
    bool found = false;
    for (size_t place = 0; place < count_; ++place) found |= items_[place] == wanted;
    return found;
  }

 private:
  static size_t bytes_for(size_t count) {
    static_assert(alignof(T) <= alignof(std::max_align_t));
    return count * sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  }
  static T* block_for(size_t count) { return static_cast<T*>(::operator new(bytes_for(count))); }

  T* items_ = nullptr;
  size_t count_ = 0;
  size_t room_ = 0;
};

}  // namespace tenon::detail
