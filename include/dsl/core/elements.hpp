#pragma once

#include <span>

#include "concepts.hpp"

namespace tenon::detail {

TENON_DETAIL_RULE(index_count, ==, "indexing: give one index for each axis");

/// Counts a negative axis or index from the end.
constexpr int64_t from_front(int64_t position, int64_t count) { return position < 0 ? position + count : position; }

/// What tensors and views share: their extents, and access to their elements. `T` is const in a read-only view.
template <class T, class Shape, class Backend>
class elements {
 public:
  using value_type = std::remove_const_t<T>;
  using shape_type = Shape;
  using backend_type = Backend;
  using context_type = context<Backend, stage::plain>;

  static constexpr int rank = Shape::rank;

  [[nodiscard]] int64_t extent(int axis) const { return contents_.layout.extents[checked_axis(axis)]; }
  [[nodiscard]] int64_t stride(int axis) const { return contents_.layout.strides[checked_axis(axis)]; }
  [[nodiscard]] int64_t size() const { return contents_.layout.size(); }

  /// The only element. On the GPU it waits for the program that wrote it.
  [[nodiscard]] value_type item() const { return item_of(*this); }

 protected:
  explicit elements(region contents) : contents_(std::move(contents)) {}

  [[nodiscard]] T* first() const {
    contents_.check_not_captured();
    return static_cast<T*>(contents_.data);
  }

  template <class... Index>
  [[nodiscard]] T& at(Index... index) const {
    require_host();
    expect<index_count, sizeof...(index), rank>();
    const axes position = axes_of(index...);
    const geometry& layout = contents_.layout;
    int64_t offset = 0;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t place = from_front(position[axis], layout.extents[axis]);
      if (place < 0 || place >= layout.extents[axis]) {
        fail<shape_error>({"indexing: index ", position[axis], " is outside axis ", axis, " of ", layout.extents});
      }
      offset += place * layout.strides[axis];
    }
    return first()[offset];
  }

  [[nodiscard]] std::span<T> all() const {
    require_host();
    if (!is_dense(contents_.layout)) fail<shape_error>({"span: this view has gaps or repeats; copy it to a tensor"});
    return {first(), static_cast<size_t>(size())};
  }

  region contents_;

 private:
  friend struct access;

  static void require_host() {
    static_assert(std::is_same_v<Backend, backend::eigen_t>,
                  "these elements are on the GPU: use to(backend::eigen, t)");
  }

  static int checked_axis(int axis) {
    if (axis < -rank || axis >= rank) fail<shape_error>({"axis ", axis, " is outside a tensor of rank ", rank});
    return static_cast<int>(from_front(axis, rank));
  }
};

}  // namespace tenon::detail
