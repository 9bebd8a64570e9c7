#pragma once

#include <bit>

#include "element.hpp"
#include "pack.hpp"

/// The body of an element-wise kernel, as a type. It knows element types but no shapes, so layers share kernels.
namespace tenon::detail::formula {

template <size_t Index, class T>
struct argument {
  using type = T;
  static constexpr std::uint64_t reads = std::uint64_t{1} << Index;

  template <class Source>
  TENON_HOST_DEVICE auto operator()(const Source& source) const {
    return source.template load<Index, T>();
  }
};

template <class T>
struct literal {
  using type = T;
  static constexpr std::uint64_t reads = 0;

  template <class Source>
  TENON_HOST_DEVICE auto operator()(const Source& /*source*/) const {
    return typename Source::template lanes_of<T>(number);
  }

  T number;
};

/// A functor over operands, which are first converted to T.
template <class Functor, class T, class... Operands>
struct call {
  using type = T;
  static constexpr std::uint64_t reads = (Operands::reads | ...);

  template <class Source>
  TENON_HOST_DEVICE auto operator()(const Source& source) const {
    return evaluate(source, std::index_sequence_for<Operands...>{});
  }

  template <class Source, size_t... Place>
  [[nodiscard]] TENON_HOST_DEVICE auto evaluate(const Source& source, std::index_sequence<Place...> /*places*/) const {
    using lanes = typename Source::template lanes_of<T>;
    return static_cast<lanes>(functor(static_cast<lanes>(item_at<Place>(operands)(source))...));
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
  return call<Functor, T, Operands...>{functor, {{operands}...}};
}

/// Whether a formula computes in T throughout.
template <class F, class T>
inline constexpr bool is_uniform = std::is_same_v<typename F::type, T>;
template <class Functor, class Own, class... Operands, class T>
inline constexpr bool is_uniform<call<Functor, Own, Operands...>, T> = std::is_same_v<Own, T> &&
                                                                       (is_uniform<Operands, T> && ...);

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
  return argument<Numbering::of(Index), T>{};
}
template <class Numbering, class T>
constexpr auto renumber(literal<T> leaf) {
  return leaf;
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
  if constexpr (!std::is_floating_point_v<typename F::type>) {
    return literal<float>{0};
  } else if constexpr (requires { f.functor; }) {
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
