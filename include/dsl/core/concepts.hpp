#pragma once

#include "element.hpp"
#include "memory.hpp"
#include "shape.hpp"

namespace tenon {
namespace detail {

/// How far an expression is tied to a place of evaluation. Of two operands, the later stage wins.
enum class stage {
  free,             ///< parameters and states alone: it is recorded anew wherever it is used
  plain,            ///< element-wise over tensors, or small and static: it needs no graph
  eager,            ///< it has a graph of its own, run when it is assigned
  eager_trainable,  ///< the same with parameters under it, so a program that takes it may want their gradients
  inference,
  backward,  ///< the derivative of an op, which has one in turn where its ops do
  training,
};

template <class Backend, stage Stage>
struct context_parts {
  using backend_type = Backend;
  static constexpr stage phase = Stage;
};

// The type of every value in a program names one of these, so they are short for the sake of error messages.
struct cpu_inference : context_parts<backend::eigen_t, stage::inference> {};
struct cpu_training : context_parts<backend::eigen_t, stage::training> {};
struct gpu_inference : context_parts<backend::cudnn_t, stage::inference> {};
struct gpu_training : context_parts<backend::cudnn_t, stage::training> {};

template <class Backend, stage Stage>
struct context_for {
  using type = context_parts<Backend, Stage>;
};
template <>
struct context_for<backend::eigen_t, stage::inference> {
  using type = cpu_inference;
};
template <>
struct context_for<backend::eigen_t, stage::training> {
  using type = cpu_training;
};
template <>
struct context_for<backend::cudnn_t, stage::inference> {
  using type = gpu_inference;
};
template <>
struct context_for<backend::cudnn_t, stage::training> {
  using type = gpu_training;
};

/// A backend and a stage.
template <class Backend, stage Stage>
using context = typename context_for<Backend, Stage>::type;

template <class Context>
concept InProgram = Context::phase >= stage::inference;
template <class Context>
concept Eager = Context::phase == stage::eager || Context::phase == stage::eager_trainable;
/// Only there are derivatives compiled.
template <class Context>
concept Differentiable = Context::phase == stage::eager_trainable || Context::phase >= stage::backward;

template <class X>
using element_t = typename std::remove_cvref_t<X>::value_type;
template <class X>
using shape_t = typename std::remove_cvref_t<X>::shape_type;
template <class X>
using context_t = typename std::remove_cvref_t<X>::context_type;
template <class X>
inline constexpr int rank_of = shape_t<X>::rank;

/// The backend that evaluates X: that of its tensors, or `Otherwise` if it has none.
template <class X, class Otherwise = backend::eigen_t>
using backend_t =
    std::conditional_t<context_t<X>::phase == stage::free, Otherwise, typename context_t<X>::backend_type>;

/// Lets the library reach what the public classes hold.
struct access {
  template <class X>
  static auto contents(X& holder) -> decltype((holder.contents_)) {
    return holder.contents_;
  }
  template <class X>
  static std::uint64_t named_at(const X& holder) {
    return holder.named_at();
  }
  template <class X>
  static std::string settings(const X& holder) {
    return holder.settings();
  }
  template <class X, class Contents>
  static X make(Contents contents) {
    return X(access{}, std::move(contents));
  }
};

template <class X, class Contents>
concept Holds = requires(const std::remove_cvref_t<X>& holder) {
  { access::contents(holder) } -> std::same_as<const Contents&>;
};

/// A tensor or a view.
template <class X>
concept Stored = Holds<X, region>;

/// An expression whose channels are in blocks; see ops/blocked.hpp.
template <class X>
concept Blocked = requires {
  typename std::remove_cvref_t<X>::blocks_type;
};

/// 0 for one whose channels aren't.
template <class X>
inline constexpr int block_size = 0;
template <Blocked X>
inline constexpr int block_size<X> = std::remove_cvref_t<X>::lanes;

/// An expression as it lies in memory.
template <class X>
const auto& as_stored(const X& x) {
  if constexpr (Blocked<X>) {
    return x.blocks();
  } else {
    return x;
  }
}

/// Computes an expression outside any program; see runtime/evaluate.hpp.
template <class X, class Backend>
struct evaluation;

}  // namespace detail

/// What ops take: a tensor, a view, a parameter, a state, a value, or the result of another op.
template <class X>
concept Expression = requires {
  typename detail::element_t<X>;
  typename detail::shape_t<X>;
  typename detail::context_t<X>;
};

namespace detail {

/// Stops the build unless X can be written to a tensor of this kind. Returns whether it can.
template <class T, class Shape, class Backend, class X>
constexpr bool fits_tensor =
    !InProgram<context_t<X>> && std::is_same_v<element_t<X>, T> && std::is_same_v<backend_t<X, Backend>, Backend> &&
    !assignment<Shape, shape_t<X>>::outcome.failed();

template <class T, class Shape, class Backend, class X>
void explain_misfit() {
  if constexpr (is_mistaken<shape_t<X>>) {
    // It has been reported.
  } else if constexpr (InProgram<context_t<X>>) {
    static_assert(sizeof(T) == 0, "a value inside a program has no elements yet: return it from the function");
  } else if constexpr (!std::is_same_v<element_t<X>, T>) {
    static_assert(sizeof(T) == 0, "assignment: both sides must have the same element type; use cast<T>");
  } else if constexpr (!std::is_same_v<backend_t<X, Backend>, Backend>) {
    static_assert(sizeof(T) == 0, "assignment: both sides must be on the same backend; use to(backend, t)");
  } else {
    report<assignment<Shape, shape_t<X>>>();
  }
}

TENON_DETAIL_RULE(item_count, ==, "item: the tensor must have exactly one element");

/// The one element of any expression.
template <class X>
element_t<X> item_of(const X& x) {
  element_t<X> result{};
  if constexpr (InProgram<context_t<X>>) {
    explain_misfit<element_t<X>, shape_t<X>, backend_t<X>, X>();
  } else {
    if constexpr (is_static<shape_t<X>>) expect<item_count, static_extents<shape_t<X>>.product(), 1>();
    const region elements = evaluation<X, backend_t<X>>::readable(x);
    verdict check;
    if (!check.numbers<item_count>(elements.layout.size(), 1)) check.raise();
    elements.settle();
    copy_bytes(&result, host, elements.data, elements.where, sizeof result);
  }
  return result;
}

}  // namespace detail
}  // namespace tenon
