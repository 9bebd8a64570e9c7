#pragma once

#include "../elementwise/arithmetic.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(reduced_once, <=, "reduction: an axis may be listed only once");

TENON_DETAIL_RULE(argmax_not_empty, >=, "max, min and their arg forms: there must be an element to choose from");
TENON_DETAIL_RULE(argmax_fits, <=, "argmax and argmin: the indices must fit in int32");

namespace op {

/// How many elements of input 0 each of input 1 stands for, less a correction, and at least 0.
struct element_count : op_defaults {
  static constexpr op_traits traits{.name = "count", .shape_only = 0b11};
  static constexpr bool ignores_shapes = true;
  template <class T, class...>
  using result = computed<T>;

  static constexpr axes shape(verdict& /*check*/, const axes& /*all*/, const axes& /*reduced*/) { return {}; }

  [[TENON_COLD]] TENON_LINKED static void expand(const node& self, span<edge> out) {
    const int64_t terms = self.inputs[0]->layout.size() / greater(self.inputs[1]->layout.size(), 1);
    const double count = static_cast<double>(terms) - self.op.as<element_count>().correction;
    out[0] = make_number(self.outputs[0].element, count > 0 ? count : 0);
  }

  double correction = 0;
};

/// The result of a reduction of input 1, with an extent of 1 on the axes that it reduced, so that it broadcasts.
template <class Reduction>
struct with_reduced_axes : reshaping {
  static constexpr axes shape(verdict& check, const axes& /*y*/, axes x) {
    const axis_mask mask = Reduction::listed(check, x.rank);
    for (int axis = 0; axis < x.rank; ++axis) x[axis] = mask.has(axis) ? 1 : x[axis];
    return x;
  }
};

/// The gradient of a sum, or of a mean.
template <class Backend, class T, bool IsMean>
[[TENON_COLD]] edge spread(edge dy, const edge& x, const operation& with_axes) {
  if constexpr (IsMean) {
    using number = computed<T>;
    const edge both[] = {dy, make_node(erased<void>(element_count{}), {x, dy}, {&kind_of<number>, 1})};
    dy = record_formula<context<Backend, stage::backward>, T>(
        formula::make<T>(functor::divide{}, formula::argument<0, T>{}, formula::argument<1, number>{}), both);
  }
  return detail::broadcast_as<Backend, T>(make_node(with_axes, {dy, x}), x);
}

/// `Items` are axes, and perhaps keep_dims.
template <reducer Kind, auto... Items>
struct reduce : op_defaults {
  static_assert(((std::is_integral_v<decltype(Items)> || std::is_same_v<decltype(Items), reduction_option>)&&...),
                "reduction: it takes axes and keep_dims");

  static constexpr op_traits traits{.name = name_of(Kind)};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr reducer reducer_kind = Kind;
  static constexpr bool ignores_shapes = Kind <= reducer::mean;
  static constexpr int64_t most_unplanned = Kind == reducer::variance ? 0 : 1024;
  template <class T>
  using result = reduced_type<Kind, T>;
  template <class T>
  static constexpr bool accepts = Kind == reducer::sum || is_search(Kind) || Floating<T>;

  static constexpr axis_mask reduced(const axes& in, const axes& /*out*/) {
    verdict unused;
    return listed(unused, in.rank);
  }

  static constexpr axes shape(verdict& check, const axes& x) {
    check.numbers<option_once>(keeps, 1);

    const axis_mask mask = listed(check, x.rank);
    axes kept;
    axes gone;
    for (int axis = 0; axis < x.rank; ++axis) {
      if (mask.has(axis)) gone.push_back(x[axis]);
      if (!mask.has(axis) || keeps > 0) kept.push_back(mask.has(axis) ? 1 : x[axis]);
    }
    if (is_search(Kind)) check.sizes<argmax_not_empty>(gone.product(), 1);
    if (gives_index(Kind)) check.sizes<argmax_fits>(gone.product(), int64_t{1} << 31);
    return kept;
  }

  template <class Backend, class Y, class...>
  requires(Kind <= reducer::mean && Floating<element_t<Y>>) static void derive(const derivation& task) {
    task.found[0] = spread<Backend, element_t<Y>, Kind == reducer::mean>(
        task.dy[0], task.input(0), erased<void, true, void, void, void>(with_reduced_axes<reduce>{}));
  }

  static constexpr axis_mask listed(verdict& check, int rank) {
    axis_mask mask{axis_count == 0 ? (1U << rank) - 1 : 0};
    const int64_t numbers[] = {static_cast<int64_t>(Items)..., 0};
    const bool is_axis[] = {std::is_integral_v<decltype(Items)>..., false};
    for (size_t place = 0; place <= sizeof...(Items); ++place) {
      if (!is_axis[place]) continue;
      const int axis = resolve_axis(check, numbers[place], rank);
      check.numbers<reduced_once>(mask.has(axis) ? 2 : 1, 1);
      mask.bits |= 1U << axis;
    }
    return mask;
  }

  static auto general() { return any_reduction<Kind>{&reduced}; }

 private:
  static constexpr int axis_count = (0 + ... + int{std::is_integral_v<decltype(Items)>});
  static constexpr int keeps = static_cast<int>(sizeof...(Items)) - axis_count;
};

}  // namespace op
}  // namespace detail

/// Sums over the axes listed, or over all. Integers give int64.
template <auto... Axes>
auto sum(const Expression auto& x) {
  return detail::apply(detail::op::reduce<detail::reducer::sum, Axes...>{}, x);
}

/// Averages over the axes listed, or over all.
template <auto... Axes>
auto mean(const Expression auto& x) {
  return detail::apply(detail::op::reduce<detail::reducer::mean, Axes...>{}, x);
}

/// The int32 index of the largest element along the axes listed, or along all; several axes are counted through in
/// row-major order. The first of equals wins, and NaN beats any number.
template <auto... Axes>
auto argmax(const Expression auto& x) {
  return detail::apply(detail::op::reduce<detail::reducer::argmax, Axes...>{}, x);
}

template <auto... Axes>
auto argmin(const Expression auto& x) {
  return detail::apply(detail::op::reduce<detail::reducer::argmin, Axes...>{}, x);
}

}  // namespace tenon
