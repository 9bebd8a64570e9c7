#pragma once

#include <array>
#include <tuple>

#include "../core/foreign.hpp"
#include "../graph/expression.hpp"
#include "runner.hpp"
#include "state_arguments.hpp"

namespace tenon {

template <class Signature>
class program;

namespace detail {

template <class X>
inline constexpr bool is_tuple = false;
template <class... X>
inline constexpr bool is_tuple<std::tuple<X...>> = true;
template <class A, class B>
inline constexpr bool is_tuple<std::pair<A, B>> = true;
template <Expression X, size_t Count>
inline constexpr bool is_tuple<std::array<X, Count>> = true;

/// Calls `function` with the members of a tuple, or with `x` itself.
template <class X, class Function>
decltype(auto) with_members(X&& x, Function function) {
  if constexpr (is_tuple<std::remove_cvref_t<X>>) {
    return std::apply(function, x);
  } else {
    return function(x);
  }
}

/// The types that a program's function returns: none, one, or a tuple's.
template <class X>
struct members {
  static_assert(Expression<X>,
                "program: the function must return nothing, an expression, or a tuple or array of expressions");
  using type = type_list<X>;
};
template <>
struct members<void> {
  using type = type_list<>;
};
template <class... X>
struct members<std::tuple<X...>> {
  using type = type_list<std::remove_cvref_t<X>...>;
};
template <class A, class B>
struct members<std::pair<A, B>> : members<std::tuple<A, B>> {};
template <Expression X, size_t Count>
struct members<std::array<X, Count>> : members<decltype(std::tuple_cat(std::declval<std::array<X, Count>>()))> {};

template <class T, class Shape, class Backend>
struct tensor_for;
template <class T, int64_t... Extents, class Backend>
struct tensor_for<T, shape<Extents...>, Backend> {
  using type = tensor<T, shape<Extents...>, Backend>;
};

template <class X, class Backend>
struct result_for : tensor_for<element_t<X>, shape_t<X>, Backend> {};

template <class X, class Backend>
using result_tensor = typename result_for<X, Backend>::type;

template <class Context, class X>
struct placeholder_for : value_for<element_t<expression_t<X>>, shape_t<expression_t<X>>, Context> {};

template <class Context, StateArgument X>
struct placeholder_for<Context, X> {
  using type = X;
};

/// What a program's function gets for an argument.
template <class Context, class X>
using placeholder = typename placeholder_for<Context, X>::type;

template <class X>
inline constexpr axes stored_order = row_major::order(rank_of<X> + (Blocked<X> ? 1 : 0));

template <Stored X>
const region& argument_from(const X& x) {
  return access::contents(x);
}

/// An argument that has no elements of its own is evaluated first.
template <class X>
region argument_from(const X& x) {
  if constexpr (StateArgument<X>) {
    return {nullptr, {}, 1, host, {}, false, true};  // it only keeps the place, and its states follow all others
  } else if constexpr (Scalar<X>) {
    using T = number_t<X>;
    if constexpr (std::is_same_v<X, T> || sizeof(X) == sizeof(T)) {
      if constexpr (std::is_unsigned_v<X>) check_fits<T>("program", x);
      return {const_cast<X*>(&x), {}, sizeof(T), host, {}, false, true};
    } else {
      region widened = allocate_region({}, sizeof(T), host);
      *static_cast<T*>(widened.data) = static_cast<T>(x);
      widened.is_number = true;
      return widened;
    }
  } else if constexpr (Foreign<const X>) {
    return access::contents(static_cast<const decltype(view(x))&>(view(x)));
  } else if constexpr (Blocked<X>) {
    return argument_from(x.blocks());
  } else if constexpr (InProgram<context_t<X>>) {
    static_assert(sizeof(X) == 0, "a program can't be called inside another; call its function or its model instead");
    return {};
  } else {
    return evaluation<X, backend_t<X>>::readable(x);
  }
}

/// The regions of a call, side by side. A single one is used where it lies: counting its owners would show in the time
/// of a small program.
template <size_t Count>
struct side_by_side {
  [[nodiscard]] const region* data() const { return items; }
  region items[Count + (Count == 0 ? 1 : 0)];
};
template <>
struct side_by_side<1> {
  [[nodiscard]] const region* data() const { return &item; }
  const region& item;
};

TENON_DETAIL_RULE(target_count, ==, "into: give one target for each result");

/// Where `into` writes a Result. A flat container keeps its one axis, whatever the result's shape.
template <class Result, class X>
decltype(auto) target_from(X& out) {
  static_assert(std::is_same_v<decltype(out.data()), element_t<Result>*>,
                "into: a target must be writable, and have its result's element type");
  static_assert(block_size<X> == block_size<Result>,
                "into: a target must be channels_blocked just as its result is; use in_blocks");
  if constexpr (!Flat<X>) report<assignment<shape_t<expression_t<X>>, shape_t<Result>>>();
  return argument_from(out);
}

template <class X>
inline constexpr element_kind kind_of_argument = kind_of<element_t<X>>;
template <StateArgument X>
inline constexpr element_kind kind_of_argument<X>{};

/// What the function gets for argument number `place`.
template <class X>
X placeholder_at(value_id link, [[maybe_unused]] const void* const* given, [[maybe_unused]] int place) {
  if constexpr (StateArgument<X>) {
    X copy = *static_cast<const X*>(given[place]);
    stand_in_for_each(copy, place);
    return copy;
  } else {
    if constexpr (has_names<shape_t<X>>) name_axes(link, shape_t<X>{}, shape<>{}, place);
    return X(access{}, link);
  }
}

/// A program's function over placeholders of the types `Values`. Its arrays end in a spare item, since none may be
/// empty.
template <class Function, class Backend, class Returned, class Results, class Places, class... Values>
struct typed_call;

template <class Function, class Backend, class Returned, class... Results, size_t... Place, class... Values>
struct typed_call<Function, Backend, Returned, type_list<Results...>, std::index_sequence<Place...>, Values...> {
  static constexpr element_kind kinds[] = {kind_of_argument<Values>..., {}};
  static constexpr axes row_major_orders[] = {stored_order<Results>..., {}};

