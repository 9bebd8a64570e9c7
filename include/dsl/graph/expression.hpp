#pragma once

#include "../core/pack.hpp"
#include "cell.hpp"
#include "copy.hpp"
#include "named_axes.hpp"
#include "unplanned.hpp"
#include "value.hpp"

namespace tenon {

template <Element T, Expression X>
auto cast(X&& x);

}  // namespace tenon

namespace tenon::detail {

template <class Op, class... X>
auto apply(Op op, const X&... x);

/// A tensor or view inside an expression. It shares a tensor's elements, and so keeps them alive.
template <class T, class Shape, class Backend>
struct tensor_leaf {
  using value_type = T;
  using shape_type = Shape;
  using context_type = context<Backend, stage::plain>;
  region contents_;
};

/// A parameter or state inside an expression, and the moment at which the code named it.
template <class T, class Shape>
struct variable_leaf {
  using value_type = T;
  using shape_type = Shape;
  using context_type = context<void, stage::free>;
  variable_ptr contents_;
  std::uint64_t time;
  std::uint64_t version;
};

/// A number inside an expression. Inside a program it may be a random key, whose `bits` then name its loop.
template <class T>
struct number_leaf {
  using value_type = T;
  using shape_type = shape<>;
  using context_type = context<void, stage::free>;
  std::uint64_t bits;
  bool is_random_key = false;
};

/// Stands for a size inside an expression, by having that many elements; see ops/sizes.hpp.
template <int64_t Extent>
struct size_leaf {
  using value_type = bool;
  using shape_type = shape<Extent>;
  using context_type = context<void, stage::free>;

  int64_t element_count;
};

/// Whether parameters or states are under X, as far as its type tells.
template <class X>
inline constexpr bool has_variables =
    context_t<X>::phase == stage::eager_trainable || Holds<X, variable_ptr> || requires {
  requires X::has_variable_operands;
};

template <class... Contexts>
struct joined {
  static constexpr size_t leader = [] {
    const stage stages[] = {Contexts::phase...};
    size_t best = 0;
    for (size_t place = 1; place < sizeof...(Contexts); ++place) best = stages[place] > stages[best] ? place : best;
    return best;
  }();
  using type = type_at<leader, Contexts...>;

