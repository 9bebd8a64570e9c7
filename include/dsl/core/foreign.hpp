#pragma once

#include <vector>

#include "tensor.hpp"
#include "view.hpp"

// Other libraries' arrays, known by their members alone.
namespace tenon {
namespace detail {

template <class X>
concept HoldsElements = !Expression<X> && requires(X & x) {
  requires Element<std::remove_cvref_t<decltype(*x.data())>>;
};

/// One of Eigen's matrices, arrays, maps or blocks.
template <class X>
concept Matrix = HoldsElements<X> && requires(X& x) {
  x.rowStride();
  std::remove_cvref_t<X>::RowsAtCompileTime;
};

/// A std::vector, std::array or std::span.
template <class X>
concept Flat = HoldsElements<X> && !Matrix<X> && requires(X & x) {
  x.size();
  x.end() - x.begin();
};

template <class X>
concept Foreign = Matrix<X> || Flat<X>;

/// The extents of `count` elements in the shape `declared`. Unless `given` has them, one dynamic axis is inferred.
inline axes extents_holding(int64_t count, const axes& declared, axes given) {
  int open = 0;
  int64_t known = 1;
  for (const int64_t size : declared) size == dynamic ? ++open : known *= size;
  if (given.rank == 0 && open == 1) given.push_back(count / greater(known, 1));
  const axes sizes = complete_extents(declared, given);
  if (sizes.product() != count) {
    fail<shape_error>(
        {"view: ", count, " elements don't fill shape ", open == 1 && given.rank == 1 ? declared : sizes});
  }
  return sizes;
}

/// Whether the elements outlive an X.
template <class X>
inline constexpr bool lends = std::ranges::enable_borrowed_range<X>;
template <Matrix X>
inline constexpr bool lends<X> = !std::is_base_of_v<typename X::PlainObject, X>;

template <class X>
void refuse_temporary() {
  static_assert(std::is_lvalue_reference_v<X> || lends<std::remove_cvref_t<X>>,
                "view: this temporary would take its elements with it; give it a name");
}

}  // namespace detail

/// Views the elements of a std::vector, std::array or std::span in row-major order. One dynamic axis is inferred.
template <class Shape = shape<dynamic>, detail::Flat X>
auto view(X&& items, const extents& sizes = extents{}) {
  detail::refuse_temporary<X>();
  const auto count = static_cast<std::int64_t>(items.size());
  return view<Shape>(items.data(), extents(detail::extents_holding(count, detail::static_extents<Shape>, sizes)));
}

/// Views one of Eigen's matrices as [rows, columns], or one of its vectors with one axis, in any storage order.
template <detail::Matrix X>
auto view(X&& matrix) {
  detail::refuse_temporary<X>();
  using type = std::remove_cvref_t<X>;  // Eigen::Dynamic is `dynamic`
  if constexpr (type::IsVectorAtCompileTime != 0) {
    return view<shape<type::SizeAtCompileTime>>(matrix.data(), extents{matrix.size()}, strides{matrix.innerStride()});
  } else {
    return view<shape<type::RowsAtCompileTime, type::ColsAtCompileTime>>(
        matrix.data(), extents{matrix.rows(), matrix.cols()}, strides{matrix.rowStride(), matrix.colStride()});
  }
}

/// A copy of the elements, on the host and in row-major order.
template <Expression X>
auto to_vector(const X& x) {
  using T = detail::element_t<X>;
  const detail::region elements = detail::row_major_on_host(x);
  const auto* first = static_cast<const T*>(elements.data);
  return std::vector<T>(first, first + elements.layout.size());
}

namespace detail {

/// What a program takes.
template <class X>
concept Argument = Expression<X> || Foreign<const X> || Scalar<X>;

/// The element type of a number that is an argument.
template <Scalar X>
using number_t = std::conditional_t<Element<X>, X, std::conditional_t<Floating<X>, double, int64_t>>;

template <class X>
struct as_expression {
  using type = X;
};
template <Foreign X>
struct as_expression<X> {
  using type = decltype(view(std::declval<const X&>()));
};

template <Scalar X>
struct as_expression<X> {
  using type = tensor_view<const number_t<X>, shape<>, backend::eigen_t>;
};

template <class X>
using expression_t = typename as_expression<X>::type;

}  // namespace detail
}  // namespace tenon
