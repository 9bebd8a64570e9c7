#pragma once

#include "elementwise.hpp"
#include "reshape.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(matmul_rank, ==, "matmul: each operand must be a matrix, with 2 axes");
TENON_DETAIL_RULE(matmul_inner, ==, "matmul: the columns of the left operand must equal the rows of the right");
TENON_DETAIL_RULE(linear_input_rank, >=, "linear: the input must have at least one axis");
TENON_DETAIL_RULE(linear_weight_rank, ==, "linear: the weight must have 2 axes, [out, in]");
TENON_DETAIL_RULE(linear_features, ==, "linear: the input's last axis must equal the layer's input size");
TENON_DETAIL_RULE(linear_bias, ==, "linear: the bias must be a vector with one element for each output");

namespace op {

struct matmul : floating_op {
  static constexpr step_traits traits{.name = "matmul"};

  static constexpr axes shape(verdict& check, const axes& a, const axes& b) {
    if (!check.numbers<matmul_rank>(a.rank, 2) || !check.numbers<matmul_rank>(b.rank, 2)) {
      return axes_of(dynamic, dynamic);
    }
    check.sizes<matmul_inner>(a[1], b[0]);
    return axes_of(a[0], b[1]);
  }

  template <size_t Input>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& a, const auto& b) const {
    if constexpr (Input == 0) {
      return apply(*this, dy, tenon::transpose(b));
    } else {
      return apply(*this, tenon::transpose(a), dy);
    }
  }
};

struct linear : floating_op {
  static constexpr step_traits traits{.name = "linear"};

  static constexpr axes shape(verdict& check, axes x, const axes& w, const std::same_as<axes> auto&... bias) {
    if (!check.numbers<linear_weight_rank>(w.rank, 2)) return x;
    if (!check.numbers<linear_input_rank>(x.rank, 1)) return axes_of(w[0]);
    check.sizes<linear_features>(x[x.rank - 1], w[1]);
    ((check.numbers<linear_bias>(bias.rank, 1), check.sizes<linear_bias>(bias[0], w[0])), ...);
    x[x.rank - 1] = w[0];
    return x;
  }

  template <size_t Input>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x, const auto& w,
                                const auto&... /*bias*/) const {
    if constexpr (Input == 0) {
      return apply(*this, dy, tenon::transpose(w));
    } else if constexpr (Input == 1) {
      return apply(matmul{}, tenon::transpose(rows(dy)), rows(x));
    } else {
      return tenon::sum<0>(rows(dy));
    }
  }

 private:
  template <class X>
  static auto rows(const X& x) {
    if constexpr (rank_of<X> == 2) {
      return x;
    } else {
      return apply(as_rows{}, x);
    }
  }
};

}  // namespace op

template <class Op>
concept Product = std::same_as<Op, op::matmul> || std::same_as<Op, op::linear>;

/// `matmul` and `linear` as one problem: a row-major [rows, columns] = a [rows, depth] times b [depth, columns].
struct product_layout {
  geometry a;
  geometry b;

  [[nodiscard]] int64_t rows() const { return a.extents[0]; }
  [[nodiscard]] int64_t depth() const { return a.extents[1]; }
  [[nodiscard]] int64_t columns() const { return b.extents[1]; }

  /// The leading axes of a linear layer's input must run together, and its bias must be dense.
  static void arrange(span<geometry> in, span<geometry> /*out*/) {
    for (geometry& layout : in) {
      if (layout.rank() != 2) layout = laid_out<row_major>(layout.extents);
    }
  }

  template <Product Op>
  static product_layout of(span<const geometry> in) {
    product_layout result{in[0], in[1]};
    verdict unused;
    if (in[0].rank() != 2) result.a = laid_out<row_major>(op::as_rows::shape(unused, in[0].extents));
    if constexpr (std::is_same_v<Op, op::linear>) {
      std::swap(result.b.extents[0], result.b.extents[1]);
      std::swap(result.b.strides[0], result.b.strides[1]);
    }
    return result;
  }
};

}  // namespace detail

/// [M, K] times [K, N] -> [M, N].
auto matmul(const Expression auto& a, const Expression auto& b) { return detail::apply(detail::op::matmul{}, a, b); }

/// x [..., in] times the transpose of weight [out, in], plus bias [out] if it is given -> [..., out].
template <Expression... Bias>
requires(sizeof...(Bias) <= 1) auto linear(const Expression auto& x, const Expression auto& weight,
                                           const Bias&... bias) {
  return detail::apply(detail::op::linear{}, x, weight, bias...);
}

}  // namespace tenon
