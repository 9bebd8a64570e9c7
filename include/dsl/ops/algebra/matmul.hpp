#pragma once

#include "../elementwise/elementwise.hpp"
#include "../quantized/streamed.hpp"
#include "../shapes/permute.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(matmul_rank, >=, "matmul: each operand must have at least one axis");
TENON_DETAIL_RULE(matmul_inner, ==, "matmul: the columns of the left operand must equal the rows of the right");
TENON_DETAIL_RULE(linear_input_rank, >=, "linear: the input must have at least one axis");
TENON_DETAIL_RULE(linear_weight_rank, ==, "linear: the weight must have 2 axes, [out, in]");
TENON_DETAIL_RULE(linear_features, ==, "linear: the input's last axis must equal the layer's input size");
TENON_DETAIL_RULE(linear_bias, ==, "linear: the bias must be a vector with one element for each output");

namespace op {

template <class X>
auto rows(const X& x) {
  if constexpr (rank_of<X> == 2) {
    return x;
  } else {
    return apply(as_rows{}, x);
  }
}

/// Repeats the matrices of input 0 along the batch axes that broadcasting with input 1 gives it.
struct expand_batch : repeating {
  static constexpr int64_t most_unplanned = most_unplanned_elements;

  static constexpr axes shape(verdict& check, const axes& x, axes other) {
    other[other.rank - 1] = other[other.rank - 2] = 1;
    const axes wide = broadcast(check, x, other);
    return check.failed() ? all_dynamic(wide.rank) : wide;
  }
};

/// A product in a backward pass. A kernel takes any extents, so its own serves for its derivatives too, and they
/// compile nothing more.
template <class Plain, bool IsBatched = false>
struct any_product : Plain {
  [[TENON_COLD]] static void derive(const derivation& task) {
    const auto turned = [](const edge& x) {
      return make_node(erased<void, true, void, void>(transpose<-2, -1>{}), {x});
    };
    const auto matrix = [](const edge& x) {
      return IsBatched ? x : make_node(erased<void, true, void, void>(as_rows{}), {x});
    };
    const operation& own = task.self.op;
    const edge a = matrix(task.input(0));
    const edge dy = matrix(task.dy[0]);
    task.found[0] = make_node(own, {task.dy[0], turned(task.input(1))});
    task.found[1] = Plain::transposes ? make_node(own, {turned(dy), turned(a)}) : make_node(own, {turned(a), dy});
  }
};

/// A `linear` or a `matmul` of `bfloat16` by one matrix, whose kernel takes that as it is. A pass puts it in.
template <bool Transposes>
struct paired_product {
  static constexpr op_traits traits{.name = Transposes ? "linear" : "matmul"};
  static constexpr bool has_body = true;
};

/// a [batch..., M, K] times b [batch..., K, N], or times one matrix b.
struct matmul : floating_op {
  using in_pairs = paired_product<false>;
  static constexpr op_traits traits{.name = "matmul"};
  static constexpr size_t typed_inputs = 3;
  static constexpr bool has_static_kernels = true;
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr int64_t most_unplanned = most_unplanned_elements;
  static constexpr bool transposes = false;

  static constexpr axes shape(verdict& check, const axes& a, const axes& b) {
    if (!check.numbers<matmul_rank>(lesser(a.rank, b.rank), 1)) return all_dynamic(2);
    check.sizes<matmul_inner>(a[a.rank - 1], b[b.rank - 2]);
    axes y = a;
    y[y.rank - 1] = b[b.rank - 1];
    return y;
  }

  template <size_t Input>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& a, const auto& b) const {
    const any_product<matmul, (rank_of<decltype(b)> > 2)> product;
    if constexpr (Input == 0) {
      return apply(product, dy, tenon::transpose(b));
    } else if constexpr (rank_of<decltype(b)> == 2) {
      return apply(product, tenon::transpose(rows(a)), rows(dy));
    } else {
      return apply(product, tenon::transpose(a), dy);
    }
  }

  static matmul general() { return {}; }
};

struct linear : floating_op {
  using in_pairs = paired_product<true>;
  static constexpr op_traits traits{.name = "linear"};
  static constexpr size_t typed_inputs = 3;
  static constexpr bool has_static_kernels = true;
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr int64_t most_unplanned = most_unplanned_elements;
  static constexpr bool transposes = true;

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
      return apply(any_product<linear>{}, dy, tenon::transpose(w));
    } else if constexpr (Input == 1) {
      return apply(any_product<matmul>{}, tenon::transpose(rows(dy)), rows(x));
    } else {
      return tenon::sum<0>(rows(dy));
    }
  }

  template <class Backend, bool, class Y>
  requires Streams<Backend, typename Y::value_type>
  static constexpr const op_type* companion() {
    return &op_table<streamed_linear, Backend, false, void, any_shape<element_t<Y>>>;
  }

  static linear general() { return {}; }
};

}  // namespace op

