#pragma once

#include <tuple>

#include "expression.hpp"

namespace tenon::detail {

using executor_maker = shared<executor> (*)(const location&, const program_options&);

/// Plans and runs a graph once, on the device of its tensors, or else at `otherwise`.
void evaluate_graph(span<const edge> roots, span<const axes> orders, span<region> results, location otherwise,
                    executor_maker start);

/// A tuple of what one op gives. Outside a program they are computed together and at once: left lazy, the second would
/// see what assigning the first does to the op's input.
template <class... T, class... Shapes, class Context>
auto together(const value<T, Shapes, Context>&... parts) {
  using result = std::tuple<value<T, Shapes, Context>...>;
  if constexpr (!InProgram<Context>) {
    if (recording::active == nullptr) {
      using tag = typename Context::backend_type;
      const edge roots[] = {access::contents(parts)...};
      const axes orders[] = {row_major::order(Shapes::rank)...};
      region made[sizeof...(parts)];
      evaluate_graph(roots, orders, made, locator<tag>::find({}), &start_executor<tag>);
      auto take = [next = &made[0]]() mutable { return *next++; };
      return result{value<T, Shapes, Context>(access{}, lower_tensor(kind_of<T>, take()))...};
    }
  }
  return result(parts...);
}

/// Likewise for expressions, as a pair.
template <class A, class B>
auto pair_of(const A& a, const B& b) {
  using where = own_context<A>;
  const auto [first, second] = together(value_like<where, A>(a), value_like<where, B>(b));
  return std::pair(first, second);
}

}  // namespace tenon::detail
