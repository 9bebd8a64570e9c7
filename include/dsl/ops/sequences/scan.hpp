#pragma once

#include <array>

#include "../../graph/together.hpp"
#include "../elementwise/convert.hpp"
#include "../random/random.hpp"
#include "../shapes/matching.hpp"
#include "../shapes/permute.hpp"
#include "loop.hpp"

namespace tenon {

struct scan_options {
  /// Whether it starts at the end. Each result still lies where its step's input does.
  bool reverse = false;
};

namespace detail {

TENON_DETAIL_RULE(scan_steps, ==, "scan: all sequences must have the same number of steps");
TENON_DETAIL_RULE(scan_carry, ==, "scan: the next carry must have the shape of the first");

namespace op {

/// Input 0, once it has been found to be as long as input 1.
struct as_many_steps : reshaping {
  static constexpr axes shape(verdict& check, const axes& x, const axes& first) {
    check.numbers<axis_below_rank>(0, x.rank);
    check.sizes<scan_steps>(x[0], first[0]);
    return x.rank > 0 ? x : all_dynamic(1);
  }
};

}  // namespace op

template <class Backend>
[[TENON_COLD]] edge draw_keys(const edge& key, const edge& like, std::uint64_t draw) {
  const op::draw<float> keys{{distribution::whole, 0, std::uint64_t{1} << 63U, draw}, {}};
  return make_node(erased<Backend, false, void, void, void>(keys), {key, like}, {&kind_of<int64_t>, 1});
}

template <class Context, class Backend = typename Context::backend_type>
constexpr loop_parts loop_parts_for() {
  if constexpr (Differentiable<Context>) {
    return {&derive_loop, &convert_to<Backend>, &add_gradients<Backend, float>};
  } else {
    return {};
  }
}

/// An expression, or a tuple, pair or array of them, as a tuple.
template <class X>
auto as_tuple(const X& x) {
  if constexpr (Expression<X>) {
    return std::tuple<const X&>(x);
  } else {
    return std::apply([](const auto&... each) { return std::tie(each...); }, x);
  }
}

/// The opposite, for as many items from `First` on as a `Like` has.
template <class Like, size_t First = 0, class Items>
auto grouped_as(const Items& items) {
  if constexpr (Expression<Like>) {
    return std::get<First>(items);
  } else {
    return [&]<size_t... Place>(std::index_sequence<Place...> /*places*/) {
      if constexpr (sizeof...(Place) > 0 && requires(Like like) { like.data(); }) {
        return std::array{std::get<First + Place>(items)...};
      } else {
        return std::tuple<std::remove_cvref_t<decltype(std::get<First + Place>(items))>...>(
            std::get<First + Place>(items)...);
      }
    }
    (std::make_index_sequence<std::tuple_size_v<Like>>{});
  }
}

template <class Shape>
struct step_shape;
template <int64_t Steps, int64_t... Extents>
struct step_shape<shape<Steps, Extents...>> : shape_from<Extents...> {};

template <int64_t Steps, class Shape>
struct sequence_shape;
template <int64_t Steps, int64_t... Extents>
struct sequence_shape<Steps, shape<Extents...>> : shape_from<Steps, Extents...> {};

template <class Context, class X, class Shape>
auto value_shaped(const edge& link) {
  return bare(value_at<value_like<Context, operand<element_t<X>, Shape>>>(link));
}

/// Where a loop over these is recorded.
template <class... X>
using loop_context = own_context<type_at<joined<context_t<X>...>::leader, std::remove_cvref_t<X>...>>;

/// From the placeholders of the carries, the next carries and the other results, to a tuple of the loop's.
template <int Axis, int64_t Steps, class... Carry, class... Next, class... Y>
auto finish_scan(loop_recorder& loop, bool reverse, const std::tuple<Carry...>& carries,
                 const std::tuple<Next...>& next, const std::tuple<Y...>& ys) {
  using where = loop_context<Carry..., Next..., Y...>;
  constexpr bool fits = std::is_same_v<type_list<element_t<Carry>...>, type_list<element_t<Next>...>>;
  static_assert(fits || (is_mistaken<shape_t<Next>> || ...),
                "scan: the function must give a pair, with next carries of the first ones' number and element types");
  vector<edge> results;
  if constexpr (fits) {
    [&]<size_t... Place>(std::index_sequence<Place...> /*places*/) {
      (results.push_back(
           edge_of<where>(detail::apply(op::matching<scan_carry>{}, std::get<Place>(next), std::get<Place>(carries)))),
       ...);
    }
    (std::index_sequence_for<Carry...>{});
  }
  std::apply([&](const auto&... y) { (results.push_back(edge_of<where>(y)), ...); }, ys);
  const node_ptr made = loop.finish(results, reverse, loop_parts_for<where>());
  size_t output = 0;
  const std::tuple all{
      value_shaped<where, Carry, shape_t<Carry>>({made, output++})...,
      hold<where>(tenon::movedim<0, Axis>(
          value_shaped<where, Y, typename sequence_shape<Steps, shape_t<Y>>::type>({made, output++})))...,
      std::ignore};
  return [&]<size_t... Place>(std::index_sequence<Place...> /*places*/) { return together(std::get<Place>(all)...); }
  (std::make_index_sequence<sizeof...(Carry) + sizeof...(Y)>{});
}

template <class Step>
void not_a_pair() {
  static_assert(sizeof(Step) == 0, "scan: the function must give a pair of the next carry and a result");
}

template <class Step>
auto as_pair(const Step& step, const auto& carry) {
  if constexpr (requires { requires std::tuple_size<Step>::value == 2; }) {
    return step;
  } else {
    not_a_pair<Step>();
    return std::pair(carry, carry);
  }
}

template <int Axis, class Carries, class Sequences, class... First, class... X>
auto scanned(auto& function, bool reverse, const std::tuple<First...>& first, const X&... x) {
  using where = loop_context<First..., X...>;
  using steps = shape_t<type_at<0, X...>>;
  loop_recorder loop;
  const auto carries = std::apply(
      [&](const auto&... each) {
        return std::tuple<value_like<where, First>...>{
            value_at<value_like<where, First>>(loop.carry(edge_of<where>(each)))...};
      },
      first);
  const std::tuple<value_like<where, operand<element_t<X>, typename step_shape<shape_t<X>>::type>>...> items{
      value_shaped<where, X, typename step_shape<shape_t<X>>::type>(loop.sequence(edge_of<where>(x)))...};
  loop.enter(&draw_keys<typename where::backend_type>);
  const auto carry = grouped_as<Carries>(carries);
  const auto step = as_pair(function(carry, grouped_as<Sequences>(items)), carry);
  using ys = std::remove_cvref_t<decltype(std::get<1>(step))>;
  const auto all = finish_scan<Axis, named_extents<steps>[0]>(loop, reverse, carries, as_tuple(std::get<0>(step)),
                                                              as_tuple(std::get<1>(step)));
  return std::pair(grouped_as<Carries>(all), grouped_as<ys, sizeof...(First)>(all));
}

}  // namespace detail

/// A loop along an axis of `sequence`, which may be dynamic. `function(carry, x)` gives a pair of the next carry and a
/// result. `scan` gives a pair of the last carry and the results, stacked along that axis. The carry, the sequence and
/// the result may each be a tuple. The function is called once, and may read any value of the program.
template <int Axis = 0, class Function, class Carry, class Sequence>
requires(!detail::Scalar<Carry>) auto scan(Function&& function, const Carry& first, const Sequence& sequence,
                                           const scan_options& options = {}) {
  using namespace detail;
  const auto leader = movedim<Axis, 0>(std::get<0>(as_tuple(sequence)));
  return std::apply(
      [&](const auto&... x) {
        return scanned<Axis, Carry, Sequence>(function, options.reverse, as_tuple(first),
                                              detail::apply(op::as_many_steps{}, movedim<Axis, 0>(x), leader)...);
      },
      as_tuple(sequence));
}

/// A number as the first carry has no axes.
template <int Axis = 0, detail::Scalar Number>
auto scan(auto&& function, Number first, const auto& sequence, const scan_options& options = {}) {
  return scan<Axis>(function, detail::with_extents(first), sequence, options);
}

}  // namespace tenon
