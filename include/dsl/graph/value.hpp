#pragma once

#include "../core/concepts.hpp"
#include "recording.hpp"

namespace tenon {
namespace detail {

/// What a value holds. Outside a program there is no recording, so it owns its graph.
template <class Context>
using link_t = std::conditional_t<InProgram<Context>, value_id, edge>;

/// Records X in a context; see expression.hpp.
template <class Context, class X>
link_t<Context> lower(const X& x);

/// See named_axes.hpp.
template <int64_t... To, class From>
value_id name_axes(value_id x, shape<To...> to, From from, int argument);

TENON_DETAIL_RULE(value_shape, ==, "value: what is assigned to it must have the same shape, dynamic axes included");

template <class Target, class Source>
struct same_shape {
  static constexpr verdict outcome = [] {
    verdict check;
    if (is_mistaken<Target> || is_mistaken<Source>) return check;
    check.numbers<value_shape>(Target::rank, Source::rank);
    for (int axis = 0; axis < max_rank; ++axis) {
      check.numbers<value_shape>(static_extents<Target>[axis], static_extents<Source>[axis]);
      check.sizes<value_shape>(named_extents<Target>[axis], named_extents<Source>[axis]);
    }
    return check;
  }();
};

}  // namespace detail

/// A result that is computed once however often it is used, and whose type tells nothing of how it came about:
///
///     value h = stem(x);
///     for (const auto& block : blocks) h = block(h);
template <class T, class Shape, class Context>
class value {
 public:
  using value_type = T;
  using shape_type = Shape;
  using context_type = Context;

  template <Expression X>
  value(const X& source) : contents_(detail::lower<Context>(source)) {
    static_assert(std::is_same_v<detail::element_t<X>, T> || detail::is_mistaken<detail::shape_t<X>>,
                  "value: what is assigned to it must have the same element type");
    detail::report<detail::same_shape<Shape, detail::shape_t<X>>>();
    if constexpr (detail::has_names<Shape> && detail::InProgram<Context>)
      contents_ = detail::name_axes(contents_, Shape{}, detail::shape_t<X>{}, -1);
  }

  template <detail::Scalar Number>
  requires detail::is_mistaken<Shape> value(Number /*number*/) {
    static_assert(sizeof(Number) == 0, "value: it can't start from a number; start a sum from its first term");
  }

  template <Expression X>
  requires detail::is_mistaken<Shape> value(const X& /*source*/) {}

  value(detail::access /*key*/, detail::link_t<Context> link)
      : contents_(static_cast<detail::link_t<Context>&&>(link)) {}

  value(const value&) = default;
  value(value&&) noexcept = default;
  ~value() = default;

  // Assigning gives a name a new meaning, and writes to no tensor. So there must be a name.
  value& operator=(const value&) & = default;
  value& operator=(value&&) & noexcept = default;

  /// The only element. It doesn't compile inside a program.
  [[nodiscard]] T item() const { return detail::item_of(*this); }

 private:
  friend struct detail::access;
  detail::link_t<Context> contents_;
};

namespace detail {

/// The one factory of value types. It rebuilds them from their parts, because nvcc otherwise remembers the aliases that
/// named them, and prints a model's whole history in an error.
template <class T, class Shape, class Context>
struct value_for;
template <class T, int64_t... Extents, class Context>
struct value_for<T, shape<Extents...>, Context> {
  using type = value<typename plain<T>::type, typename shape_from<Extents...>::type,
                     typename context_for<typename Context::backend_type, Context::phase>::type>;
};

template <class Context, class X>
using value_like = typename value_for<element_t<X>, shape_t<X>, Context>::type;

/// The same value, under a type that no alias spells. nvcc walks those spellings, and the ones in their arguments, so
/// its time would otherwise double with each layer.
template <class T, class Shape, class Context>
value<T, Shape, Context> bare(value<T, Shape, Context> spelled) {
  return spelled;
}

/// The context in which X is cut when nothing else says.
template <class X>
using own_context =
    std::conditional_t<InProgram<context_t<X>>, context_t<X>, context<backend_t<X>, stage::eager_trainable>>;

}  // namespace detail

template <Expression X>
value(const X&) -> value<detail::element_t<X>, detail::shape_t<X>, detail::own_context<X>>;

template <detail::Scalar Number>
value(Number) -> value<float, shape<detail::mistaken>, detail::context<backend::eigen_t, detail::stage::eager>>;

}  // namespace tenon
