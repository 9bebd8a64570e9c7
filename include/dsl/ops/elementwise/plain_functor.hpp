#pragma once

#include "arithmetic.hpp"

namespace tenon {
namespace detail::functor {

/// What follows from the declarations of a functor in the form that `elementwise` takes.
template <class Plain>
struct plain_traits {
  static constexpr bool is_users = !requires { typename Plain::takes_vectors; };
  static constexpr bool scalar_only = is_users;
  static constexpr bool is_unlisted = !requires { typename Plain::is_listed; };

  static constexpr const char* name = [] {
    if constexpr (requires { Plain::name; }) {
      return static_cast<const char*>(Plain::name);
    } else {
      return "element-wise";
    }
  }();
};

template <class Plain, int Input, class... V>
concept NamesInput = requires(const Plain& plain, V... x) {
  plain.template derivative<Input>(x...);
};

template <class Plain, int Input, class... V>
concept HasSlope = NamesInput<Plain, Input, V...> ||
    (sizeof...(V) == 1 && requires(const Plain& plain, V... x) { plain.derivative(x...); });

template <class Plain, size_t Input>
struct times_slope : plain_traits<Plain> {
  static constexpr const char* name = "gradient";

  template <class V, class... X>
  TENON_HOST_DEVICE V operator()(V dy, X... x) const {
    if constexpr (NamesInput<Plain, Input, X...>) {
      return dy * static_cast<V>(plain.template derivative<Input>(x...));
    } else {
      return dy * static_cast<V>(plain.derivative(x...));
    }
  }

  /// It is linear in dy, which is all that is known of a user's.
  template <size_t Wanted, class Y>
  requires(Wanted == 0 && plain_traits<Plain>::is_users) constexpr auto derivative(auto outer, Y /*y*/, auto /*dy*/,
                                                                                   auto... x) const {
    return formula::make<typename Y::type>(*this, outer, x...);
  }

  [[no_unique_address]] Plain plain;
};

template <class Plain>
struct from_plain : plain_traits<Plain>, floating_type {
  template <class... V>
  TENON_HOST_DEVICE auto operator()(V... x) const {
    return plain(x...);
  }

  template <size_t Input, class Y, class... X>
  requires HasSlope<Plain, Input, std::conditional_t<true, computed<typename Y::type>, X>...>
  constexpr auto derivative(auto dy, Y /*y*/, X... x) const {
    return formula::make<typename Y::type>(times_slope<Plain, Input>{{}, plain}, dy, x...);
  }

  [[no_unique_address]] Plain plain;
};

/// Marks a functor of the library's whose code also serves the CPU's vectors, and symbols.
struct on_vectors {
  using takes_vectors = void;
};

/// One of those that src/kernels/functions.cpp lists, so that the compiled runtime has its kernels.
struct listed_functor : on_vectors {
  using is_listed = void;
};

}  // namespace detail::functor

/// Applies a functor of your own to each element of broadcast operands. At least one is a tensor; others may be
/// numbers. It joins the kernel of the element-wise ops around it. Both of its functions are TENON_HOST_DEVICE and
/// const, and take `float` or `double`:
///
///     operator()(x)     the value
///     derivative(x)     its slope; with several operands, template <int Input> derivative(a, b, ...)
template <class Functor, class... X>
requires detail::Mappable<X...>
auto elementwise(Functor functor, X&&... x) {
  return detail::map(detail::functor::from_plain<Functor>{{}, {}, functor}, std::forward<X>(x)...);
}

}  // namespace tenon

/// Defines the op `named`, whose value is that of <cmath>, from its slope at the `V x`. Use it in namespace tenon.
#define TENON_DETAIL_FUNCTION_OP(named, slope) \
  namespace detail::functor { \
  struct named : listed_functor { \
    static constexpr const char* name = #named; \
    template <class V> \
    TENON_HOST_DEVICE V operator()(V x) const { \
      return math::named(x); \
    } \
    template <class V> \
    TENON_HOST_DEVICE V derivative(V x) const { \
      return slope; \
    } \
  }; \
  } \
  template <Expression X> \
  auto named(X&& x) { \
    return elementwise(detail::functor::named{}, std::forward<X>(x)); \
  }