  /// A program takes tensors from anywhere as constants. Otherwise all operands are on one backend.
  static constexpr bool agree = ((Contexts::phase == stage::free || (InProgram<type> && !InProgram<Contexts>) ||
                                  std::is_same_v<typename Contexts::backend_type, typename type::backend_type>)&&...);
};

/// Op's shape rule, run by the compiler.
template <class Op, class... Shapes>
struct inferred {
  static constexpr auto both = [] {
    verdict check;
    const axes extents = Op::shape(check, named_extents<Shapes>...);
    return std::pair{extents, check};
  }();
  static constexpr axes result = both.first;
  static constexpr verdict outcome = both.second;
  static constexpr verdict unreported = (is_mistaken<Shapes> || ...) ? verdict{} : outcome;
};

template <class Op, class... X>
constexpr unplanned_cost cost_of_op() {
  constexpr int64_t most = Elementwise<Op> ? most_unplanned_elements : Op::most_unplanned;
  if constexpr (most > 0 && (cost_unplanned<X>.is_possible && ...)) {
    unplanned_cost cost =
        (cost_of_array<typename Op::template result<element_t<X>...>>(inferred<Op, shape_t<X>...>::result, most) + ... +
         cost_unplanned<X>);
    cost.is_possible &= !inferred<Op, shape_t<X>...>::outcome.failed() && Op::template accepts<element_t<X>...> &&
                        ((static_extents<shape_t<X>>.product() <= most) && ...);
    cost.has_other_ops |= !Elementwise<Op>;
    return cost;
  } else {
    return {false, !Elementwise<Op> || (cost_unplanned<X>.has_other_ops || ...)};
  }
}

/// Only tensors and plain expressions have a cost.
template <stage Phase, class Op, class... X>
inline constexpr unplanned_cost cost_in{};

template <class Op, class... X>
inline constexpr unplanned_cost cost_in<stage::plain, Op, X...> = cost_of_op<Op, X...>();

/// The context of Op over X...: anything but an element-wise op over tensors needs a graph, unless it is small.
template <class Op, class... X>
struct context_for_op {
  using leader = typename joined<context_t<X>...>::type;
  static constexpr unplanned_cost cost = cost_in<leader::phase, Op, X...>;
  using type = std::conditional_t<
      Eager<leader> || (cost.has_other_ops && !cost.is_low()),
      context<typename leader::backend_type, (has_variables<X> || ...) ? stage::eager_trainable : stage::eager>,
      leader>;
};

template <class Op, class... X>
using context_of_op = typename context_for_op<Op, X...>::type;

template <class Context>
link_t<Context> link_to(const edge& made) {
  if constexpr (InProgram<Context>) {
    return recording::issue(made);
  } else {
    return made;
  }
}

template <class Value>
Value value_at(const edge& made) {
  return Value(access{}, link_to<context_t<Value>>(made));
}

[[TENON_COLD]] TENON_LINKED edge edge_at(value_id link) { return recording::redeem(link); }
[[TENON_COLD]] TENON_LINKED edge edge_at(const edge& link) {
  if (!link) fail<error>({"an expression was used after it was moved from"});
  return link;
}

template <class Context, class X>
edge edge_of(const X& x) {
  return edge_at(lower<Context>(x));
}

[[TENON_COLD]] TENON_LINKED edge record_node(const op_type& table, const void* op, span<const edge> inputs) {
  for (const edge& input : inputs) edge_at(input);
  return make_node({table, op}, inputs);
}

[[TENON_COLD]] TENON_LINKED value_id record_node(const op_type& table, const void* op, span<const value_id> inputs) {
  vector<edge> links;
  for (const value_id input : inputs) links.push_back(recording::redeem(input));
  return recording::issue(make_node({table, op}, links));
}

/// Reports the rule that an op would break. Each function between the user's line and the report lengthens the error,
/// so those that most mistakes go through do this before they apply the op.
#define TENON_DETAIL_REPORT(...) \
  if constexpr (__VA_ARGS__::unreported.failed()) { \
    using ::tenon::detail::broken; \
    broken<__VA_ARGS__::outcome.left, __VA_ARGS__::outcome.right>(::tenon::detail::rule<__VA_ARGS__::outcome.hash>{}); \
  } \
  static_assert(true)

template <int Rank>
struct after_mistake {
  static constexpr axes result = padded_with({}, Rank, mistaken);
};

/// What an expression of another type becomes, if it is assigned to the result of an op.
struct another_expression {
  template <Expression X>
  another_expression(const X& /*source*/) {
    static_assert(is_mistaken<shape_t<X>>,
                  "assignment: the result of each op has a type of its own; to assign to it, as in a loop, declare it "
                  "with `value` rather than `auto`");
  }
};

/// An op applied to operands. Inside a program these are all values, so the type has no history.
template <class Op, class... Operands>
struct expr {
  using op_kind = Op;
  using checked = inferred<Op, shape_t<Operands>...>;
  using value_type = typename Op::template result<element_t<Operands>...>;
  using context_type = context_of_op<Op, Operands...>;

  static constexpr bool has_variable_operands = (has_variables<Operands> || ...);
  static constexpr unplanned_cost unplanned = cost_in<context_type::phase, Op, Operands...>;

  /// After a mistake nothing more is instantiated, so that it gives one error.
  static constexpr bool valid = !checked::outcome.failed() && Op::template accepts<element_t<Operands>...> &&
                                joined<context_t<Operands>...>::agree && !(is_mistaken<shape_t<Operands>> || ...);

  using shape_type = decltype(shape_of_result<std::conditional_t<valid, checked, after_mistake<checked::result.rank>>>(
      std::make_index_sequence<checked::result.rank>{}));

  expr(Op applied, pack<Operands...>&& held) : op(applied), operands(static_cast<pack<Operands...>&&>(held)) {}
  expr(const expr&) = default;
  expr(expr&&) noexcept = default;
  ~expr() = default;

