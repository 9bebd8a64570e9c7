#pragma once

#include "tensor.hpp"

namespace tenon {

/// A tensor's interface over memory that the user owns and keeps alive. Assigning to it writes to that memory.
template <class T, class Shape, class Backend = backend::eigen_t>
class tensor_view : public detail::elements<T, Shape, Backend> {
  using base = detail::elements<T, Shape, Backend>;

 public:
  tensor_view(const tensor_view&) = default;
  ~tensor_view() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): write() copes with any overlap
  tensor_view& operator=(const tensor_view& source) {
    write(source);
    return *this;
  }

  template <Expression X>
  tensor_view& operator=(const X& source) {
    write(source);
    return *this;
  }

  [[nodiscard]] T& operator()(std::integral auto... index) const { return this->at(index...); }
  [[nodiscard]] std::span<T> span() const { return this->all(); }
  [[nodiscard]] T* data() const { return this->first(); }

 private:
  friend struct detail::access;
  tensor_view(detail::access /*key*/, detail::region contents) : base(std::move(contents)) {}

  template <class X>
  void write(const X& source) {
    static_assert(!std::is_const_v<T>, "assignment: this view is read-only");
    if constexpr (detail::fits_tensor<std::remove_const_t<T>, Shape, Backend, X>) {
      detail::evaluation<X, Backend>::write(source, this->contents_);
    } else {
      detail::explain_misfit<std::remove_const_t<T>, Shape, Backend, X>();
    }
  }
};

/// Exchanges the elements.
template <class T, class Shape, class Backend>
void swap(tensor_view<T, Shape, Backend>& a, tensor_view<T, Shape, Backend>& b) {
  const tensor first = a;
  a = b;
  b = first;
}

namespace detail {

inline geometry view_layout(const axes& declared, const axes& sizes) {
  return laid_out<row_major>(complete_extents(declared, sizes));
}

inline geometry view_layout(const axes& declared, const axes& sizes, const strides& steps) {
  geometry layout = view_layout(declared, sizes);
  if (steps.rank != declared.rank) fail<shape_error>({"view: shape ", declared, " takes one stride for each axis"});
  for (int axis = 0; axis < steps.rank; ++axis) {
    if (steps[axis] < 0) fail<shape_error>({"view: a stride can't be negative, but got ", steps[axis]});
    if (steps[axis] > max_elements / max_rank / greater(layout.extents[axis], 1)) {
      fail<shape_error>({"view: strides ", steps, " reach past 2^", max_element_bits - 3, " elements"});
    }
  }
  layout.strides = steps;
  return layout;
}

}  // namespace detail

/// Views the memory at `data`, which is row-major unless `strides{...}` follows. Dynamic axes need `extents{...}`
/// first.
template <class Shape, class Backend, class T, class... Geometry>
requires std::is_class_v<Backend> && Element<std::remove_const_t<T>>
auto view(Backend tag, T* data, const Geometry&... geometry) {
  constexpr detail::axes declared = detail::static_extents<Shape>;
  detail::geometry layout;
  if constexpr ((std::is_same_v<Geometry, extents> || ...)) {
    layout = detail::view_layout(declared, geometry...);
  } else {
    static_assert(detail::is_static<Shape>, "view: a shape with a dynamic axis needs extents{...}");
    layout = detail::view_layout(declared, {}, geometry...);
  }
  if (data == nullptr && layout.size() > 0) detail::fail<data_error>({"view: the pointer is null"});
  return detail::access::make<tensor_view<T, Shape, Backend>>(
      detail::region{const_cast<std::remove_const_t<T>*>(data),
                     layout,
                     sizeof(T),
                     detail::locator<Backend>::find(tag),
                     {},
                     detail::program_being_recorded::active != nullptr});
}

template <class Shape, class T, class... Geometry>
auto view(T* data, const Geometry&... geometry) {
  return view<Shape>(backend::eigen, data, geometry...);
}

}  // namespace tenon

// The general std::swap would keep a second view of the first's elements rather than a copy, and so lose them.
namespace std {  // NOLINT(cert-dcl58-cpp)
using tenon::swap;
}