  template <class Context>
  [[TENON_COLD]] static void record(void* function, [[maybe_unused]] const value_id* arguments,
                                    [[maybe_unused]] value_id* out) {
    [[maybe_unused]] const void* const* given = nullptr;
    if constexpr ((StateArgument<Values> || ...)) {
      given = static_cast<const bound_function*>(function)->arguments;
      function = static_cast<const bound_function*>(function)->function;
    }
    [[maybe_unused]] pack<Values...> in{{placeholder_at<Values>(arguments[Place], given, Place)}...};
    if constexpr (std::is_void_v<Returned>) {
      (*static_cast<Function*>(function))(static_cast<slot<Place, Values>&>(in).item...);
    } else {
      with_members((*static_cast<Function*>(function))(static_cast<slot<Place, Values>&>(in).item...),
                   [&](const auto&... result) { ((*out++ = lower<Context>(as_stored(result))), ...); });
    }
  }

  template <class Context>
  static program_call with(void* function, span<variable* const> states, const region* arguments) {
    return {{typeid(type_list<Values...>),
             typeid(Backend),
             Context::phase == stage::training,
             {kinds, sizeof...(Values)},
             sizeof...(Results),
             &record<Context>},
            function,
            {arguments, sizeof...(Values)},
            {row_major_orders, sizeof...(Results)},
            states};
  }

