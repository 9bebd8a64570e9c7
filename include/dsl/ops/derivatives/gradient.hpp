#pragma once

#include <tuple>

#include "../shapes/matching.hpp"
#include "higher_order.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(loss_rank, ==, "gradient: the loss must be a scalar, with no axes; use sum or mean");
TENON_DETAIL_RULE(jacobian_size, <=,
                  "jacobian: y must have a static shape, with 1 to 1024 elements; for more, use jvp or gradient");
TENON_DETAIL_RULE(tangent_shape, ==, "jvp: the tangent must have the shape of x");

template <class Loss>
inline constexpr bool is_trainable = context_t<Loss>::phase == stage::training&& Floating<element_t<Loss>>;

template <class Loss>
inline constexpr int loss_axes = is_mistaken<shape_t<Loss>> ? 0 : rank_of<Loss>;

/// With no axes, its shape can't show that.
template <class Loss>
concept AfterMistake = is_mistaken<shape_t<Loss>> || !std::remove_cvref_t<Loss>::valid;

template <class Loss>
constexpr void check_trainable() {
  static_assert(is_trainable<Loss> || AfterMistake<Loss>,
                "gradient: the loss must be a floating-point value computed from the arguments of a training program");
}

template <class Loss>
void check_loss() {
  check_trainable<Loss>();
  expect<loss_rank, loss_axes<Loss>, 0>();
}

/// The backward pass from `loss`, which is recorded once however many gradients are asked for. With a `scale` it is
/// that of that multiple of it.
template <class Context, class Loss>
const gradients& gradients_from(const Loss& loss, const value_id* scale = nullptr) {
  const edge seed = scale != nullptr ? recording::redeem(*scale) : make_number(kind_of<element_t<Loss>>, 1);
  return recording::required("gradient").differentiate(edge_of<Context>(loss), seed);
}

/// What a gradient is taken for: all versions of a variable, or one value.
struct gradient_target {
  /// The gradient as a node of its own, which is zero if nothing depends on the target.
  [[nodiscard, TENON_COLD]] TENON_LINKED edge pick(const gradients& all) const {
    for (const node_ptr& source : all.sources()) {
      if (captured.data != nullptr && source != link.source && reads_captured(*source)) {
        fail<error>(
            {"gradient: the loss reads this tensor through a view, or through ops that the program hasn't recorded; "
             "give it the type of a program's value, as in `decltype(x) v = t;`, and use v"});
      }
    }
    const edge found = subject ? all.of(*subject) : all.of(link);
    return found ? make_node(erased<void, true>(op::reshape_as{}), {found, link}) : pullback_chain::zeros_like(link);
  }

  /// That of the sum of y * dy.
  [[nodiscard, TENON_COLD]] TENON_LINKED edge pull_back(const edge& y, const edge& dy) const {
    return pick(gradients({&y, 1}, {&dy, 1}, sums, &derive_further));
  }

  [[nodiscard, TENON_COLD]] TENON_LINKED bool reads_captured(const node& source) const {
    const variable_ptr& home = source.outputs[0].home;
    return source.is_tensor ? source.tensor.overlaps(captured)
                            : home && home->follows && home->follows->reads(captured);
  }

  edge link;
  variable_ptr subject;
  adders sums;
  region captured{};  ///< if it is a tensor
};

/// An expression outside the program, or over parameters alone, is recorded anew wherever it is used.
template <class X>
concept Identifiable = Floating<element_t<X>> &&
    (InProgram<context_t<X>> || Holds<X, variable_ptr> || Holds<X, edge> || requires { typename X::layout_type; });

/// Readies the program for derivatives of Y, and of those in turn.
template <class Y, class X>
gradient_target target_of(const Y& y, const X& x) {
  using where = context_t<Y>;
  using tag = backend_t<Y>;
  recording& program = recording::required("gradient");
  program.higher_order = &derive_further;
  program.primitives[0] = &primitives_for<tag, float>::table;
  if constexpr (sizeof(element_t<Y>) == 8 || sizeof(element_t<X>) == 8)
    program.primitives[1] = &primitives_for<tag, double>::table;
  gradient_target target{edge_of<where>(x), {}, {}};
  target.sums.by_type[kind_of<element_t<Y>>.type] = &add_gradients<tag, element_t<Y>>;
  target.sums.by_type[kind_of<element_t<X>>.type] = &add_gradients<tag, element_t<X>>;
  if constexpr (Holds<X, variable_ptr>) target.subject = access::contents(x);
  if constexpr (Stored<X>) {
    target.captured = access::contents(x);
    if (target.captured.is_local)
      fail<error>(
          {"gradient: a tensor that is made inside the program is a constant; to take a gradient for it, write "
           "`decltype(x) v = t;` and use v"});
  } else if constexpr (requires { x.cell.link().place; }) {
    if (program.chained.contains(x.cell.link().place)) {
      fail<error>(
          {"gradient: a copy of this 16-bit expression has joined a longer one unrounded; hold it in a `value`"});
    }
  }
  if (program.loop != 0) program.loop_derivatives.push_back({edge_of<where>(y), target.link});
  return target;
}

template <class Y, class X>
constexpr bool check_derivative() {
  static_assert(Identifiable<X>,
                "gradient: it is taken for a floating-point parameter, state, tensor or value of the program; hold any "
                "other expression in one of the program's values, as in `decltype(x) v = w * 2;`");
  check_trainable<Y>();
  return Identifiable<X> && is_trainable<Y>;
}

