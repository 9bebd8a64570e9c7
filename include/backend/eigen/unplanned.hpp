#pragma once

#include "../../dsl/ops/algebra/matmul.hpp"
#include "../../dsl/ops/reductions/softmax.hpp"
#include "../../dsl/runtime/evaluate.hpp"
#include "gemm/static_product.hpp"

// The kernels of small static expressions; see dsl/graph/unplanned.hpp. Every extent and stride is a constant.
namespace tenon::detail {

namespace cpu {
inline namespace TENON_DETAIL_SIMD {

template <class X>
inline constexpr axes extents_of = static_extents<shape_t<X>>;

template <class Op, class... Operands>
[[gnu::always_inline]] inline void write_unplanned(const expr<Op, Operands...>& x,
                                                   element_t<expr<Op, Operands...>>* out);

/// The elements of an operand in row-major order: a tensor's own if it has them so, and else a copy on the stack.
template <class X>
class dense_operand {
  using T = element_t<X>;

 public:
  [[gnu::always_inline]] explicit dense_operand(const X& x) : data(items_) {
    if constexpr (Stored<X>) {
      data = dense_from(shrunk(x));
    } else if constexpr (requires { x.as_region(); }) {
      data = dense_from(x);
    } else {
      write_unplanned(x, items_);
    }
  }

  [[nodiscard]] region as_region() const { return region_over(data, extents_of<X>); }

  const T* data;

 private:
  [[gnu::always_inline]] const T* dense_from(const small_leaf<T, shape_t<X>>& leaf) {
    if (program_being_recorded::active != nullptr && !leaf.is_local) region::refuse_captured();
    if (leaf.owner) leaf.owner->settle();
    return leaf.is_dense ? leaf.data : gathered(leaf);
  }

  [[gnu::noinline]] const T* gathered(const small_leaf<T, shape_t<X>>& leaf) {
    for_each_offset<shape_t<X>>(leaf.as_region().layout.strides,
                                [&](int64_t place, int64_t offset) { items_[place] = leaf.data[offset]; });
    return items_;
  }

  alignas(64) T items_[extents_of<X>.product()];
};

template <class Op, class X, class T>
void reduce_unplanned(const T* x, T* out) {
  constexpr reducer kind = Op::reducer_kind;
  constexpr axes kept = [] {
    axes extents = extents_of<X>;
    for (int axis = 0; axis < extents.rank; ++axis)
      extents[axis] = Op::reduced(extents_of<X>, {}).has(axis) ? 1 : extents[axis];
    return extents;
  }();
  constexpr double start = kind <= reducer::mean ? 0 : kind == reducer::largest ? -INFINITY : INFINITY;
  constexpr int64_t divisor = kind == reducer::mean ? extents_of<X>.product() / kept.product() : 1;
  double totals[kept.product()];
  std::fill_n(totals, kept.product(), start);
  for_each_offset<shape_t<X>>(broadcast_strides(kept, extents_of<X>.rank), [&](int64_t place, int64_t offset) {
    if (kind <= reducer::mean) {
      totals[offset] += x[place];
    } else if (math::beats<kind == reducer::largest, double>(x[place], totals[offset])) {
      totals[offset] = x[place];
    }
  });
  for (int64_t place = 0; place < kept.product(); ++place) out[place] = static_cast<T>(totals[place] / divisor);
}

template <class X, int Axis, bool Logarithm, class T>
void softmax_unplanned(op::softmax<Axis, Logarithm> /*op*/, const T* x, T* out) {
  constexpr int axis = resolve_axis(Axis, extents_of<X>.rank);
  constexpr int64_t length = extents_of<X>.rank > 0 ? extents_of<X>[axis] : 1;
  constexpr int64_t inner = extents_of<X>.product(axis + 1, extents_of<X>.rank);
  for (int64_t line = 0; line < extents_of<X>.product() / length; ++line) {
    const auto each = [first = line / inner * length * inner + line % inner](auto function) {
      for (int64_t cell = 0; cell < length; ++cell) function(first + cell * inner);
    };
    T peak = -static_cast<T>(INFINITY);
    double total = 0;
    each([&](int64_t place) { peak = x[place] > peak ? x[place] : peak; });
    each([&](int64_t place) { total += out[place] = std::exp(x[place] - peak); });
    const auto term = static_cast<T>(Logarithm ? std::log(total) : 1 / total);
    each([&](int64_t place) { out[place] = Logarithm ? x[place] - peak - term : out[place] * term; });
  }
}

template <class Op, class A, class B, class... Bias, class T>
[[gnu::always_inline]] inline void multiply_unplanned(const T* a, const T* b, T* out, const auto*... bias) {
  constexpr axes right = extents_of<B>;
  constexpr int64_t batches = right.product(0, right.rank - 2);
  constexpr int64_t depth = extents_of<A>[extents_of<A>.rank - 1];
  constexpr int64_t rows = extents_of<A>.product() / batches / depth;
  constexpr int64_t columns = right.product() / batches / depth;
  T turned[Op::transposes ? depth * columns : 1];
  if constexpr (Op::transposes) {
    for_each_offset<shape<depth, columns>>(axes_of(1, depth),
                                           [&](int64_t place, int64_t offset) { turned[place] = b[offset]; });
    b = turned;
  }
  for (int64_t batch = 0; batch < batches; ++batch)
    multiply_static<rows, depth, columns>(a + batch * rows * depth, b + batch * depth * columns,
                                          out + batch * rows * columns);
  for (int64_t place = 0; sizeof...(Bias) > 0 && place < rows * columns; ++place)
    ((out[place] += bias[place % columns]), ...);
}

template <class Y, class X, class... Rest, class Op>
[[gnu::always_inline]] inline void apply_unplanned(const Op& op, element_t<Y>* out, const dense_operand<X>& x,
                                                   const dense_operand<Rest>&... rest) {
  if constexpr (Elementwise<Op>) {
    evaluation<Y, backend::eigen_t>::loop(leaf_elements<Y>{}, op, region_over(out, extents_of<Y>), x.as_region(),
                                          rest.as_region()...);
  } else if constexpr (Product<Op>) {
    [&](const auto& b, const auto&... bias) {
      multiply_unplanned<Op, X, Rest...>(x.data, b.data, out, bias.data...);
    }(rest...);
  } else if constexpr (Reduces<Op>) {
    reduce_unplanned<Op, X>(x.data, out);
  } else if constexpr (!Op::traits.is_view) {
    softmax_unplanned<X>(op, x.data, out);
  } else if constexpr (std::is_base_of_v<op::reshaping, Op>) {
    std::copy_n(x.data, extents_of<Y>.product(), out);
  } else {
    constexpr axes strides = [] {
      verdict unused;
      if constexpr (std::is_base_of_v<op::repeating, Op>) {
        return broadcast_strides(extents_of<X>, extents_of<Y>.rank);
      } else {
        return Op::shape(unused, laid_out<row_major>(extents_of<X>).strides);
      }
    }();
    for_each_offset<shape_t<Y>>(strides, [&](int64_t place, int64_t offset) { out[place] = x.data[offset]; });
  }
}

template <class Op, class... Operands>
[[gnu::always_inline]] inline void write_unplanned(const expr<Op, Operands...>& x,
                                                   element_t<expr<Op, Operands...>>* out) {
  unpack(x.operands, [&](const Operands&... each) {
    apply_unplanned<expr<Op, Operands...>>(x.op, out, dense_operand<Operands>(each)...);
  });
}

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct unplanned_kernels<backend::eigen_t> {
  template <class X>
  [[gnu::always_inline]] static void write(const X& x, element_t<X>* out) {
    cpu::write_unplanned(x, out);
  }
};

}  // namespace tenon::detail