  template <class Home, size_t... Result>
  static auto gathered([[maybe_unused]] const region* made, std::index_sequence<Result...> /*places*/) {
    if constexpr (requires { typename Returned::value_type; }) {
      using each = result_tensor<typename Returned::value_type, Home>;
      return std::array<each, sizeof...(Result)>{access::make<each>(made[Result])...};
    } else {
      return std::tuple<result_tensor<Results, Home>...>(access::make<result_tensor<Results, Home>>(made[Result])...);
    }
  }

  template <class Home>
  static auto call(runner& own, const program_call& asked) {
    region made[] = {{nullptr, {}, sizeof(element_t<Results>)}..., {}};
    const region* leader = asked.arguments.data();
    while (leader->is_number) ++leader;
    own.call(asked, {made, sizeof...(Results)}, leader != asked.arguments.end() ? &leader->where : nullptr);
    if constexpr (is_tuple<Returned>) {
      return gathered<Home>(made, std::index_sequence_for<Results...>{});
    } else if constexpr (!std::is_void_v<Returned>) {
      return access::make<result_tensor<Returned, Home>>(made[0]);
    }
  }

  template <class... Targets>
  static void write(runner& own, const program_call& asked, Targets&... out) {
    expect<target_count, sizeof...(Targets), sizeof...(Results)>();
    if constexpr (sizeof...(Targets) == sizeof...(Results)) {
      const side_by_side<sizeof...(out)> targets{{target_from<Results>(out)...}};
      axes orders[] = {stored_order<Results>..., {}};
      own.call_into(asked, {targets.data(), sizeof...(out)}, {orders, sizeof...(out)});
    }
  }
};

/// The backend of the first argument that is no number and no state, or else the program's.
template <class Otherwise, class... In>
struct home_of {
  using type = Otherwise;
};
template <class Otherwise, class First, class... Rest>
struct home_of<Otherwise, First, Rest...> {
  using type = backend_t<expression_t<First>>;
};
template <class Otherwise, class First, class... Rest>
requires Scalar<First> || StateArgument<First>
struct home_of<Otherwise, First, Rest...> : home_of<Otherwise, Rest...> {
};

template <class Function>
concept Rewritten = requires {
  typename Function::is_rewritten;
};

/// What `training` and `inference` return. It records its function when it first meets a list of argument types, and
/// plans when it first meets their extents. Any number of threads may call it.
template <class Context, class Function>
class runnable {
  using backend_type = typename Context::backend_type;

  // The callers work out `Returned` themselves: done here, it would add this whole alias to an error in the function.
  template <class Returned, class... In>
  using call_with = typed_call<Function, backend_type, std::remove_cvref_t<Returned>,
                               typename members<std::remove_cvref_t<Returned>>::type, std::index_sequence_for<In...>,
                               placeholder<Context, In>...>;

 public:
  runnable(backend_type tag, Function function, const program_options& options)
      : function_(std::move(function)),
        runner_(runner::make(start_executor<backend_type>(locator<backend_type>::find(tag), options), options)) {
    if constexpr (Rewritten<Function>) runner_->own_pass = function_.template pass_for<backend_type>();
  }
  runnable(const runnable&) = delete;
  runnable(runnable&&) = default;  // NOLINT(performance-noexcept-move-constructor): as the function's
  ~runnable() = default;

  /// Runs and waits. The results are new tensors on the first tensor argument's backend.
  template <ProgramArgument... In>
  auto operator()(const In&... in) const {
    using typed = call_with<decltype(function_(std::declval<placeholder<Context, In>&>()...)), In...>;
    const region arguments[] = {argument_from(in)..., {}};
    states_among<In...> states(&function_, in...);
    return typed::template call<typename home_of<backend_type, In...>::type>(
        held(), typed::template with<Context>(states.callee(), states.all(), arguments));
  }