template <class Op>
concept Product = std::derived_from<Op, op::matmul> || std::derived_from<Op, op::linear>;

/// The table of a product of any batches of matrices, for a decomposition. The static extents only pick one kernel.
template <class Backend, class T, class Matrices = operand<T, shape<2, 64, 64>>>
inline constexpr const op_type* batched_product =
    &op_table<op::any_product<op::matmul, true>, Backend, true, Matrices, Matrices, Matrices>;

/// `matmul` and `linear` as one problem: `batches` times, a row-major [rows, columns] = a [rows, depth] times
/// b [depth, columns].
struct product_layout {
  geometry a;
  geometry b;
  int64_t batches = 1;
  int64_t a_step = 0;  ///< from one matrix to the next
  int64_t b_step = 0;

  [[nodiscard]] int64_t rows() const { return a.extents[0]; }
  [[nodiscard]] int64_t depth() const { return a.extents[1]; }
  [[nodiscard]] int64_t columns() const { return b.extents[1]; }

  /// The leading axes of an operand must run together, and a bias must be dense.
  [[TENON_COLD]] TENON_LINKED static void arrange(span<geometry> in, span<geometry> /*out*/) {
    for (size_t input = 0; input < 2; ++input) {
      geometry joined = folded(in[input], in[1].rank() > 2);
      op::reshaping::view(in[input], joined);
    }
    if (in.size() > 2) in[2] = laid_out<row_major>(in[2].extents);
  }

  /// `linear` has its second operand transposed.
  static product_layout of(span<const geometry> in, bool transposes) {
    product_layout result = of(in[0], in[1]);
    if (transposes) {
      std::swap(result.b.extents[0], result.b.extents[1]);
      std::swap(result.b.strides[0], result.b.strides[1]);
    }
    return result;
  }

 private:
  /// Row-major [batches, rows, columns].
  [[TENON_COLD]] TENON_LINKED static geometry folded(const geometry& x, bool batched) {
    const int last = x.rank() - 1;
    const int leading = batched ? last - 1 : 0;
    return laid_out<row_major>(
        axes_of(x.extents.product(0, leading), x.extents.product(leading, last), x.extents[last]));
  }

  [[TENON_COLD]] TENON_LINKED static product_layout of(geometry a, geometry b) {
    geometry left = folded(a, b.rank() > 2);
    geometry right = folded(b, b.rank() > 2);
    op::reshaping::view(a, left);
    op::reshaping::view(b, right);
    const auto matrix = [](const geometry& x) {
      return geometry{axes_of(x.extents[1], x.extents[2]), axes_of(x.strides[1], x.strides[2])};
    };
    return {matrix(left), matrix(right), left.extents[0], left.strides[0], right.strides[0]};
  }
};

}  // namespace detail

/// [..., M, K] times [..., K, N] -> [..., M, N], the leading axes broadcast. A vector is a row on the left or a column
/// on the right, and that axis is dropped from the result.
template <Expression A, Expression B>
auto matmul(const A& a, const B& b) {
  using detail::rank_of, detail::op::expand_batch;
  if constexpr (rank_of<A> == 0 || rank_of<B> == 0 || (rank_of < A >> 1 && rank_of<B> == 2)) {
    return detail::apply(detail::op::matmul{}, a, b);
  } else if constexpr (rank_of<B> == 1) {
    return squeeze<-1>(matmul(a, unsqueeze<1>(b)));
  } else if constexpr (rank_of<A> == 1) {
    return squeeze<-2>(matmul(unsqueeze<0>(a), b));
  } else {
    const auto left = detail::apply(expand_batch{}, a, b);
    return detail::apply(detail::op::matmul{}, left, detail::apply(expand_batch{}, b, left));
  }
}

/// x [..., in] times the transpose of weight [out, in], plus bias [out] if it is given -> [..., out].
template <Expression... Bias>
requires(sizeof...(Bias) <= 1) auto linear(const Expression auto& x, const Expression auto& weight,
                                           const Bias&... bias) {
  return detail::apply(detail::op::linear{}, x, weight, bias...);
}

}  // namespace tenon
