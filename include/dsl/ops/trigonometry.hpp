#pragma once

#include "plain_functor.hpp"

namespace tenon {
namespace detail::functor {

struct sin : on_vectors {
  static constexpr const char* name = "sin";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::sin(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return math::cos(x);
  }
};

struct cos : on_vectors {
  static constexpr const char* name = "cos";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return math::cos(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return -math::sin(x);
  }
};

struct tan {
  static constexpr const char* name = "tan";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return std::tan(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return 1 / (std::cos(x) * std::cos(x));
  }
};

struct asin {
  static constexpr const char* name = "asin";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return std::asin(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return 1 / std::sqrt(1 - x * x);
  }
};

struct acos {
  static constexpr const char* name = "acos";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return std::acos(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return -1 / std::sqrt(1 - x * x);
  }
};

struct atan {
  static constexpr const char* name = "atan";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return std::atan(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return 1 / (1 + x * x);
  }
};

struct sinh {
  static constexpr const char* name = "sinh";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return std::sinh(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return std::cosh(x);
  }
};

struct cosh {
  static constexpr const char* name = "cosh";

  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return std::cosh(x);
  }

  template <class V>
  TENON_HOST_DEVICE V derivative(V x) const {
    return std::sinh(x);
  }
};

struct atan2 {
  static constexpr const char* name = "atan2";

  template <class V>
  TENON_HOST_DEVICE V operator()(V y, V x) const {
    return std::atan2(y, x);
  }

  template <int Input, class V>
  TENON_HOST_DEVICE V derivative(V y, V x) const {
    return x == 0 && y == 0 ? 0 : (Input == 0 ? x : -y) / (x * x + y * y);
  }
};

}  // namespace detail::functor

template <Expression X>
auto sin(X&& x) {
  return elementwise(detail::functor::sin{}, std::forward<X>(x));
}

template <Expression X>
auto cos(X&& x) {
  return elementwise(detail::functor::cos{}, std::forward<X>(x));
}

template <Expression X>
auto tan(X&& x) {
  return elementwise(detail::functor::tan{}, std::forward<X>(x));
}

template <Expression X>
auto asin(X&& x) {
  return elementwise(detail::functor::asin{}, std::forward<X>(x));
}

template <Expression X>
auto acos(X&& x) {
  return elementwise(detail::functor::acos{}, std::forward<X>(x));
}

template <Expression X>
auto atan(X&& x) {
  return elementwise(detail::functor::atan{}, std::forward<X>(x));
}

template <Expression X>
auto sinh(X&& x) {
  return elementwise(detail::functor::sinh{}, std::forward<X>(x));
}

template <Expression X>
auto cosh(X&& x) {
  return elementwise(detail::functor::cosh{}, std::forward<X>(x));
}

template <class A, detail::Mappable<A> B>
auto atan2(A&& y, B&& x) {
  return elementwise(detail::functor::atan2{}, std::forward<A>(y), std::forward<B>(x));
}

}  // namespace tenon
