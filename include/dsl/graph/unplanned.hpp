#pragma once

#include "../core/concepts.hpp"
#include "../core/memory.hpp"
#include "../core/shape.hpp"

// Outside a program, an expression over a few small static tensors on the host stays a tree of types, like an
// element-wise chain. It is evaluated on the stack, with no graph, no plan and no allocation.
namespace tenon::detail {

/// Its specialisation for a backend has `static void write(const X&, T* out)`, which writes in row-major order.
template <class Backend>
struct unplanned_kernels;

/// What evaluating X so would take.
struct unplanned_cost {
  /// A named expression is computed once for each use, so a tree must stay small.
  [[nodiscard]] constexpr bool is_low() const { return is_possible && tensors <= 8 && bytes <= 256 << 10; }

  constexpr unplanned_cost operator+(const unplanned_cost& other) const {
    return {is_possible && other.is_possible, has_other_ops || other.has_other_ops, tensors + other.tensors,
            bytes + other.bytes};
  }

  bool is_possible = false;
  bool has_other_ops = false;  ///< than element-wise ones
  int64_t tensors = 0;
  int64_t bytes = 0;  ///< of the stack
};

template <class T>
constexpr unplanned_cost cost_of_array(const axes& extents, int64_t most) {
  bool fits = std::is_floating_point_v<T>;
  for (const int64_t extent : extents) fits &= extent > 0 && extent <= most;
  fits = fits && extents.product() <= most;
  return {fits, false, 0, fits ? extents.product() * int64_t{sizeof(T)} : 0};
}

template <class Shape>
bool has_row_major(const geometry& layout) {
  static constexpr geometry wanted = laid_out<row_major>(static_extents<Shape>);
  return [&]<int... Axis>(std::integer_sequence<int, Axis...> /*axes*/) {
    return layout.rank() == Shape::rank &&
           ((layout.extents[Axis] == wanted.extents[Axis] &&
             (wanted.extents[Axis] == 1 || layout.strides[Axis] == wanted.strides[Axis])) &&
            ...);
  }
  (std::make_integer_sequence<int, Shape::rank>{});
}

/// Calls `function(place in row-major order, offset under these strides)` for each element.
template <class Shape, int Axis = 0>
void for_each_offset(const axes& strides, const auto& function, int64_t place = 0, int64_t offset = 0) {
  if constexpr (Axis == Shape::rank) {
    function(place, offset);
  } else {
    constexpr int64_t extent = static_extents<Shape>[Axis];
    for (int64_t index = 0; index < extent; ++index)
      for_each_offset<Shape, Axis + 1>(strides, function, place * extent + index, offset + index * strides[Axis]);
  }
}

/// Of a row-major array that is repeated along its axes of 1, and along leading ones up to this rank.
constexpr axes broadcast_strides(const axes& extents, int rank) {
  axes strides{rank};
  for (int axis = 0; axis < extents.rank; ++axis)
    strides[rank - extents.rank + axis] = extents[axis] == 1 ? 0 : extents.product(axis + 1, extents.rank);
  return strides;
}

template <class T>
region region_over(const T* items, const axes& extents) {
  return {const_cast<T*>(items), laid_out<row_major>(extents), sizeof(T), host, {}, true};
}

inline constexpr int64_t most_unplanned_elements = int64_t{128} * 128;

template <class X>
inline constexpr unplanned_cost cost_unplanned{};

template <Stored X>
inline constexpr unplanned_cost cost_unplanned<X> = cost_of_array<element_t<X>>(static_extents<shape_t<X>>,
                                                                                most_unplanned_elements) +
                                                    unplanned_cost{std::is_same_v<backend_t<X>, backend::eigen_t>,
                                                                   false, 1};

/// A tensor under such an op. It has only what the type doesn't say, since copying a whole region would take longer
/// than a small product.
template <class T, class Shape>
struct small_leaf {
  using value_type = T;
  using shape_type = Shape;
  using context_type = context<backend::eigen_t, stage::plain>;
  static constexpr unplanned_cost unplanned =
      cost_of_array<T>(static_extents<Shape>, most_unplanned_elements) + unplanned_cost{true, false, 1};

  explicit small_leaf(const region& whole)
      : data(static_cast<T*>(whole.data)),
        is_dense(has_row_major<Shape>(whole.layout)),
        is_local(whole.is_local),
        owner(whole.owner) {
    if (!is_dense && whole.layout.extents != static_extents<Shape>)
      fail<error>({"a tensor was used after it was moved from"});
    for (int axis = 0; axis < Shape::rank; ++axis) strides[axis] = whole.layout.strides[axis];
  }

  small_leaf(const small_leaf&) = default;
  small_leaf(small_leaf&& other) noexcept
      : data(std::exchange(other.data, nullptr)),
        is_dense(std::exchange(other.is_dense, false)),
        is_local(other.is_local),
        owner(std::move(other.owner)) {
    std::copy_n(other.strides, Shape::rank, strides);
  }
  small_leaf& operator=(const small_leaf&) = default;
  ~small_leaf() = default;

  [[nodiscard]] region as_region() const {
    if (data == nullptr) fail<error>({"an expression was used after it was moved from"});
    geometry layout{static_extents<Shape>, {Shape::rank}};
    std::copy_n(strides, Shape::rank, layout.strides.items);
    return {data, layout, sizeof(T), host, owner, is_local};
  }

  T* data;
  bool is_dense;
  bool is_local;
  shared<block> owner;
  int64_t strides[Shape::rank + 1];
};

template <class X>
auto shrunk(const X& x) {
  if constexpr (Stored<X>) {
    return small_leaf<element_t<X>, shape_t<X>>(access::contents(x));
  } else {
    return x;
  }
}

template <class X>
requires requires { X::unplanned; }
inline constexpr unplanned_cost cost_unplanned<X> = X::unplanned;

}  // namespace tenon::detail
