#pragma once

#include "../core/formula.hpp"
#include "../graph/expression.hpp"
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

template <class Functor>
inline constexpr epilogue epilogue_of = epilogue::none;
template <class Functor>
requires(Functor::acts_as != epilogue::none) inline constexpr epilogue epilogue_of<Functor> = Functor::acts_as;

template <class Formula>
inline constexpr op_traits formula_traits{.name = "element-wise", .no_gradient = ~Formula::smooth};
template <class Functor, class T, size_t... Index>
inline constexpr op_traits formula_traits<formula::call<Functor, T, formula::argument<Index, T>...>> = [] {
  op_traits traits{.name = Functor::name,
                   .no_gradient = ~formula::call<Functor, T, formula::argument<Index, T>...>::smooth};
  constexpr bool in_order = std::is_same_v<std::index_sequence<Index...>, std::make_index_sequence<sizeof...(Index)>>;
  if (in_order) traits.acts_as = epilogue_of<Functor>;
  if constexpr (requires { Functor::merges; }) traits.merges = Functor::merges;
  return traits;
}();

/// An activation of a sum, as a residual block ends.
template <class Outer, class Inner, class T>
requires(epilogue_of<Inner> == epilogue::add &&
         has(epilogue_of<Outer>, epilogue::relu | epilogue::relu6)) inline constexpr op_traits
    formula_traits<formula::call<Outer, T, formula::call<Inner, T, formula::argument<0, T>, formula::argument<1, T>>>>{
        .name = "element-wise",
        .no_gradient = Floating<T> ? ~std::uint64_t{0b11} : ~std::uint64_t{0},
        .acts_as = epilogue::add | epilogue_of<Outer>};

template <class To, class From>
requires(!std::is_same_v<To, From>) inline constexpr op_traits
    formula_traits<formula::call<formula::convert, To, formula::argument<0, From>>>{
        .name = "cast",
        .no_gradient = ~formula::call<formula::convert, To, formula::argument<0, From>>::smooth,
        .is_cast = true};

namespace op {

/// Any chain of element-wise ops over broadcast operands: one kernel.
template <class Formula>
struct elementwise : op_defaults {
  using formula_type = Formula;
  static constexpr op_traits traits = formula_traits<Formula>;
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
  using takes_short_floats = void;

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

/// An operand of an element-wise op, as a formula and the addresses of the leaves that this reads.
template <class Formula, class Leaves>
struct fragment;

template <class Formula, class... Leaves>
struct fragment<Formula, type_list<Leaves...>> {
  using type = typename Formula::type;
  using leaf_types = type_list<Leaves...>;
  using places = std::index_sequence_for<Leaves...>;
  static constexpr size_t leaf_count = sizeof...(Leaves);

