#pragma once

#include "../elementwise/elementwise.hpp"
#include "../windows/resample.hpp"

namespace tenon {

/// What `pad` puts in the new cells. Like `keep_dims`, it stands among the numbers.
enum class pad_mode { constant, reflect, replicate };

namespace detail {

TENON_DETAIL_RULE(pad_pairs, ==,
                  "pad: the numbers come in pairs, before and after, so halving their count must leave no remainder");
TENON_DETAIL_RULE(pad_axes, <=,
                  "pad: there must be at most one pair for each axis, and at most three to reflect or replicate");
TENON_DETAIL_RULE(pad_crop, >=, "pad: negative padding can't take more cells than there are");
TENON_DETAIL_RULE(pad_reflection, <, "pad: to reflect, the padding must be less than the extent");
TENON_DETAIL_RULE(pad_edge, >=, "pad: to reflect or replicate, the axis must have at least one cell");

/// `Items` are pairs of numbers, from the last axis backwards, and perhaps a pad_mode.
template <auto... Items>
struct pad_rule {
  static_assert(((std::is_integral_v<decltype(Items)> || std::is_same_v<decltype(Items), pad_mode>)&&...),
                "pad: it takes numbers and a pad_mode");

  static constexpr const char* name = "pad";
  static constexpr bool copies = true;
  static constexpr int count = (0 + ... + int{std::is_integral_v<decltype(Items)>});
  static constexpr auto mode =
      static_cast<pad_mode>((0 | ... | (std::is_integral_v<decltype(Items)> ? 0 : static_cast<int>(Items))));

  /// The padding of an axis, before the data or after it.
  static constexpr int64_t cells(int from_back, bool after) {
    int left = 2 * from_back + (after ? 1 : 0);
    int64_t found = 0;
    ((found += std::is_integral_v<decltype(Items)> && left-- == 0 ? static_cast<int64_t>(Items) : 0), ...);
    return found;
  }

  static constexpr int axis_count(int /*rank*/) { return count / 2; }

  static constexpr axes shape(verdict& check, axes x) {
    check.numbers<option_once>(static_cast<int>(sizeof...(Items)) - count, 1);
    check.numbers<pad_pairs>(count % 2, 0);
    if (!check.numbers<pad_axes>(count / 2, mode == pad_mode::constant ? x.rank : lesser(x.rank, max_spatial_rank))) {
      return x;
    }
    for (int back = 0; back < count / 2; ++back) {
      int64_t& extent = x[x.rank - 1 - back];
      const int64_t before = cells(back, false);
      const int64_t after = cells(back, true);
      if (is_named(extent) && before + after != 0) extent = dynamic;
      if (is_dynamic(extent)) continue;
      if (mode != pad_mode::constant) check.numbers<pad_edge>(extent, 1);
      if (mode == pad_mode::reflect) check.numbers<pad_reflection>(greater(before, after), extent);
      if (check.numbers<pad_crop>(extent, -lesser(before, 0) - lesser(after, 0))) extent += before + after;
    }
    return x;
  }

  static cell_sources sources(const resampled_axis& axis, int64_t cell) {
    const int64_t place = cell - cells(axis.from_back, false);
    const int64_t last = axis.in - 1;
    if (mode == pad_mode::replicate) return one_run({lesser(greater(place, 0), last), 1});
    return one_run({place < 0 ? -place : place > last ? 2 * last - place : place, 1});
  }
};

namespace op {

/// Input 1 fills the new cells. Backward, it is the opposite padding, to the extents of input 2.
template <class Rule, bool Backward = false>
struct pad : op_defaults {
  static constexpr op_traits traits{.name = "pad", .shape_only = 0b100, .is_linear = true};
  static constexpr bool ignores_shapes = true;

  static constexpr axes shape(verdict& check, const axes& x, const axes& /*filler*/) { return Rule::shape(check, x); }
  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& /*zero*/, const axes& x) { return x; }

  static void list_moves(span<const geometry> in, span<const geometry> out, vector<box_move>& moves) {
    box from{in[0]};
    box to{out[0]};
    for (int back = 0, axis = to.layout.rank() - 1; back < Rule::count / 2; ++back, --axis) {
      const int64_t before = Rule::cells(back, false) * (Backward ? -1 : 1);
      const int64_t kept = greater(
          lesser(from.layout.extents[axis] + lesser(before, 0), to.layout.extents[axis] - greater(before, 0)), 0);
      from = from.narrowed(axis, greater(-before, 0), kept);
      to = to.narrowed(axis, greater(before, 0), kept);
    }
    if (to.layout.size() < out[0].size()) moves.push_back(filling(1, out[0]));
    moves.push_back({0, from, to});
  }

  [[TENON_COLD]] static void derive(const derivation& task) {
    task.found[0] = make_node(erased<void, false, void, void, void, void>(pad<Rule, true>{}),
                              {task.dy[0], make_literal(task.dy[0]->element, 0), task.input(0)});
  }
};

}  // namespace op
}  // namespace detail

/// Adds cells before and after the data, as PyTorch's pad does: the first pair is for the last axis, the next for the
/// axis before it, and so on. Negative numbers take cells away.
template <auto... Items, Expression X>
auto pad(const X& x) {
  using rule = detail::pad_rule<Items...>;
  if constexpr (rule::mode == pad_mode::constant) {
    return detail::apply(detail::op::pad<rule>{}, x, detail::number_leaf<detail::element_t<X>>{0});
  } else {
    return detail::apply(detail::op::resample<rule>{}, x);
  }
}

/// With another constant than 0.
template <auto... Items, Expression X>
auto pad(const X& x, detail::Scalar auto constant) {
  using rule = detail::pad_rule<Items...>;
  static_assert(rule::mode == pad_mode::constant, "pad: only pad_mode::constant takes a value");
  detail::check_fits<detail::element_t<X>>("pad", constant);
  using T = detail::element_t<X>;
  return detail::apply(detail::op::pad<rule>{}, x, detail::number_leaf<T>{detail::bits_of(static_cast<T>(constant))});
}

}  // namespace tenon
