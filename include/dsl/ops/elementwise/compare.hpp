#pragma once

#include "arithmetic.hpp"

namespace tenon {
namespace detail::functor {

enum class relation { less, less_equal, greater, greater_equal, equal, not_equal };

template <relation Wanted>
struct compare : any_type {
  static constexpr const char* name = "compare";
  using gives_bool = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b) const {
    if constexpr (Wanted == relation::less || Wanted == relation::greater) {
      return math::truth<V>(Wanted == relation::less ? a < b : b < a);
    } else if constexpr (Wanted == relation::less_equal || Wanted == relation::greater_equal) {
      return math::truth<V>(Wanted == relation::less_equal ? a <= b : b <= a);
    } else {
      return math::select(a == b, V(Wanted == relation::equal), V(Wanted != relation::equal));
    }
  }
};

/// Whether x is NaN, or else whether it is finite.
template <bool Nan>
struct is_special : floating_type {
  static constexpr const char* name = Nan ? "isnan" : "isfinite";
  using gives_bool = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::unless_nan(Nan ? x : x * V(0), V(!Nan), V(Nan));
  }
};

struct choose : any_type {
  static constexpr const char* name = "where";
  static constexpr std::uint64_t no_gradient = 0b1;
  using picks_an_operand = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V condition, V yes, V no) const {
    return math::select(condition == V(0), no, yes);
  }

  template <size_t Input, class Y>
  requires(Input > 0) constexpr auto derivative(auto dy, Y /*y*/, auto condition, auto /*yes*/, auto /*no*/) const {
    using T = typename Y::type;
    const auto shares = pack_of(dy, formula::literal<T>{0});
    return formula::make<T>(*this, condition, item_at<Input - 1>(shares), item_at<2 - Input>(shares));
  }
};

/// The part of the gradient that goes to `own` rather than `other`.
template <bool Largest>
struct extreme_gradient {
  static constexpr const char* name = "gradient";

  template <class V>
  TENON_HOST_DEVICE V operator()(V dy, V own, V other) const {
    return math::select(Largest ? own < other : other < own, V(0), math::select(own == other, dy / V(2), dy));
  }
};

template <bool Largest>
struct extreme : any_type {
  static constexpr const char* name = Largest ? "maximum" : "minimum";
  using picks_an_operand = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V a, V b) const {
    return math::unless_nan(b, math::select(Largest ? a < b : b < a, b, a), b);
  }

  template <size_t Input, class Y>
  constexpr auto derivative(auto dy, Y /*y*/, auto a, auto b) const {
    return formula::make<typename Y::type>(extreme_gradient<Largest>{}, dy, item_at<Input>(pack_of(a, b)),
                                           item_at<Input>(pack_of(b, a)));
  }
};

template <size_t Input>
struct clamp_gradient {
  static constexpr const char* name = "gradient";

  template <class V>
  TENON_HOST_DEVICE V operator()(V dy, V x, V low, V high) const {
    const V zero(0);
    if constexpr (Input == 0) {
      return math::select(low <= x, math::select(x <= high, dy, zero), zero);
    } else if constexpr (Input == 1) {
      return math::select(x < low, math::select(low < high, dy, zero), zero);
    } else {
      return math::select(high < x, dy, math::select(high < low, dy, zero));
    }
  }
};

struct clamp : any_type {
  static constexpr const char* name = "clamp";
  using picks_an_operand = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V x, V low, V high) const {
    return extreme<false>{}(extreme<true>{}(x, low), high);
  }

  template <size_t Input, class Y>
  constexpr auto derivative(auto dy, Y /*y*/, auto x, auto low, auto high) const {
    return formula::make<typename Y::type>(clamp_gradient<Input>{}, dy, x, low, high);
  }
};

}  // namespace detail::functor

namespace detail {

template <class X>
concept Mask = Expression<X> && std::same_as < element_t<X>,
bool > ;

}  // namespace detail

// Comparisons give bool. Either side may be a number.

template <class A, detail::Mappable<A> B>
auto operator<(A&& a, B&& b) {
  return detail::map(detail::functor::compare<detail::functor::relation::less>{}, std::forward<A>(a),
                     std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
auto operator<=(A&& a, B&& b) {
  return detail::map(detail::functor::compare<detail::functor::relation::less_equal>{}, std::forward<A>(a),
                     std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
auto operator>(A&& a, B&& b) {
  return detail::map(detail::functor::compare<detail::functor::relation::greater>{}, std::forward<A>(a),
                     std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
auto operator>=(A&& a, B&& b) {
  return detail::map(detail::functor::compare<detail::functor::relation::greater_equal>{}, std::forward<A>(a),
                     std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
auto operator==(A&& a, B&& b) {
  return detail::map(detail::functor::compare<detail::functor::relation::equal>{}, std::forward<A>(a),
                     std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
auto operator!=(A&& a, B&& b) {
  return detail::map(detail::functor::compare<detail::functor::relation::not_equal>{}, std::forward<A>(a),
                     std::forward<B>(b));
}

template <detail::Mask A, detail::Mask B>
auto operator&(A&& a, B&& b) {
  return std::forward<A>(a) * std::forward<B>(b);
}

template <detail::Mask A, detail::Mask B>
auto operator|(A&& a, B&& b) {
  return std::forward<A>(a) + std::forward<B>(b);
}

template <detail::Mask A, detail::Mask B>
auto operator^(A&& a, B&& b) {
  return std::forward<A>(a) != std::forward<B>(b);
}

template <detail::Mask X>
auto operator!(X&& x) {
  return std::forward<X>(x) == false;
}

template <Expression X>
auto isnan(X&& x) {
  return detail::map(detail::functor::is_special<true>{}, std::forward<X>(x));
}

template <Expression X>
auto isfinite(X&& x) {
  return detail::map(detail::functor::is_special<false>{}, std::forward<X>(x));
}

/// `yes` where the condition holds, and else `no`. Either may be a number.
template <Expression Condition, class Yes, class No>
requires detail::Mappable<Condition, Yes, No>
auto where(Condition&& condition, Yes&& yes, No&& no) {
  static_assert(detail::Mask<Condition>, "where: the condition must be bool, such as a comparison gives");
  return detail::map(detail::functor::choose{}, std::forward<Condition>(condition), std::forward<Yes>(yes),
                     std::forward<No>(no));
}

/// NaN passes through, and equals share the gradient.
template <class A, detail::Mappable<A> B>
auto maximum(A&& a, B&& b) {
  return detail::map(detail::functor::extreme<true>{}, std::forward<A>(a), std::forward<B>(b));
}

template <class A, detail::Mappable<A> B>
auto minimum(A&& a, B&& b) {
  return detail::map(detail::functor::extreme<false>{}, std::forward<A>(a), std::forward<B>(b));
}

/// minimum(maximum(x, low), high), except that x keeps the whole gradient at either bound.
template <Expression X, class Low, class High>
requires detail::Mappable<X, Low, High>
auto clamp(X&& x, Low&& low, High&& high) {
  return detail::map(detail::functor::clamp{}, std::forward<X>(x), std::forward<Low>(low), std::forward<High>(high));
}

}  // namespace tenon