  Formula body;
  const void* leaves[leaf_count + 1];
};

/// A number takes the type of the tensors `Beside` it. One that is compared with integers is not cut to fit them.
template <class Beside, bool Compared = false, class X>
auto fragment_of(X&& x) {
  if constexpr (Scalar<X>) {
    using own = literal_beside<std::remove_cvref_t<X>, Beside>;
    using T = std::conditional_t<Compared && std::is_integral_v<own>, int64_t, own>;
    using kept = std::conditional_t<Compared, T, computed<T>>;
    return fragment<formula::literal<T>, type_list<>>{{static_cast<kept>(x)}, {}};
  } else if constexpr (Chains<X>) {
    return unpack(x.operands, [&]<class... Leaves>(const Leaves&... leaf) {
      return fragment<decltype(x.op.body), type_list<Leaves...>>{x.op.body, {&leaf...}};
    });
  } else {
    return fragment<formula::argument<0, element_t<X>>, type_list<std::remove_cvref_t<X>>>{{}, {&x}};
  }
}

template <size_t Place, class... Fragments>
inline constexpr size_t leaves_before = [] {
  const size_t counts[] = {Fragments::leaf_count...};
  size_t total = 0;
  for (size_t place = 0; place != Place; ++place) total += counts[place];
  return total;
}();

/// A functor over fragments, computing in T. It is a fragment in turn.
template <class T, class Functor, size_t... Place, class... Fragments>
auto join(Functor functor, std::index_sequence<Place...> /*places*/, const Fragments&... part) {
  auto body =
      formula::make<T>(functor, formula::renumber<formula::shifted<leaves_before<Place, Fragments...>>>(part.body)...);
  fragment<decltype(body), decltype((typename Fragments::leaf_types{} + ...))> whole{body, {}};
  (std::memcpy(whole.leaves + leaves_before<Place, Fragments...>, part.leaves, sizeof(void*) * part.leaf_count), ...);
  return whole;
}

template <class Formula, class... Leaves, size_t... Place>
auto apply_chain(const fragment<Formula, type_list<Leaves...>>& whole, std::index_sequence<Place...> /*places*/) {
  expect<chain_length, sizeof...(Leaves), max_chain_operands>();
  return apply(op::elementwise<Formula>{{}, whole.body}, *static_cast<const Leaves*>(whole.leaves[Place])...);
}

/// An operand's type, and how it counts in a promotion: 0 for a number, 1 for a tensor of rank 0, and else 2.
template <class X>
struct operand_kind {
  using type = std::remove_cvref_t<X>;
  static constexpr int weight = 0;
};
template <Expression X>
struct operand_kind<X> {
  using type = element_t<X>;
  static constexpr int weight = rank_of<X> == 0 ? 1 : 2;
};

template <class X>
using number_in = typename operand_kind<X>::type;

/// Of the operands of one weight. `bool` stands for none, since it never wins a promotion.
template <int Weight, class... X>
using promoted_among = promoted<std::conditional_t<operand_kind<X>::weight == Weight, number_in<X>, bool>...>;

/// The type that the tensors among X... promote to. One of rank 0 counts only if it is of a higher category.
template <class... X>
using tensors_type = std::conditional_t<(category_of<promoted_among<1, X...>> > category_of<promoted_among<2, X...>>),
                                        promoted_among<1, X...>, promoted_among<2, X...>>;

/// x itself if it is a number or holds T, and else a cast of it.
template <class T, class X>
decltype(auto) as_type(const X& x) {
  if constexpr (Scalar<X> || std::is_same_v<T, number_in<X>>) {
    return (x);
  } else {
    return tenon::cast<T>(x);
  }
}

/// Applies a functor to operands, any but one of which may be numbers.
template <class Functor, class... X>
auto map(Functor functor, X&&... x) {
  using beside = typename Functor::template result<tensors_type<X...>>;
  constexpr bool compared = formula::Predicate<Functor>;
  // Arithmetic wraps, as in PyTorch, but a number that may itself be the result must fit.
  if constexpr (formula::Picks<Functor>) {
    (check_fits<typename decltype(fragment_of<beside>(x))::type>(Functor::name, x), ...);
  }
  // Nor is an integer of rank 0 cut to fit where it is compared or picked.
  using common =
      promoted<beside,
               std::conditional_t<Scalar<X> || ((compared || formula::Picks<Functor>)&&!Floating<beside>),
                                  typename decltype(fragment_of<beside, compared>(std::forward<X>(x)))::type, bool>...>;
  if constexpr (compared && ShortFloat<beside> && ((Expression<X> && !std::is_same_v<number_in<X>, beside>) || ...)) {
    return map(functor, as_type<beside>(x)...);  // as a number is
  } else {
    const auto whole = join<typename Functor::template result<common>>(
        functor, std::index_sequence_for<X...>{}, fragment_of<beside, compared>(std::forward<X>(x))...);
    return apply_chain(whole, typename decltype(whole)::places{});
  }
}

/// Expressions and numbers, with at least one expression.
template <class... X>
concept Mappable = ((Expression<X> || Scalar<X>)&&...) && (Expression<X> || ...);

}  // namespace tenon::detail

namespace tenon {

/// Converts each element as static_cast does.
template <Element T, Expression X>
auto cast(X&& x) {
  if constexpr (!std::is_same_v<T, detail::element_t<X>> || detail::Stored<X>) {
    const auto whole = detail::join<T>(detail::formula::convert{}, std::index_sequence<0>{},
                                       detail::fragment_of<void>(std::forward<X>(x)));
    return detail::apply_chain(whole, typename decltype(whole)::places{});
  } else if constexpr (detail::Chains<X>) {
    return std::forward<X>(x);
  } else {
    return detail::hold<detail::context_t<X>>(x);
  }
}

}  // namespace tenon
