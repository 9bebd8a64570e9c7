#pragma once

#include "math.hpp"

/// An element-wise expression as a type. Outside a graph it is the body of one loop; in a graph each call is a node.
namespace tenon::detail::formula {

template <size_t Index, class T>
struct argument {
  using is_formula = void;
  using type = T;

  template <class Source>
  TENON_HOST_DEVICE auto operator()(const Source& source) const {
    return source.template load<Index, T>();
  }
};

template <class T>
struct literal {
  using is_formula = void;
  using type = T;

  template <class Source>
  TENON_HOST_DEVICE auto operator()(const Source& /*source*/) const {
    return typename Source::template lanes_of<T>(number);
  }

  computed<T> number;
};

/// What a functor may say of itself, by naming it as a member type.
template <class Functor>
concept Predicate = requires {
  typename Functor::gives_bool;
};
template <class Functor>
concept Flat = requires {
  typename Functor::has_no_slope;
};
template <class Functor>
concept Picks = requires {
  typename Functor::picks_an_operand;
};
/// Rounding its operand to 16 bits is the same as rounding its result.
template <class Functor>
concept Exact = requires {
  typename Functor::is_exact;
};
/// It can be called on numbers alone, and not on vectors or symbols.
template <class Functor>
concept ScalarOnly = requires {
  requires Functor::scalar_only;
};

struct convert;

/// A functor over operands, which are first converted to T. 16-bit types are computed as `float`, and rounded only by a
/// cast or at the end of the chain. Otherwise each result is rounded as written, so that a * a - b * b is 0 for a = b.
template <class Functor, class T, class... Operands>
struct call {
  using is_formula = void;
  using type = std::conditional_t<Predicate<Functor>, bool, T>;

  template <class Source>
  TENON_HOST_DEVICE auto operator()(const Source& source) const {
    return evaluate(source, std::index_sequence_for<Operands...>{});
  }

  template <class Source, size_t... Place>
  [[nodiscard]] TENON_HOST_DEVICE auto evaluate(const Source& source, std::index_sequence<Place...> /*places*/) const {
    using lanes = typename Source::template lanes_of<T>;
    using result = typename Source::template lanes_of<type>;
    const auto y = static_cast<result>(functor(static_cast<lanes>(item_at<Place>(operands)(source))...));
    if constexpr (ShortFloat<T> && std::is_same_v<Functor, convert>) {
      return math::rounded<T>(y);
    } else {
      return math::unfused(y);
    }
  }

  Functor functor;
  pack<Operands...> operands;
};

template <class F>
concept Formula = requires {
  typename F::type;
  typename F::is_formula;
};

template <class T, class Functor, class... Operands>
constexpr auto make(Functor functor, Operands... operands) {
  return call<Functor, typename plain<T>::type, Operands...>{functor, {{operands}...}};
}

/// The type that a formula's last functor computes in.
template <class F>
struct working {
  using type = computed<typename F::type>;
};
template <class Functor, class T, class... Operands>
struct working<call<Functor, T, Operands...>> {
  using type = computed<T>;
};

/// Its calls and leaves.
template <class F>
inline constexpr size_t part_count = 1;

template <class Functor, class T, class... Operands>
inline constexpr size_t part_count<call<Functor, T, Operands...>> = (1 + ... + part_count<Operands>);

/// Whether a formula can run on vectors of T throughout. Its leaves are converted as they are loaded.
template <class F, class T>
inline constexpr bool is_uniform = true;
template <class Functor, class Own, class... Operands, class T>
inline constexpr bool is_uniform<call<Functor, Own, Operands...>, T> =
    std::is_same_v<computed<Own>, T> && !ScalarOnly<Functor> && (is_uniform<Operands, T> && ...);

template <size_t Offset, size_t Index, class T>
constexpr auto shifted(argument<Index, T> /*leaf*/) {
  return argument<Index + Offset, typename plain<T>::type>{};
}
template <size_t Offset, class T>
constexpr auto shifted(literal<T> leaf) {
  return literal<typename plain<T>::type>{leaf.number};
}
template <size_t Offset, class Functor, class T, class... Operands>
constexpr auto shifted(const call<Functor, T, Operands...>& f) {
  return unpack(f.operands, [&](const Operands&... x) { return make<T>(f.functor, shifted<Offset>(x)...); });
}

/// Returns its operand, which `call` has converted.
struct convert {
  static constexpr const char* name = "cast";
  template <class V>
  TENON_HOST_DEVICE V operator()(V x) const {
    return x;
  }
  template <size_t>
  constexpr auto derivative(auto dy, auto /*y*/, auto /*x*/) const {
    return dy;
  }
};

}  // namespace tenon::detail::formula
