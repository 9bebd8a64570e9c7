#pragma once

#include "../../graph/together.hpp"
#include "../shapes/permute.hpp"
#include "gather.hpp"

namespace tenon {

struct sort_options {
  bool descending = false;
};

struct searchsorted_options {
  /// Whether a number goes after those that equal it.
  bool right = false;
};

namespace detail {

TENON_DETAIL_RULE(sorted_lines, ==,
                  "searchsorted: the sorted input is a vector, or has the leading axes of the numbers that are sought");

namespace op {

/// Along the last axis.
struct sorting_order : op_defaults {
  static constexpr op_traits traits{.name = "argsort"};
  static constexpr bool ignores_shapes = true;
  template <class>
  using result = int64_t;

  static constexpr axes shape(verdict& check, const axes& x) {
    check.numbers<axis_below_rank>(0, x.rank);
    return x;
  }

  bool descending;
};

/// From (the sorted lines, the numbers that are sought).
struct search_sorted : op_defaults {
  static constexpr op_traits traits{.name = "searchsorted"};
  static constexpr bool ignores_shapes = true;
  template <class...>
  using result = int64_t;

  static constexpr axes shape(verdict& check, const axes& sorted, const axes& sought) {
    if (sorted.rank == 1 || !check.numbers<sorted_lines>(sorted.rank, greater(sought.rank, 1))) return sought;
    for (int axis = 0; axis + 1 < sorted.rank; ++axis) check.sizes<sorted_lines>(sorted[axis], sought[axis]);
    return sought;
  }

  bool right;
};

}  // namespace op

/// The few types that those kernels take hold all others.
template <class T>
using compared_in = std::conditional_t<Floating<T>, computed<T>, int64_t>;

}  // namespace detail

/// The int64 indices that put each line along an axis in order. Equals keep theirs, and NaN counts as the largest.
template <int Axis = -1, Expression X>
auto argsort(const X& x, const sort_options& options = {}) {
  using namespace detail;
  const auto lines = transpose<Axis, -1>(as_type<compared_in<element_t<X>>>(x));
  return transpose<Axis, -1>(detail::apply(op::sorting_order{{}, options.descending}, lines));
}

/// A pair: the elements in that order, and those indices.
template <int Axis = -1>
auto sort(const Expression auto& x, const sort_options& options = {}) {
  const auto indices = argsort<Axis>(x, options);
  return detail::pair_of(detail::apply(detail::op::gather<Axis>{}, x, indices), indices);
}

/// For each number that is sought, the int64 place at which it would go into a line of `sorted`, which must rise along
/// its last axis.
template <Expression Sorted, Expression Sought>
auto searchsorted(const Sorted& sorted, const Sought& sought, const searchsorted_options& options = {}) {
  using namespace detail;
  using T = compared_in<promoted<element_t<Sorted>, element_t<Sought>>>;
  return detail::apply(op::search_sorted{{}, options.right}, as_type<T>(sorted), as_type<T>(sought));
}

}  // namespace tenon