  /// Writes the results to a tensor, view, container or matrix, or a std::tie of them, and allocates nothing. If all of
  /// these and the arguments are on the GPU, it only queues the work on the program's stream.
  template <class Out, ProgramArgument... In>
  void into(Out&& out, const In&... in) const {
    using typed = call_with<decltype(function_(std::declval<placeholder<Context, In>&>()...)), In...>;
    const side_by_side<sizeof...(In)> arguments{{argument_from(in)...}};
    states_among<In...> states(&function_, in...);
    const program_call asked = typed::template with<Context>(states.callee(), states.all(), arguments.data());
    with_members(out, [&](auto&... target) { typed::write(held(), asked, target...); });
  }

  /// Records and plans for arguments like these, without running.
  template <ProgramArgument... In>
  void prepare(const In&... in) const {
    using typed = call_with<decltype(function_(std::declval<placeholder<Context, In>&>()...)), In...>;
    const region arguments[] = {argument_from(in)..., {}};
    states_among<In...> states(&function_, in...);
    held().prepare(typed::template with<Context>(states.callee(), states.all(), arguments));
  }

  /// Times each step on these arguments, and describes their plan. It leaves parameters and states as they were.
  template <ProgramArgument... In>
  std::string measure(const In&... in) const {
    using typed = call_with<decltype(function_(std::declval<placeholder<Context, In>&>()...)), In...>;
    const region arguments[] = {argument_from(in)..., {}};
    states_among<In...> states(&function_, in...);
    return held().measure(typed::template with<Context>(states.callee(), states.all(), arguments));
  }

  /// The graph for arguments like these, as text, after each pass that changes it.
  template <ProgramArgument... In>
  std::string explain(const In&... in) const {
    using typed = call_with<decltype(function_(std::declval<placeholder<Context, In>&>()...)), In...>;
    const region arguments[] = {argument_from(in)..., {}};
    states_among<In...> states(&function_, in...);
    return held().explain(typed::template with<Context>(states.callee(), states.all(), arguments));
  }

  /// The next call first zeroes the states that it assigns, but for those that are set in between. This allocates and
  /// locks nothing.
  void reset() {
    if (Context::phase == stage::training) {
      fail<error>({"reset: it would clear a training program's optimiser too; use set(0) on the state"});
    }
    held().resets = ++variable::set_clock;
  }

  /// Another program, for another thread, stream or backend. It shares the parameters and states, except that a clone
  /// of an inference program has its own copy of the states that it writes.
  template <class Backend>
  [[nodiscard]] auto clone(Backend tag) const {
    runnable<context<Backend, Context::phase>, Function> copy(tag, function_, held().options);
    copy.runner_->inherit(*runner_, std::is_same_v<Backend, backend_type>, Context::phase == stage::training);
    return copy;
  }

  /// The steps of each plan, one a line, with their memory, and with their times if they have been measured.
  [[nodiscard]] std::string describe() const { return held().describe(); }

  /// The same as a graph, in Graphviz's language.
  [[nodiscard]] std::string graphviz() const { return held().graphviz(); }

 private:
  template <class, class>
  friend class runnable;
  template <class>
  friend class tenon::program;

  [[nodiscard]] runner& held() const {
    if (!runner_) fail<error>({"a program was used after it was moved from"});
    return *runner_;
  }

  mutable Function function_;  ///< only one thread records at a time
  shared<runner> runner_;
};

}  // namespace detail

/// A program in which `function` may ask for gradients and update parameters. It is called with placeholder values,
/// not on every run: the tensors, parameters and states that it captures are current on each call,
/// and all else is constant.
template <class Backend, class Function>
auto training(Backend tag, Function function, const program_options& options = {}) {
  return detail::runnable<detail::context<Backend, detail::stage::training>, Function>(tag, std::move(function),
                                                                                       options);
}

/// A program without gradients, for which no backward code is compiled.
template <class Backend, class Function>
auto inference(Backend tag, Function function, const program_options& options = {}) {
  return detail::runnable<detail::context<Backend, detail::stage::inference>, Function>(tag, std::move(function),
                                                                                        options);
}

}  // namespace tenon
