#pragma once

#include <ostream>

#include "concepts.hpp"

namespace tenon {
namespace detail {

/// Past this many elements, a long axis shows only its ends.
inline constexpr int64_t print_threshold = 1000;
inline constexpr int64_t printed_at_each_end = 3;

template <class T>
void print_axis(std::ostream& out, const T* data, const geometry& layout, int axis) {  // NOLINT(misc-no-recursion)
  if (axis == layout.rank()) {
    if constexpr (sizeof(T) == 1 && !std::is_same_v<T, bool>) {
      out << int{*data};
    } else {
      out << *data;
    }
    return;
  }
  const int64_t count = layout.extents[axis];
  const bool shortened = layout.size() > print_threshold && count > 2 * printed_at_each_end;
  const std::string gap = axis + 1 == layout.rank() ? ", " : ",\n" + std::string(static_cast<size_t>(axis) + 1, ' ');
  out << '[';
  for (int64_t index = 0; index < count; ++index) {
    if (index > 0) out << gap;
    if (shortened && index == printed_at_each_end) {
      out << "..." << gap;
      index = count - printed_at_each_end;
    }
    print_axis(out, data + index * layout.strides[axis], layout, axis + 1);
  }
  out << ']';
}

}  // namespace detail

/// Prints nested lists, one row a line, with the stream's number format.
template <Expression X>
std::ostream& operator<<(std::ostream& out, const X& x) {
  using T = detail::element_t<X>;
  if constexpr (detail::InProgram<detail::context_t<X>>) {
    detail::explain_misfit<T, detail::shape_t<X>, detail::backend_t<X>, X>();
  } else {
    const detail::region elements = detail::host_readable(detail::evaluation<X, detail::backend_t<X>>::readable(x));
    detail::print_axis(out, static_cast<const T*>(elements.data), elements.layout, 0);
  }
  return out;
}

}  // namespace tenon
