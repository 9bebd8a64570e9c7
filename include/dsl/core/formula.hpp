#pragma once

#include <bit>

#include "math.hpp"

/// The body of an element-wise kernel, as a type. It knows element types but no shapes, so layers share kernels.
namespace tenon::detail::formula {

template <size_t Index, class T>
struct argument {
  using type = T;
  static constexpr std::uint64_t reads = std::uint64_t{1} << Index;
  /// Of the arguments that it reads, those that have a gradient through it.
  static constexpr std::uint64_t smooth = Floating<T> ? reads : 0;

  template <class Source>
  TENON_HOST_DEVICE auto operator()(const Source& source) const {
    return source.template load<Index, T>();
  }
};

template <class T>
struct literal {
  using type = T;
  static constexpr std::uint64_t reads = 0;
  static constexpr std::uint64_t smooth = 0;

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
template <class Functor>
concept ScalarOnly = requires {
  requires Functor::scalar_only;
};

struct convert;

/// A functor over operands, which are first converted to T. 16-bit types are computed as `float`, and rounded only by a
/// cast or at the end of the chain. Otherwise each result is rounded as written, so that a * a - b * b is 0 for a = b.
template <class Functor, class T, class... Operands>
struct call {
  using type = std::conditional_t<Predicate<Functor>, bool, T>;
  static constexpr std::uint64_t reads = (Operands::reads | ...);
  static constexpr std::uint64_t smooth = Floating<type> && !Flat<Functor> ? (Operands::smooth | ...) : 0;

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
  F::reads;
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

/// Whether a formula can run on vectors of T throughout. Its leaves are converted as they are loaded.
template <class F, class T>
inline constexpr bool is_uniform = true;
template <class Functor, class Own, class... Operands, class T>
inline constexpr bool is_uniform<call<Functor, Own, Operands...>, T> =
    std::is_same_v<computed<Own>, T> && !ScalarOnly<Functor> && (is_uniform<Operands, T> && ...);

template <size_t Offset>
struct shifted {
  static constexpr size_t of(size_t index) { return index + Offset; }
};

/// Closes the gaps that unread arguments leave.
template <std::uint64_t Reads>
struct compacted {
  static constexpr size_t of(size_t index) { return std::popcount(Reads & ((std::uint64_t{1} << index) - 1)); }

  static constexpr size_t original(size_t place) {
    std::uint64_t rest = Reads;
    for (; place > 0; --place) rest &= rest - 1;
    return std::countr_zero(rest);
  }
};

template <class Numbering, size_t Index, class T>
constexpr auto renumber(argument<Index, T> /*leaf*/) {
  return argument<Numbering::of(Index), typename plain<T>::type>{};
}
template <class Numbering, class T>
constexpr auto renumber(literal<T> leaf) {
  return literal<typename plain<T>::type>{leaf.number};
}
template <class Numbering, class Functor, class T, class... Operands>
constexpr auto renumber(const call<Functor, T, Operands...>& f) {
  return unpack(f.operands, [&](const Operands&... x) { return make<T>(f.functor, renumber<Numbering>(x)...); });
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

template <class T, class F>
constexpr auto as(F f) {
  if constexpr (std::is_same_v<typename F::type, T>) {
    return f;
  } else {
    return make<T>(convert{}, f);
  }
}

/// The chain rule: the gradient of argument `Index`, which occurs once in `f`. `dy` is the gradient of `f`, and `y` its
/// value. Only the outermost value is at hand; inner ones are recomputed.
template <size_t Index, class F, class Gradient, class Value>
constexpr auto gradient_of(const F& f, const Gradient& dy, const Value& y) {
  if constexpr (requires { f.functor; }) {
    return unpack(f.operands, [&](const auto&... x) {
      constexpr size_t place = [] {
        size_t found = 0;
        static_cast<void>((((std::remove_cvref_t<decltype(x)>::reads >> Index & 1U) != 0 || (++found, false)) || ...));
        return found;
      }();
      const auto& inner = item_at<place>(f.operands);
      const auto share = f.functor.template derivative<place>(dy, y, x...);
      return gradient_of<Index>(inner, as<typename std::remove_cvref_t<decltype(inner)>::type>(share), inner);
    });
  } else {
    return dy;
  }
}

}  // namespace tenon::detail::formula
