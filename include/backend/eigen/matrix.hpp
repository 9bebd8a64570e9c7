#pragma once

#include "../../dsl/core/foreign.hpp"
#include "simd/lanes.hpp"

namespace tenon {

/// A copy of the elements as an Eigen::Matrix of dynamic size, which is a column vector if there is one axis.
template <Expression X>
auto to_eigen(const X& x) {
  using T = detail::element_t<X>;
  constexpr int rank = detail::rank_of<X>;
  static_assert((rank == 1 || rank == 2) && std::is_arithmetic_v<T>,
                "to_eigen: it takes one or two axes, and no 16-bit type; use reshape or cast<T>");
  const detail::region elements = detail::row_major_on_host(x);
  using row_major_matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Matrix < T, Eigen::Dynamic,
         rank == 1 ? 1
                   : Eigen::Dynamic > (Eigen::Map<const row_major_matrix>(static_cast<const T*>(elements.data),
                                                                          elements.layout.extents[0],
                                                                          rank == 1 ? 1 : elements.layout.extents[1]));
}

}  // namespace tenon
