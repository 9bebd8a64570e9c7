#pragma once

#include <algorithm>
#include <tuple>

#include "slice.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(split_not_negative, >=, "split: a size must not be negative");

namespace op {

/// All parts of input 0 at once, so that their gradients are joined by one node rather than padded and added. That
/// node takes each part's gradient, or a zero, and then the whole.
template <bool Backward, int Axis, int64_t... Sizes>
struct parts {
  static constexpr int64_t sizes[sizeof...(Sizes)] = {Sizes...};  // Clang 14 needs the bound
  static constexpr op_traits traits{.name = Backward ? "split_gradient" : "split",
                                    .shape_only = Backward ? std::uint64_t{1} << sizeof...(Sizes) % 64 : 0,
                                    .results = Backward ? 1 : sizeof...(Sizes),
                                    .is_view = !Backward,
                                    .is_linear = !Backward};

  static constexpr int64_t before(size_t part) {
    int64_t total = 0;
    while (part > 0) total += sizes[--part];
    return total;
  }

  static void infer(span<const geometry> in, span<geometry> out) {
    const geometry& whole = in[in.size() - 1];
    verdict check;
    slice<Axis, 0, 0, 1, (Sizes + ...)>::shape(check, whole.extents);
    if (check.failed()) raise_for(check, {&whole, 1});
    for (size_t part = 0; part < out.size(); ++part) {
      out[part].extents = whole.extents;
      if (!Backward) out[part].extents[resolve_axis(Axis, whole.rank())] = sizes[part];
    }
  }

  static void list_moves(span<const geometry> in, span<const geometry> out, vector<box_move>& moves) {
    const box whole{Backward ? out[0] : in[0]};
    for (size_t part = 0; part < sizeof...(Sizes); ++part) {
      const box chosen = whole.narrowed(resolve_axis(Axis, whole.layout.rank()), before(part), sizes[part]);
      moves.push_back(Backward ? box_move{part, {broadcast_to(in[part], chosen.layout.extents)}, chosen}
                               : box_move{0, chosen, {out[part]}, part});
    }
  }

  [[TENON_COLD]] static void derive(const derivation& task) {
    vector<edge> inputs;
    for (const edge& dy : task.dy) inputs.push_back(dy ? dy : make_literal(task.input(0)->element, 0));
    inputs.push_back(task.input(0));
    task.found[0] = make_node(erased<void>(parts<true, Axis, Sizes...>{}), inputs);
  }
};

}  // namespace op

template <int Axis, int64_t... Sizes, class X, size_t... Place>
auto split_into(const X& x, std::index_sequence<Place...> /*places*/) {
  using all = op::parts<false, Axis, Sizes...>;
  using where = context_t<X>;
  using T = element_t<X>;
  const auto slices =
      pack_of(apply(op::slice<Axis, all::before(Place), all::before(Place + 1), 1, (Sizes + ...)>{}, x)...);
  if constexpr (where::phase == stage::training && Floating<T> && sizeof...(Sizes) < 64 &&
                std::remove_cvref_t<decltype(item_at<0>(slices))>::valid) {
    const element_kind kinds[] = {(static_cast<void>(Place), kind_of<T>)...};
    const edge made = make_node(erased<void, true>(all{}), {edge_of<where>(x)}, kinds);
    return std::tuple(value_at<value_like<where, decltype(item_at<Place>(slices))>>({made.source, Place})...);
  } else {
    return std::tuple(item_at<Place>(slices)...);
  }
}

}  // namespace detail

/// A tuple of the parts of x along an axis, whose extent the sizes must add up to.
template <int Axis, std::int64_t First, std::int64_t... Sizes>
auto split(const Expression auto& x) {
  detail::expect<detail::split_not_negative, (std::min)({First, Sizes...}), 0>();
  return detail::split_into<Axis, detail::greater(First, 0), detail::greater(Sizes, 0)...>(
      x, std::make_index_sequence<1 + sizeof...(Sizes)>{});
}

}  // namespace tenon
