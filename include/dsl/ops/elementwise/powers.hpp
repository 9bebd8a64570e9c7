#pragma once

#include <numbers>

#include "plain_functor.hpp"

namespace tenon {
namespace detail::functor {

struct exp : floating_type {
  static constexpr const char* name = "exp";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::exp(x);
  }

  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return dy * y;
  }
};

struct log : floating_type {
  static constexpr const char* name = "log";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::log(x);
  }

  template <size_t>
  constexpr auto derivative(auto dy, auto /*y*/, auto x) const {
    return dy / x;
  }
};

struct sqrt : floating_type {
  static constexpr const char* name = "sqrt";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::sqrt(x);
  }

  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return dy / (2 * y);
  }
};

struct rsqrt : floating_type {
  static constexpr const char* name = "rsqrt";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return V(1) / math::sqrt(x);
  }

  template <size_t>
  constexpr auto derivative(auto dy, auto y, auto /*x*/) const {
    return dy * (-0.5 * y * y * y);
  }
};

struct square : any_type {
  static constexpr const char* name = "square";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return multiply{}(x, x);
  }

  template <size_t>
  constexpr auto derivative(auto dy, auto /*y*/, auto x) const {
    return dy * (2 * x);
  }
};

struct pow : listed_functor {
  static constexpr const char* name = "pow";

  template <class V>
  TENON_HOST_DEVICE V operator()(V base, V exponent) const {
    return math::pow(base, exponent);
  }

  /// As in PyTorch, x^0 is flat in x and 0^y in y.
  template <int Input, class V>
  TENON_HOST_DEVICE V derivative(V base, V exponent) const {
    if constexpr (Input == 0) {
      return math::select(exponent == V(0), V(0), exponent * math::pow(base, exponent - V(1)));
    } else {
      const V slope = math::pow(base, exponent) * math::log(base);
      return math::select(base == V(0), math::select(V(0) <= exponent, V(0), slope), slope);
    }
  }
};

/// It wraps. With a negative exponent it is the quotient, cut towards zero, and 0 for a base of 0.
struct integer_pow : any_type {
  static constexpr const char* name = "pow";
  static constexpr bool scalar_only = true;
  using picks_an_operand = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V base, V exponent) const {
    const auto whole = static_cast<int64_t>(+base);
    auto rest = static_cast<int64_t>(+exponent);
    if (rest < 0) return static_cast<V>(whole * (whole == 1 || whole == -1 ? (rest % 2 == 0 ? whole : 1) : 0));
    std::uint64_t power = 1;
    for (auto factor = static_cast<std::uint64_t>(whole); rest > 0; rest /= 2, factor *= factor) {
      if (rest % 2 == 1) power *= factor;
    }
    return static_cast<V>(power);
  }
};

}  // namespace detail::functor

template <Expression X>
auto exp(X&& x) {
  return detail::map(detail::functor::exp{}, std::forward<X>(x));
}

template <Expression X>
auto log(X&& x) {
  return detail::map(detail::functor::log{}, std::forward<X>(x));
}

template <Expression X>
auto sqrt(X&& x) {
  return detail::map(detail::functor::sqrt{}, std::forward<X>(x));
}

/// 1 / sqrt(x).
template <Expression X>
auto rsqrt(X&& x) {
  return detail::map(detail::functor::rsqrt{}, std::forward<X>(x));
}

template <Expression X>
auto square(X&& x) {
  return detail::map(detail::functor::square{}, std::forward<X>(x));
}

template <Expression X>
auto reciprocal(X&& x) {
  return 1 / std::forward<X>(x);
}

TENON_DETAIL_FUNCTION_OP(log1p, V(1) / (V(1) + x))
TENON_DETAIL_FUNCTION_OP(expm1, math::exp(x))
TENON_DETAIL_FUNCTION_OP(log2, V(std::numbers::log2e) / x)
TENON_DETAIL_FUNCTION_OP(log10, V(std::numbers::log10e) / x)
TENON_DETAIL_FUNCTION_OP(erf, V(2 * std::numbers::inv_sqrtpi) * math::exp(-x * x))

/// Either side may be a number. Integers give integers, and then a number as the exponent can't be negative.
template <class A, detail::Mappable<A> B>
auto pow(A&& base, B&& exponent) {
  if constexpr (detail::Floating<detail::number_in<A>> || detail::Floating<detail::number_in<B>>) {
    return elementwise(detail::functor::pow{}, std::forward<A>(base), std::forward<B>(exponent));
  } else {
    if constexpr (std::is_signed_v<std::remove_cvref_t<B>>) {
      if (exponent < 0) detail::fail<data_error>({"pow: integers can't be raised to a negative number; use cast<T>"});
    }
    return detail::map(detail::functor::integer_pow{}, std::forward<A>(base), std::forward<B>(exponent));
  }
}

}  // namespace tenon