  // The result of an op is no view: `slice<0, 0, 2>(a) = b` would change nothing.
  expr& operator=(const expr&) & = default;
  expr& operator=(expr&&) & noexcept = default;
  void operator=(another_expression /*source*/) & {}  // NOLINT(misc-unconventional-assign-operator)

  /// The only element. It doesn't compile inside a program.
  [[nodiscard]] value_type item() const { return item_of(*this); }

  template <class Context, size_t... Place>
  [[nodiscard]] link_t<Context> record(std::index_sequence<Place...> /*places*/) const {
    if constexpr (!valid) {
      return {};
    } else if constexpr (Elementwise<Op>) {
      const edge leaves[] = {edge_of<Context>(static_cast<const slot<Place, Operands>&>(operands).item)...};
      return link_to<Context>(op.template record<Context>(leaves));
    } else if constexpr (Widened<Op, typename Context::backend_type, element_t<Operands>...>) {
      return lower<Context>(tenon::cast<value_type>(detail::apply(
          on_copies_of<value_type>(op), tenon::cast<computed<element_t<Operands>>>(value_like<Context, Operands>(
                                            access{}, lower<Context>(item_at<Place>(operands))))...)));
    } else {
      static_assert(std::is_trivially_copyable_v<Op> && alignof(Op) <= alignof(int64_t),
                    "an op may hold only plain numbers");
      if constexpr (Context::phase == stage::training && Op::traits.is_users) {
        Op::template expect_derivative<Context, expr, Operands...>();
      }
      const link_t<Context> inputs[] = {lower<Context>(static_cast<const slot<Place, Operands>&>(operands).item)...};
      return record_node(op_table<Op, typename Context::backend_type, Differentiable<Context>, as_seen_by<Op, expr>,
                                  as_seen_by<Op, Operands>...>,
                         &op, span<const link_t<Context>>(inputs));
    }
  }

  using places = std::index_sequence_for<Operands...>;

