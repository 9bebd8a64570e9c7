#pragma once

#include "../../../backend/interface/tape.hpp"
#include "../../core/formula.hpp"
#include "broadcast.hpp"

namespace tenon::detail {

TENON_DETAIL_RULE(broadcast_extent, ==, "broadcasting: extents, matched from the last axis, must be equal or 1");
TENON_DETAIL_RULE(chain_length, <=, "element-wise chain: too many operands in one expression; assign a part of it");

inline constexpr int64_t max_chain_operands = 62;

constexpr axes broadcast(verdict& check, const axes& a, const axes& b) {
  axes result = a.rank >= b.rank ? a : b;
  for (int back = 1; back <= lesser(a.rank, b.rank); ++back) {
    const int64_t left = a[a.rank - back];
    const int64_t right = b[b.rank - back];
    if (left != 1 && right != 1) check.sizes<broadcast_extent>(left, right);
    result[result.rank - back] = left == 1 ? right : right == 1 ? left : surest(left, right);
  }
  return result;
}

/// Records each call of a formula as a node, or as a step of a tape. Gives its value as a `Wanted`.
template <class Context, class Wanted, class Formula, class Link>
[[gnu::cold]] Link record_formula(const Formula& body, const Link* arguments);

template <class Functor>
inline constexpr bool is_users_functor = false;
template <class Functor>
requires(Functor::is_users) inline constexpr bool is_users_functor<Functor> = true;

template <class Functor, size_t Input, class Y, class... X>
concept Derivable = requires(const Functor& own, Y y, X... x) {
  own.template derivative<Input>(y, y, x...);
};

namespace op {

struct broadcasting : op_defaults {
  static constexpr axes shape(verdict& check, const std::same_as<axes> auto&... inputs) {
    axes extents;
    ((extents = broadcast(check, extents, inputs)), ...);
    return extents;
  }
};

/// One functor, computing in T, over broadcast inputs of the type `Operand`: a node of a graph.
template <class Functor, class T, class Operand, size_t... Place>
struct map : broadcasting {
  using call_type = formula::call<Functor, T, formula::argument<Place, Operand>...>;
  using result_type = typename call_type::type;

  static constexpr std::uint64_t flat_inputs() {
    if constexpr (requires { Functor::no_gradient; }) return Functor::no_gradient;
    return formula::Flat<Functor> ? ~std::uint64_t{0} : 0;
  }

  static constexpr op_traits traits{.name = Functor::name,
                                    .no_gradient = flat_inputs(),
                                    .is_elementwise = true,
                                    .is_users = is_users_functor<Functor>};
  static constexpr size_t typed_inputs = 0;
  static constexpr bool is_unlisted = Unlisted<Functor>;

  template <size_t Input>
  static constexpr bool has_derivative =
      Derivable<Functor, Input, formula::argument<0, T>, formula::argument<Place, Operand>...>;
  static constexpr bool needs_derivative = Floating<result_type> && Floating<Operand> && !formula::Flat<Functor>;

  template <class Backend, class...>
  requires(needs_derivative && (has_derivative<Place> || ...))
      [[TENON_COLD]] static void derive(const derivation& task) {
    const edge operands[] = {task.dy[0], task.output(0), task.self.inputs[Place]...};
    (derive_one<Backend, Place>(task, operands), ...);
  }

  void decompose(span<const symbol> in, span<symbol> out) const requires(!formula::ScalarOnly<Functor>) {
    out[0] = functor(in[Place]...);
  }

  [[nodiscard]] call_type call() const { return {functor, {}}; }
  [[nodiscard]] map general() const { return *this; }

  [[no_unique_address]] Functor functor;

 private:
  template <class Backend, size_t Input>
  static void derive_one([[maybe_unused]] const derivation& task, [[maybe_unused]] const edge* operands) {
    if constexpr ((flat_inputs() >> Input & 1U) == 0) {
      if constexpr (has_derivative<Input>) {
        const edge term = record_formula<context<Backend, stage::backward>, Operand>(
            task.self.op.as<map>().functor.template derivative<Input>(
                formula::argument<0, T>{}, formula::argument<1, T>{}, formula::argument<Place + 2, Operand>{}...),
            operands);
        task.found[Input] = term;
        if constexpr (sizeof...(Place) > 1)
          task.found[Input] = detail::reduce_to<Backend, Operand>(term, operands[Input + 2]);
      }
    }
  }
};

/// A chain of element-wise ops over broadcast operands.
template <class Formula>
struct elementwise : broadcasting {
  using formula_type = Formula;
  template <class...>
  using result = typename Formula::type;

  template <class Context>
  [[nodiscard]] edge record(const edge* leaves) const {
    return record_formula<Context, typename Formula::type>(body, leaves);
  }

