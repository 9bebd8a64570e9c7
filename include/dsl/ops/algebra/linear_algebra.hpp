#pragma once

#include "../indexing/indices.hpp"
#include "../shapes/ranges.hpp"
#include "../shapes/slice.hpp"
#include "matmul.hpp"

// For batches of small matrices, which are factorised in `double`.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(matrix_rank, >=, "cholesky, inverse and solve: a matrix has at least 2 axes");
TENON_DETAIL_RULE(matrix_square, ==, "cholesky, inverse and solve: the matrices must be square");
TENON_DETAIL_RULE(matrix_side, <=, "cholesky, inverse and solve: a matrix has at most 256 rows");
TENON_DETAIL_RULE(solve_rows, ==, "solve: the right side must have as many rows as the matrix");

inline constexpr index_wording singular_wording{"inverse and solve", "is singular: its pivot number", "is zero",
                                                index_wording::matrix};
inline constexpr index_wording indefinite_wording{"cholesky", "is not positive definite: its leading minor of order",
                                                  "is not positive", index_wording::matrix};

namespace op {

/// [..., n, n] -> [..., 1, n * n + n + 1]: Cholesky's factor, or else L and U and then the row that each step has
/// taken. The last number is the step at which it failed, counted from 1, or 0.
struct factorise : floating_op {
  static constexpr op_traits traits{.name = "factorise", .no_gradient = 1};
  static constexpr bool ignores_shapes = true;
  template <class>
  using result = double;

  static constexpr axes shape(verdict& check, axes a) {
    if (!check.numbers<matrix_rank>(a.rank, 2)) return all_dynamic(2);
    const int64_t side = surest(a[a.rank - 2], a[a.rank - 1]);
    check.sizes<matrix_square>(a[a.rank - 2], a[a.rank - 1]);
    check.sizes<matrix_side>(side, 256);
    a[a.rank - 2] = 1;
    a[a.rank - 1] = side < 0 || check.failed() ? dynamic : side * side + side + 1;
    return a;
  }

  bool is_cholesky;
};

struct any_substitution {
  bool transposes;
};

/// From (b, a, its factors, their check): x with a x = b, or with a's transpose. It takes a only for its gradient, and
/// the check only so that that is kept.
template <bool Transposes>
struct substitute : op_defaults {
  static constexpr op_traits traits{.name = "solve", .no_gradient = 0b100};
  template <class B, class A, class...>
  static constexpr bool accepts = floating_op::accepts<B, A>;

  static constexpr axes shape(verdict& check, const axes& b, const axes& a, const axes& /*factors*/,
                              const axes& /*checked*/) {
    if (a.rank >= 2 && b.rank >= 2) check.sizes<solve_rows>(b[b.rank - 2], a[a.rank - 2]);
    return b;
  }

  template <size_t Input>
  [[nodiscard]] auto derivative(const auto& dx, const auto& x, const auto& /*b*/, const auto&... matrix) const {
    const auto db = detail::apply(substitute<!Transposes>{}, dx, matrix...);
    if constexpr (Input == 0) {
      return db;
    } else if constexpr (Transposes) {
      return -tenon::matmul(x, tenon::transpose(db));
    } else {
      return -tenon::matmul(db, tenon::transpose(x));
    }
  }

  static auto general() { return any_substitution{Transposes}; }
};

}  // namespace op

auto check_factors(const index_wording& wording, const auto& factors) {
  return detail::apply(op::checked_indices{{}, {&wording, 1}}, tenon::cast<int64_t>(tenon::slice<-1, -1>(factors)));
}

template <class A, class B>
auto solved(const A& a, const B& b) {
  const auto factors = detail::apply(op::factorise{{}, false}, a);
  if constexpr (decltype(factors)::valid) {
    const auto sides = detail::apply(op::expand_batch{}, b, a);
    return detail::apply(op::substitute<false>{}, sides, detail::apply(op::expand_batch{}, a, sides),
                         detail::apply(op::expand_batch{}, factors, sides), check_factors(singular_wording, factors));
  } else {
    return unknown_like<rank_of<B>>(b);
  }
}

namespace op {

/// From (a, its factor, the check of that).
struct cholesky : op_defaults {
  static constexpr op_traits traits{.name = "cholesky", .no_gradient = 0b10};

  static constexpr axes shape(verdict& /*check*/, const axes& a, const axes& /*factor*/, const axes& /*checked*/) {
    return a;
  }

  /// With P the lower triangle of L' dL, its diagonal halved: the symmetric part of inverse(L') P inverse(L).
  template <size_t>
  [[nodiscard]] auto derivative(const auto& dl, const auto& l, const auto&... /*inputs*/) const {
    const auto upper = tenon::transpose(l);
    const auto product = tenon::matmul(upper, dl);
    const auto twice = solved(upper, tenon::transpose(solved(upper, tenon::tril(product) + tenon::tril(product, -1))));
    return (twice + tenon::transpose(twice)) / 4;
  }
};

}  // namespace op
}  // namespace detail

// A matrix that is singular, or not positive definite, throws data_error.

/// x with matmul(a, x) = b, for a [..., n, n] and b [..., n, k]; the leading axes broadcast. If b has one axis, or one
/// fewer than a, it is vectors.
template <Expression A, Expression B>
auto solve(const A& a, const B& b) {
  using detail::rank_of;
  if constexpr (rank_of<B> == 0) {
    detail::expect<detail::matrix_rank, rank_of<B>, 2>();
    return detail::unknown_like<1>(b);
  } else if constexpr (rank_of<B> == 1 || rank_of<B> + 1 == rank_of<A>) {
    return squeeze<-1>(detail::solved(a, unsqueeze<-1>(b)));
  } else {
    return detail::solved(a, b);
  }
}

template <Expression A>
auto inverse(const A& a) {
  return detail::solved(a, eye<detail::element_t<A>>(extent_of<-1>(a)));
}

/// The lower triangular L with matmul(L, transpose(L)) = a. It reads only the lower triangle, and its gradient is
/// symmetric.
auto cholesky(const Expression auto& a) {
  using namespace detail;
  const auto factor = detail::apply(op::factorise{{}, true}, a);
  return detail::apply(op::cholesky{}, a, factor, check_factors(indefinite_wording, factor));
}

}  // namespace tenon
