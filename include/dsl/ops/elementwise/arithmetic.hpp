#pragma once

#include "elementwise.hpp"

namespace tenon::detail {

/// An element-wise op is a functor that both backends use: `operator()` gives its value, on numbers, vectors or
/// symbols, and `derivative<Input>(dy, y, inputs...)` builds the formula of a gradient. What that formula doesn't
/// mention is not kept for the backward pass. The derivative of a functor that has none is found from its value on
/// symbols.
namespace functor {

struct any_type {
  template <class T>
  using result = T;
};

struct floating_type {
  template <class T>
  using result = floating<T>;
};

struct negate : any_type {
  static constexpr const char* name = "negate";
  template <class V>
  TENON_HOST_DEVICE auto operator()(V x) const {
    return -x;
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto /*y*/, auto /*x*/) const {
    return -dy;
  }
};

struct add : any_type {
  static constexpr const char* name = "add";
  template <class V>
  TENON_HOST_DEVICE auto operator()(V a, V b) const {
    return a + b;
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto /*y*/, auto /*a*/, auto /*b*/) const {
    return dy;
  }
};

struct subtract : any_type {
  static constexpr const char* name = "subtract";
  template <class V>
  TENON_HOST_DEVICE auto operator()(V a, V b) const {
    return a - b;
  }
  template <size_t Input>
  constexpr auto derivative(auto dy, auto /*y*/, auto /*a*/, auto /*b*/) const {
    return item_at<Input>(pack_of(dy, -dy));
  }
};

struct multiply : any_type {
  static constexpr const char* name = "multiply";
  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b) const {
    if constexpr (std::is_same_v<V, bool>) {
      return a && b;
    } else {
      return static_cast<V>(a * b);
    }
  }
  template <size_t Input>
  constexpr auto derivative(auto dy, auto /*y*/, auto a, auto b) const {
    return dy * item_at<Input>(pack_of(b, a));
  }
};

struct divide : floating_type {
  static constexpr const char* name = "divide";
  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b) const {
    return a / b;
  }
  template <size_t Input>
  constexpr auto derivative(auto dy, auto y, auto /*a*/, auto b) const {
    return item_at<Input>(pack_of(dy / b, -(dy / b) * y));
  }
};

}  // namespace functor

// Derivatives are written with these.
namespace formula {

template <class A, class B>
concept Pair = (Formula<A> && (Formula<B> || Scalar<B>)) || (Scalar<A> && Formula<B>);

template <class Functor, class A, class B>
constexpr auto combine(Functor functor, A a, B b) {
  if constexpr (Scalar<A>) {
    return combine(functor, literal<typename B::type>{static_cast<computed<typename B::type>>(a)}, b);
  } else if constexpr (Scalar<B>) {
    return combine(functor, a, literal<typename A::type>{static_cast<computed<typename A::type>>(b)});
  } else {
    return make<promoted<typename A::type, typename B::type>>(functor, a, b);
  }
}

template <Formula A>
constexpr auto operator-(A a) {
  return make<typename A::type>(functor::negate{}, a);
}
template <class A, Pair<A> B>
constexpr auto operator+(A a, B b) {
  return combine(functor::add{}, a, b);
}
template <class A, Pair<A> B>
constexpr auto operator-(A a, B b) {
  return combine(functor::subtract{}, a, b);
}
template <class A, Pair<A> B>
constexpr auto operator*(A a, B b) {
  return combine(functor::multiply{}, a, b);
}
template <class A, Pair<A> B>
constexpr auto operator/(A a, B b) {
  return combine(functor::divide{}, a, b);
}

}  // namespace formula

template <class Backend, class T>
edge add_gradients(const edge& a, const edge& b) {
  const edge both[] = {a, b};
  return record_map<context<Backend, stage::backward>, T, T>(functor::add{}, both, std::index_sequence<0, 1>{});
}

/// What `+=` takes on its left: something with a name, or a view. Changing any other temporary would change nothing.
template <class X>
concept Updatable = Expression<X> &&
    (std::is_lvalue_reference_v<X> || (Stored<X> && !requires { typename X::layout_type; }));

}  // namespace tenon::detail

namespace tenon {

// Operands broadcast and their types promote as in PyTorch. Dividing integers gives float.

template <Expression X>
auto operator-(X&& x) {
  return detail::map(detail::functor::negate{}, std::forward<X>(x));
}
template <class A, detail::Mappable<A> B>
auto operator+(A&& a, B&& b) {
  TENON_DETAIL_REPORT(detail::broadcast_of<A, B>);
  return detail::map(detail::functor::add{}, std::forward<A>(a), std::forward<B>(b));
}
template <class A, detail::Mappable<A> B>
auto operator-(A&& a, B&& b) {
  TENON_DETAIL_REPORT(detail::broadcast_of<A, B>);
  return detail::map(detail::functor::subtract{}, std::forward<A>(a), std::forward<B>(b));
}
template <class A, detail::Mappable<A> B>
auto operator*(A&& a, B&& b) {
  TENON_DETAIL_REPORT(detail::broadcast_of<A, B>);
  return detail::map(detail::functor::multiply{}, std::forward<A>(a), std::forward<B>(b));
}
template <class A, detail::Mappable<A> B>
auto operator/(A&& a, B&& b) {
  TENON_DETAIL_REPORT(detail::broadcast_of<A, B>);
  return detail::map(detail::functor::divide{}, std::forward<A>(a), std::forward<B>(b));
}

template <detail::Updatable A, detail::Mappable<A> B>
A&& operator+=(A&& a, B&& b) {
  a = a + std::forward<B>(b);
  return std::forward<A>(a);
}
template <detail::Updatable A, detail::Mappable<A> B>
A&& operator-=(A&& a, B&& b) {
  a = a - std::forward<B>(b);
  return std::forward<A>(a);
}
template <detail::Updatable A, detail::Mappable<A> B>
A&& operator*=(A&& a, B&& b) {
  a = a * std::forward<B>(b);
  return std::forward<A>(a);
}
template <detail::Updatable A, detail::Mappable<A> B>
A&& operator/=(A&& a, B&& b) {
  a = a / std::forward<B>(b);
  return std::forward<A>(a);
}

}  // namespace tenon
