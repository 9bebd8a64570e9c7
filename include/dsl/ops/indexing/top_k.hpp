#pragma once

#include "../elementwise/elementwise.hpp"
#include "../shapes/reshape.hpp"
#include "gather.hpp"

namespace tenon {

struct top_k_options {
  bool largest = true;
};

namespace detail {

TENON_DETAIL_RULE(top_k_count, <=, "top_k: k must be between 0 and the extent of the axis");
TENON_DETAIL_RULE(top_k_rank, >=, "top_k: the input must have at least one axis");
TENON_DETAIL_RULE(top_k_fits, <=, "top_k: the indices must fit in int32");

namespace op {

struct any_top_indices {
  [[nodiscard]] reduction_extents extents_of(const axes& x) const {
    const int own = resolve_axis(axis, x.rank);
    return {x.product(0, own), x[own], x.product(own + 1, x.rank)};
  }

  int64_t count;  ///< or all, if there are fewer
  int axis;
  bool largest;
};

template <int64_t K, int Axis>
struct top_indices : op_defaults {
  static constexpr op_traits traits{.name = "top_k"};
  static constexpr bool ignores_shapes = true;

  template <class>
  using result = int64_t;

  static constexpr axes shape(verdict& check, axes x) {
    const int axis = resolve_axis(check, Axis, x.rank);
    if (!check.numbers<top_k_rank>(x.rank, 1) || !check.numbers<top_k_count>(0, K)) return x;
    check.sizes<top_k_fits>(x[axis], int64_t{1} << 31);
    if (check.sizes<top_k_count>(K, x[axis])) x[axis] = K;
    return x;
  }

  [[nodiscard]] auto general() const { return any_top_indices{K, Axis, largest}; }

  bool largest;
};

}  // namespace op
}  // namespace detail

/// The K largest elements along an axis, or the smallest, in order, and their int32 indices: a pair. Of equals the
/// first comes first, and NaN counts as the largest.
template <std::int64_t K, int Axis = -1>
auto top_k(const Expression auto& x, const top_k_options& options = {}) {
  const auto indices = detail::apply(detail::op::top_indices<K, Axis>{{}, options.largest}, x);
  if constexpr (decltype(indices)::valid) {
    return std::pair(detail::apply(detail::op::gather<Axis>{}, x, indices), cast<std::int32_t>(indices));
  } else {
    return std::pair(detach(x), cast<std::int32_t>(indices));
  }
}

}  // namespace tenon
