#pragma once

#include "sizes.hpp"

namespace tenon::detail {
namespace op {

/// A constant that depends on extents alone, and that the host computes when it makes a plan. A Rule has a `shape`, and
///
///     void fill(span<const geometry> in, span<T> out) const;   // in row-major order
template <class T, class Rule>
struct table : op_defaults {
  static constexpr op_traits traits{.name = "table", .shape_only = ~std::uint64_t{0}};
  static constexpr bool ignores_shapes = true;
  template <class...>
  using result = T;

  static constexpr axes shape(verdict& check, const std::same_as<axes> auto&... in) {
    return Rule::shape(check, in...);
  }

  [[TENON_COLD]] static void expand(const node& self, span<edge> out) {
    const region numbers = allocate_region(self.outputs[0].layout, sizeof(T), host);
    self.op.as<table>().rule.fill(self.input_layouts(),
                                  span<T>(static_cast<T*>(numbers.data), static_cast<size_t>(numbers.layout.size())));
    out[0] = make_source(kind_of<T>, new variable(variable::role::constant, numbers));
  }

  Rule rule;
};

}  // namespace op

template <class T, class Rule, class... X>
auto table_of(const Rule& rule, const X&... x) {
  return detail::apply(op::table<T, Rule>{{}, rule}, x...);
}

/// Sets each item to `function(its place)`.
template <class T, class Function>
void tabulate(span<T> out, Function function) {
  for (size_t place = 0; place < out.size(); ++place)
    out[place] = static_cast<T>(function(static_cast<int64_t>(place)));
}

/// first, first + step, ... along an axis of its input. It broadcasts along the later ones.
template <int Axis, class Number = int64_t>
struct counting {
  static constexpr axes shape(verdict& check, const axes& x) {
    return padded_with(extent_rule<Axis>::shape(check, x), x.rank - resolve_axis(Axis, x.rank), 1);
  }

  void fill(span<const geometry> /*in*/, auto out) const {
    tabulate(out, [&](int64_t place) { return first + static_cast<Number>(place) * step; });
  }

  Number first = 0;
  Number step = 1;
};

/// The place of each element of x along an axis.
template <int Axis>
auto places_along(const auto& x) {
  return table_of<int64_t>(counting<Axis>{}, x);
}

}  // namespace tenon::detail