  Op op;
  pack<Operands...> operands;
  cell_t<context_type> cell{};
};

[[TENON_COLD]] TENON_LINKED edge lower_tensor(element_kind element, const region& contents) {
  if (recording::active != nullptr) return recording::active->capture(contents, element);
  edge source = make_source(element);
  source.source->is_tensor = true;
  source.source->tensor = contents;
  return source;
}

/// `version` is the one that the code named, or 0 for the present one.
[[TENON_COLD]] TENON_LINKED edge lower_variable(element_kind element, const variable_ptr& subject, std::uint64_t time,
                                                std::uint64_t version = 0) {
  check_not_moved(subject);
  if (recording::active != nullptr) return recording::active->read(subject, element, time);
  edge source = make_source(element, subject);
  source.source->version = version != 0 ? version : subject->version();
  return source;
}

TENON_LINKED std::uint64_t version_of(const variable_ptr& subject) { return subject ? subject->version() : 0; }

[[TENON_COLD]] TENON_LINKED value_id issue_variable(element_kind element, const variable_ptr& subject,
                                                    std::uint64_t time) {
  return recording::issue(lower_variable(element, subject, time));
}

/// Lowers what is neither a value of this context nor an op.
template <class Backend, class X>
edge lower_leaf(const X& x) {
  constexpr element_kind element = kind_of<element_t<X>>;
  if constexpr (Stored<X>) {
    return lower_tensor(element, access::contents(x));
  } else if constexpr (requires { x.as_region(); }) {
    return lower_tensor(element, x.as_region());
  } else if constexpr (requires { x.is_random_key; }) {
    return x.is_random_key ? recording::required("a random draw").random_key(static_cast<size_t>(x.bits))
                           : make_literal(element, x.bits);
  } else if constexpr (requires { x.element_count; }) {
    return make_shape(axes_of(x.element_count));
  } else if constexpr (requires { x.time; }) {
    return lower_variable(element, x.contents_, x.time, x.version);
  } else if constexpr (Holds<X, variable_ptr>) {
    return lower_variable(element, access::contents(x), access::named_at(x));
  } else if constexpr (std::is_same_v<backend_t<X>, Backend>) {
    return access::contents(x);
  } else {
    return evaluation<X, backend_t<X>>::as_constant(x);
  }
}

template <class Context, class X>
link_t<Context> lower(const X& x) {
  if constexpr (is_mistaken<shape_t<X>>) {
    return {};
  } else if constexpr (InProgram<context_t<X>> && !InProgram<Context>) {
    static_assert(sizeof(X) == 0,
                  "value: one that starts from parameters or captured tensors can't take a program's values; "
                  "give it the type of one of those, as in `decltype(x) h = w;`");
    return {};
  } else if constexpr (Blocked<X>) {
    return lower<Context>(x.unblocked());
  } else if constexpr (requires { x.carrier; }) {
    return lower<Context>(x.as_number());
  } else if constexpr (requires { typename X::places; }) {
    if constexpr (Eager<Context> && Eager<context_t<X>> && Context::phase < context_t<X>::phase) {
      return lower<context_t<X>>(x);
    } else if constexpr (std::is_same_v<context_t<X>, Context> && Context::phase >= stage::eager) {
      return x.cell.is_filled() ? x.cell.link() : x.cell.fill(x.template record<Context>(typename X::places{}));
    } else {
      return x.template record<Context>(typename X::places{});
    }
  } else if constexpr (InProgram<context_t<X>>) {
    return access::contents(x);
  } else if constexpr (!InProgram<Context>) {
    return lower_leaf<typename Context::backend_type>(x);
  } else if constexpr (Holds<X, variable_ptr> && !requires { x.time; }) {
    return issue_variable(kind_of<element_t<X>>, access::contents(x), access::named_at(x));
  } else {
    return recording::issue(lower_leaf<typename Context::backend_type>(x));
  }
}

/// X as an expression in `Context` keeps it: cut to a value if that is possible yet, and else as it is.
template <class Context, class X>
auto hold(const X& x) {
  if constexpr (InProgram<Context> || Eager<context_t<X>>) {
    return bare(value_like<Context, X>(access{}, lower<Context>(x)));
  } else if constexpr (Stored<X>) {
    return tensor_leaf<element_t<X>, shape_t<X>, backend_t<X>>{access::contents(x)};
  } else if constexpr (Holds<X, variable_ptr> && !requires { x.time; }) {
    return variable_leaf<element_t<X>, shape_t<X>>{access::contents(x), access::named_at(x),
                                                   version_of(access::contents(x))};
  } else {
    return x;
  }
}

template <class Op, class... T>
void wrong_element_types() {
  static_assert(sizeof(Op) == 0,
                "element types: this op takes floating operands of one type, and labels or indices of int32, int64 or "
                "uint8; use cast<T>");
}

template <class Op>
void wrong_backends() {
  static_assert(sizeof(Op) == 0, "backends: the operands of an op must be on one backend; use to(backend, t)");
}

/// Its operands' types are deduced, for the reason that `bare` gives.
template <class Op, class... Operands>
expr<Op, Operands...> make_expr(Op op, Operands... held) {
  return {op, {{static_cast<Operands&&>(held)}...}};
}

/// Applies an op: the one place where expressions are built and checked.
template <class Op, class... X>
auto apply(Op op, const X&... x) {
  using where = context_of_op<Op, X...>;
  using result = decltype(make_expr(op, hold<where>(x)...));
  TENON_DETAIL_REPORT(result::checked);
  if constexpr (result::checked::outcome.failed() || (is_mistaken<shape_t<X>> || ...)) {
    // It has been reported.
  } else if constexpr (!Op::template accepts<element_t<X>...>) {
    wrong_element_types<Op, element_t<X>...>();
  } else if constexpr (!joined<context_t<X>...>::agree) {
    wrong_backends<Op>();
  }
  if constexpr (where::phase == stage::plain && !Elementwise<Op>) {
    return make_expr(op, shrunk(x)...);
  } else {
    return make_expr(op, hold<where>(x)...);
  }
}

}  // namespace tenon::detail
