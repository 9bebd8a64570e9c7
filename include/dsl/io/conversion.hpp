#pragma once

#include "../core/memory.hpp"
#include "stored_type.hpp"

namespace tenon::detail {

constexpr void swap_axes(geometry& layout, int a, int b) {
  std::swap(layout.extents[a], layout.extents[b]);
  std::swap(layout.strides[a], layout.strides[b]);
}

/// A row-major array of these extents, seen with its last two axes swapped if it is to be `transposed`.
constexpr geometry seen_as(const axes& extents, bool transposed) {
  geometry layout = laid_out<row_major>(extents);
  if (transposed) swap_axes(layout, extents.rank - 2, extents.rank - 1);
  return layout;
}

/// Takes the elements of an array in row-major order, and writes each in another type to its place in `target`.
class conversion {
 public:
  conversion(const stored_type& from, const stored_type& to, void* target, const geometry& places)
      : from_(from), to_(to), target_(static_cast<std::byte*>(target)), places_(places) {}

  /// A byte may be no valid bool, so those are always looked at.
  [[nodiscard]] bool is_copy() const {
    return &from_ == &to_ && &to_ != &stored_type_of(typeid(bool)) &&
           places_.addresses_like(laid_out<row_major>(places_.extents));
  }

  /// Returns false if one of them doesn't fit.
  bool next(const void* elements, int64_t count) {
    for (const auto* item = static_cast<const std::byte*>(elements); count > 0; --count, item += from_.size) {
      if (!to_.narrow(from_.widen(item), target_ + offset_ * to_.size)) return false;
      for (int axis = places_.rank() - 1; axis >= 0; --axis) {
        offset_ += places_.strides[axis];
        if (++index_[axis] < places_.extents[axis]) break;
        offset_ -= std::exchange(index_[axis], 0) * places_.strides[axis];
      }
    }
    return true;
  }

 private:
  const stored_type& from_;
  const stored_type& to_;
  std::byte* target_;
  geometry places_;
  axes index_;
  int64_t offset_ = 0;
};

}  // namespace tenon::detail