/// Rows `first` to `end` of a Jacobian, along a new first axis.
[[TENON_COLD]] TENON_LINKED edge jacobian_rows(const gradient_target& target, const edge& y, const axes& extents,
                                               int64_t first, int64_t end) {
  if (end - first > 1) {
    const edge upper = jacobian_rows(target, y, extents, first, (first + end) / 2);
    return node_composer::joined<0>(upper, jacobian_rows(target, y, extents, (first + end) / 2, end));
  }
  const region unit = allocate_region(laid_out<row_major>(extents), y->element.size, host);
  for (int64_t place = 0; place < extents.product(); ++place)
    write_number(unit.data, y->element, place, place == first ? 1 : 0);
  return make_node(erased<void, true, void, void>(op::unsqueeze<0>{}),
                   {target.pull_back(y, make_constant(y->element, unit))});
}

template <class Context, class T, int64_t... Y, int64_t... X>
auto jacobian_value(const edge& rows, shape<Y...> /*y*/, shape<X...> /*x*/) {
  const operation to_shape = erased<void, true, void, void>(op::unflatten<0, Y...>{});
  return value_at<value<T, shape<Y..., X...>, Context>>(make_node(to_shape, {rows}));
}

/// Marks the nodes since `floor` that these values depend on.
[[TENON_COLD]] TENON_LINKED void mark_checkpoint(span<const edge> results, std::uint64_t floor) {
  const std::uint64_t name = ++node::count;
  for (node* member : ancestry(results, floor)) {
    if (member->serial > floor && member->op && !member->is_effect()) member->checkpoint = name;
  }
}

}  // namespace detail

/// d loss / d x, where x is a parameter, an argument or any other value of the training program. It is zero if the loss
/// doesn't depend on x. It is a value like any other, so it has a gradient in turn.
template <Expression Loss, Expression X>
auto gradient(const Loss& loss, const X& x) {
  using namespace detail;
  using result = value_like<context<backend_t<Loss>, stage::training>, X>;
  expect<loss_rank, loss_axes<Loss>, 0>();
  if constexpr (check_derivative<Loss, X>()) {
    const gradient_target target = target_of(loss, x);
    return value_at<result>(target.pick(recording::active->differentiate(
        edge_of<context_t<Loss>>(loss), make_number(kind_of<element_t<Loss>>, 1), target.sums)));
  } else {
    return result(access{}, {});
  }
}

/// The derivative of each element of y for each of x, with the axes of y and then those of x. It takes one backward
/// pass for each element of y.
template <Expression Y, Expression X>
auto jacobian(const Y& y, const X& x) {
  using namespace detail;
  constexpr axes extents = static_extents<shape_t<Y>>;
  constexpr bool fits = extents.product() > 0 && extents.product() <= 1024;
  expect<jacobian_size, fits || is_mistaken<shape_t<Y>> ? 1 : greater(extents.product(), 1025), 1024>();
  if constexpr (check_derivative<Y, X>() && fits) {
    const gradient_target target = target_of(y, x);
    return jacobian_value<context_t<Y>, element_t<X>>(
        jacobian_rows(target, edge_of<context_t<Y>>(y), extents, 0, extents.product()), shape_t<Y>{}, shape_t<X>{});
  } else {
    return detach(y);
  }
}

/// How y changes as x moves along `tangent`: the Jacobian times that.
template <Expression Y, Expression X, Expression Tangent>
auto jvp(const Y& y, const X& x, const Tangent& tangent) {
  using namespace detail;
  using where = context<backend_t<Y>, stage::training>;
  if constexpr (check_derivative<Y, X>()) {
    const gradient_target target = target_of(y, x);
    const edge direction =
        edge_of<where>(apply(op::matching<tangent_shape>{}, as_type<element_t<X>>(hold<where>(tangent)), x));
    // The gradient is linear in its seed, so its own gradient for that seed is the product that is wanted.
    const edge root = edge_of<where>(y);
    const gradient_target seed{pullback_chain::zeros_like(root), {}, target.sums};
    return value_at<value_like<where, Y>>(seed.pull_back(target.pull_back(root, seed.link), direction));
  } else {
    return value_like<where, Y>(access{}, {});
  }
}

/// function(x...), which gives a value or a std::tuple of them. A backward pass computes again what it needs from
/// inside, so that none of that is kept in memory.
template <class Function, Expression... X>
requires(sizeof...(X) > 0) auto recompute(const Function& function, const X&... x) {
  using namespace detail;
  using where = typename joined<context_t<X>...>::type;
  if constexpr (where::phase == stage::training) {
    std::tuple<value_like<where, X>...> inputs(x...);
    const std::uint64_t floor = recording::now();
    const auto marked = [&](const auto&... y) {
      const edge results[] = {edge_of<where>(y)...};
      mark_checkpoint(results, floor);
      const edge* next = results;
      return std::tuple<value_like<where, decltype(y)>...>{value_at<value_like<where, decltype(y)>>(*next++)...};
    };
    const auto y = std::apply(function, inputs);
    if constexpr (Expression<decltype(y)>) {
      return std::get<0>(marked(y));
    } else {
      return std::apply(marked, y);
    }
  } else {
    return function(x...);
  }
}

}  // namespace tenon
