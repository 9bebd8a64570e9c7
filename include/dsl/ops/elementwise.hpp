#pragma once

#include "../core/expression.hpp"
#include "../core/formula.hpp"
#include "reduce.hpp"

namespace tenon::detail {

TENON_DETAIL_RULE(broadcast_extent, ==, "broadcasting: extents, matched from the last axis, must be equal or 1");
TENON_DETAIL_RULE(chain_length, <=, "element-wise chain: too many operands in one expression; assign a part of it");

/// A formula's arguments are the bits of a word, two of which its derivative needs.
inline constexpr int64_t max_chain_operands = 62;

constexpr axes broadcast(verdict& check, const axes& a, const axes& b) {
  axes result = a.rank >= b.rank ? a : b;
  for (int back = 1; back <= lesser(a.rank, b.rank); ++back) {
    const int64_t left = a[a.rank - back];
    const int64_t right = b[b.rank - back];
    if (left != 1 && right != 1) check.sizes<broadcast_extent>(left, right);
    result[result.rank - back] = left == 1 || (left == dynamic && right != 1) ? right : left;
  }
  return result;
}

template <class Formula>
inline constexpr step_traits formula_traits{.name = "element-wise"};
template <class Functor, class T, size_t... Index>
inline constexpr step_traits formula_traits<formula::call<Functor, T, formula::argument<Index, T>...>> = [] {
  step_traits traits{.name = Functor::name};
  constexpr bool in_order = std::is_same_v<std::index_sequence<Index...>, std::make_index_sequence<sizeof...(Index)>>;
  if constexpr (in_order && requires { Functor::acts_as; }) traits.acts_as = Functor::acts_as;
  return traits;
}();

namespace op {

/// Any chain of element-wise ops over broadcast operands: one kernel.
template <class Formula>
struct elementwise : op_defaults {
  using formula_type = Formula;
  static constexpr step_traits traits = formula_traits<Formula>;
  static constexpr bool ignores_shapes = true;
  template <class...>
  using result = typename Formula::type;

  static constexpr axes shape(verdict& check, const std::same_as<axes> auto&... inputs) {
    axes extents;
    ((extents = broadcast(check, extents, inputs)), ...);
    return extents;
  }

  /// One kernel for each input, which is given only the values that its formula reads.
  template <size_t Input, class Y, class... X>
  [[nodiscard]] auto derivative(const Y& dy, const Y& y, const X&... x) const {
    using T = typename Formula::type;
    using input_type = element_t<type_at<Input, X...>>;
    const auto rule = formula::as<input_type>(formula::gradient_of<Input + 2>(
        formula::renumber<formula::shifted<2>>(body), formula::argument<0, T>{}, formula::argument<1, T>{}));
    const auto all = pack_of(dy, y, x...);
    const auto share = over(rule, all, std::make_index_sequence<std::popcount(decltype(rule)::reads | 1U)>{});
    if constexpr (sizeof...(X) == 1) {
      return share;
    } else {
      return apply(sum_to{}, share, item_at<Input + 2>(all));
    }
  }

  Formula body;

 private:
  template <class Rule, class Values, size_t... Place>
  static auto over(const Rule& rule, const Values& all, std::index_sequence<Place...> /*places*/) {
    if constexpr (std::is_same_v<Rule, formula::argument<0, typename Rule::type>>) {
      return item_at<0>(all);
    } else {
      using numbering = formula::compacted<Rule::reads | 1U>;  // dy is always an operand: it gives the extents
      const auto packed_rule = formula::renumber<numbering>(rule);
      return apply(elementwise<std::remove_const_t<decltype(packed_rule)>>{{}, packed_rule},
                   item_at<numbering::original(Place)>(all)...);
    }
  }
};

/// Copies with any strides.
template <class T>
using identity = elementwise<formula::argument<0, T>>;

}  // namespace op

/// The layout of an element-wise result: that of the first operand that isn't broadcast. Operands stay as they are.
struct elementwise_arrangement {
  static void arrange(span<geometry> in, span<geometry> out) {
    for (const geometry& input : in) {
      if (input.extents != out[0].extents || input.reach() < input.size()) continue;
      out[0] = packed(input.extents, input.order());
      return;
    }
  }
};

/// Whether X joins the chain of the element-wise op that takes it. One that has a name may be used again, so it is cut
/// and computed once, unless it is too plain to have a graph.
template <class X>
concept Chains = Elementwise<typename std::remove_cvref_t<X>::op_type> && std::remove_cvref_t<X>::valid &&
    (!std::is_lvalue_reference_v<X> || context_t<X>::phase <= stage::plain);

/// An operand of an element-wise op, as a formula and the leaves that this reads.
template <class Formula, class... Leaves>
struct fragment {
  static constexpr size_t leaf_count = sizeof...(Leaves);
  Formula body;
  pack<const Leaves*...> leaves;
};

template <class Beside, class X>
auto fragment_of(X&& x) {
  if constexpr (Scalar<X>) {
    using T = literal_beside<std::remove_cvref_t<X>, Beside>;
    return fragment<formula::literal<T>>{{static_cast<T>(x)}, {}};
  } else if constexpr (Chains<X>) {
    return unpack(x.operands, [&]<class... Leaves>(const Leaves&... leaf) {
      return fragment<decltype(x.op.body), Leaves...>{x.op.body, {{&leaf}...}};
    });
  } else {
    return fragment<formula::argument<0, element_t<X>>, std::remove_cvref_t<X>>{{}, {{&x}}};
  }
}

template <class Formula, class... Leaves>
auto apply_formula(const Formula& body, const Leaves*... leaves) {
  expect<chain_length, sizeof...(Leaves), max_chain_operands>();
  return apply(op::elementwise<Formula>{{}, body}, *leaves...);
}

/// Applies a functor of one operand, computing in T.
template <class T, class Functor, class X>
auto map_as(Functor functor, X&& x) {
  const auto a = fragment_of<void>(std::forward<X>(x));
  return unpack(a.leaves, [&](auto... leaf) { return apply_formula(formula::make<T>(functor, a.body), leaf...); });
}

template <class Functor, class X>
auto map(Functor functor, X&& x) {
  return map_as<typename Functor::template result<element_t<X>>>(functor, std::forward<X>(x));
}

/// Applies a functor of two operands, one of which may be a number.
template <class Functor, class A, class B>
auto map(Functor functor, A&& left, B&& right) {
  using beside = typename Functor::template result<element_t<std::conditional_t<Scalar<A>, B, A>>>;
  const auto a = fragment_of<beside>(std::forward<A>(left));
  const auto b = fragment_of<beside>(std::forward<B>(right));
  using common = promoted<typename decltype(a.body)::type, typename decltype(b.body)::type>;
  const auto body = formula::make<typename Functor::template result<common>>(
      functor, a.body, formula::renumber<formula::shifted<decltype(a)::leaf_count>>(b.body));
  return unpack(a.leaves, [&](auto... first) {
    return unpack(b.leaves, [&](auto... second) { return apply_formula(body, first..., second...); });
  });
}

}  // namespace tenon::detail

namespace tenon {

/// Converts each element as static_cast does.
template <Element T, Expression X>
auto cast(X&& x) {
  if constexpr (!std::is_same_v<T, detail::element_t<X>> || detail::Stored<X>) {
    return detail::map_as<T>(detail::formula::convert{}, std::forward<X>(x));
  } else if constexpr (detail::Chains<X>) {
    return std::forward<X>(x);
  } else {
    return detail::hold<detail::context_t<X>>(x);
  }
}

}  // namespace tenon