  Formula body;
};

/// Copies with any strides.
template <class T>
using identity = elementwise<formula::argument<0, T>>;

}  // namespace op

template <class Context, class T, class Operand, class Functor, size_t... Place>
[[gnu::cold]] edge record_map(const Functor& functor, span<const edge> inputs,
                              std::index_sequence<Place...> /*places*/) {
  using applied = op::map<Functor, typename plain<T>::type, typename plain<Operand>::type, Place...>;
  if constexpr (Context::phase == stage::training && applied::traits.is_users && applied::needs_derivative) {
    static_assert((applied::template has_derivative<Place> && ...),
                  "elementwise: in a training program the functor needs derivative(x), or with several operands "
                  "template <int Input> derivative(a, b, ...)");
  }
  using result = typename applied::result_type;
  return make_node(erased<typename Context::backend_type, Differentiable<Context>, result,
                          std::conditional_t<true, Operand, decltype(Place)>...>(applied{{}, functor}),
                   inputs, {&kind_of<result>, 1});
}

template <class Context, class T, class Operand, class Functor, size_t... Place>
tape::link record_map(const Functor& functor, const tape::link (&inputs)[sizeof...(Place)],
                      std::index_sequence<Place...> /*places*/) {
  using applied = op::map<Functor, T, Operand, Place...>;
  using tag = typename Context::backend_type;
  constexpr bool has_body = !applied::is_unlisted || requires { kernel<applied, tag>::body(); };
  static_assert(has_body, "this op has no kernel on this backend here: backend::cudnn needs nvcc and TENON_CUDNN");
  return inputs[0].owner->add(kernel_of<applied, tag>::entry::body(), &functor, inputs,
                              sizeof(typename applied::result_type));
}

template <class Context, class To, class From, class Link>
Link converted_to(const Link& x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else {
    const Link inputs[] = {x};
    return record_map<Context, To, From>(formula::convert{}, inputs, std::index_sequence<0>{});
  }
}

template <class Formula, class T>
inline constexpr bool is_argument_of = false;
template <size_t Index, class T>
inline constexpr bool is_argument_of<formula::argument<Index, T>, T> = true;

template <class Context, class Wanted, size_t Index, class T, class Link>
Link record_part(formula::argument<Index, T> /*leaf*/, const Link* arguments) {
  return converted_to<Context, Wanted, T>(arguments[Index]);
}

template <class Context, class Wanted, class T>
edge record_part(formula::literal<T> leaf, const edge* /*arguments*/) {
  return make_literal(kind_of<Wanted>, bits_of(static_cast<Wanted>(leaf.number)));
}

template <class Context, class Wanted, class T>
tape::link record_part(formula::literal<T> leaf, const tape::link* arguments) {
  return arguments->owner->add_literal(bits_of(static_cast<Wanted>(leaf.number)), sizeof(Wanted));
}

/// A chain over 16-bit operands becomes one over `float`, between casts, so that it is rounded only at its end.
template <class Context, class Wanted, class Functor, class T, size_t... Place, class... Operands, class Link>
Link record_call(const Functor& functor, const slots<std::index_sequence<Place...>, Operands...>& operands,
                 const Link* arguments, T* /*type*/) {
  using result = typename formula::call<Functor, T, Operands...>::type;
  if constexpr (std::is_same_v<Functor, formula::convert>) {
    return converted_to<Context, Wanted, T>(record_formula<Context, T>(item_at<0>(operands), arguments));
  } else {
    constexpr bool stays_short = formula::Exact<Functor> || (is_argument_of<Operands, T> && ...);
    using own = std::conditional_t<stays_short && std::is_same_v<Wanted, result>, T, computed<T>>;
    const Link inputs[] = {record_formula<Context, own>(item_at<Place>(operands), arguments)...};
    return converted_to<Context, Wanted, std::conditional_t<formula::Predicate<Functor>, bool, own>>(
        record_map<Context, own, own>(functor, inputs, std::index_sequence<Place...>{}));
  }
}

template <class Context, class Wanted, class Functor, class T, class... Operands, class Link>
Link record_part(const formula::call<Functor, T, Operands...>& body, const Link* arguments) {
  return record_call<Context, Wanted>(body.functor, body.operands, arguments, static_cast<T*>(nullptr));
}

template <class Context, class Wanted, class Formula, class Link>
Link record_formula(const Formula& body, const Link* arguments) {
  return record_part<Context, Wanted>(body, arguments);
}

/// Whether X joins the chain of the element-wise op that takes it. One that has a name may be used again, so it is cut
/// and computed once, unless it is too plain to have a graph. In a program the graph does the fusing, and a chain
/// serves only to leave 16-bit results unrounded.
template <class X>
concept Chains = Elementwise<typename std::remove_cvref_t<X>::op_kind> && std::remove_cvref_t<X>::valid &&
    (context_t<X>::phase <= stage::plain ||
     (!std::is_lvalue_reference_v<X> && (!InProgram<context_t<X>> || ShortFloat<element_t<X>>)));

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
    if constexpr (InProgram<context_t<X>>) x.cell.note_chained();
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
  auto body = formula::make<T>(functor, formula::shifted<leaves_before<Place, Fragments...>>(part.body)...);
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
  using shape_type = shape<>;
  static constexpr int weight = 0;
};
template <Expression X>
struct operand_kind<X> {
  using type = element_t<X>;
  using shape_type = shape_t<X>;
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

template <class... X>
using broadcast_of = inferred<op::broadcasting, typename operand_kind<X>::shape_type...>;

/// Applies a functor to operands. At least one is a tensor; others may be numbers.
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
  if constexpr (sizeof...(X) > 1 && broadcast_of<X...>::outcome.failed()) {
    using checked = broadcast_of<X...>;
    TENON_DETAIL_REPORT(checked);
    constexpr size_t first = axes_of(Expression<X>...).find(1);
    return apply(unknown_extents<checked::result.rank, std::conditional_t<compared, bool, beside>>{},
                 *item_at<first>(pack_of(&x...)));
  } else if constexpr (compared && ShortFloat<beside> &&
                       ((Expression<X> && !std::is_same_v<number_in<X>, beside>) || ...)) {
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

/// x in the element type of `like`, which may be a number. If that is a value of a program, so is the result.
template <Expression X, detail::Mappable<X> Like>
auto type_as(const X& x, const Like& /*like*/) {
  using namespace detail;
  if constexpr (requires { requires InProgram<typename Like::context_type>; }) {
    return cast<element_t<Like>>(hold<context_t<Like>>(x));
  } else {
    return cast<number_in<Like>>(x);
  }
}

}  // namespace tenon
