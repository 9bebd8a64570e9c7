#pragma once

#include <array>

#include "../core/foreign.hpp"
#include "../graph/named_axes.hpp"
#include "variable_holder.hpp"

// Arguments that a program may write: a state, or an array or a module of them.
namespace tenon::detail {

/// A specialisation has the `count` of the states in an X, and `for_each(x, function)` over them.
template <class X>
struct states_in {};

template <class X>
concept StateArgument = requires {
  states_in<X>::count;
};

template <StateArgument X, size_t Count>
struct states_in<std::array<X, Count>> {
  static constexpr size_t count = Count * states_in<X>::count;

  static void for_each(auto& items, const auto& function) {
    for (auto& item : items) states_in<X>::for_each(item, function);
  }
};

template <class X>
concept ProgramArgument = Argument<X> || StateArgument<X>;

template <class X>
inline constexpr size_t state_count = 0;
template <StateArgument X>
inline constexpr size_t state_count<X> = states_in<X>::count;

/// The function of a call, and where its arguments are.
struct bound_function {
  void* function;
  const void* const* arguments;
};

/// The states among the arguments of one call.
template <class... In>
struct listed_states {
  static constexpr size_t count = (state_count<In> + ... + 0);

  explicit listed_states(void* function, const In&... in) : arguments{&in...}, bound{function, arguments} {
    variable** next = states;
    const auto list = [&]<class X>(const X& x) {
      if constexpr (StateArgument<X>) {
        states_in<X>::for_each(x, [&](const auto& state) {
          check_not_moved(access::contents(state));
          *next++ = access::contents(state).get();
        });
      }
    };
    (list(in), ...);
  }

  [[nodiscard]] void* callee() { return &bound; }
  [[nodiscard]] span<variable* const> all() const { return {states, count}; }

  const void* arguments[sizeof...(In)];
  bound_function bound;
  variable* states[count + 1]{};
};

/// For a call that has none.
struct no_states {
  explicit no_states(void* own, const auto&... /*in*/) : function(own) {}

  [[nodiscard]] void* callee() const { return function; }
  [[nodiscard]] static span<variable* const> all() { return {}; }

  void* function;
};

template <class... In>
using states_among = std::conditional_t<(StateArgument<In> || ...), listed_states<In...>, no_states>;

/// Has the states in a copy of argument number `place` stand for those of each call.
template <class X>
[[gnu::cold]] void stand_in_for_each(X& copy, int place) {
  states_in<X>::for_each(copy, [&]<class State>(State& own) {
    name_axes(stand_in(own, kind_of<element_t<State>>), shape_t<State>{}, shape<>{}, place);
  });
}

}  // namespace tenon::detail
