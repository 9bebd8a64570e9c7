#pragma once

#include "../graph/expression.hpp"
#include "options.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(reduced_once, <=, "reduction: an axis may be listed only once");

TENON_DETAIL_RULE(argmax_not_empty, >=, "max, min and their arg forms: there must be an element to choose from");
TENON_DETAIL_RULE(argmax_fits, <=, "argmax and argmin: the indices must fit in int32");

enum class reducer { sum, mean, variance, largest, smallest, argmax, argmin };

constexpr bool is_search(reducer kind) { return kind >= reducer::largest; }
constexpr bool gives_index(reducer kind) { return kind >= reducer::argmax; }
constexpr bool seeks_largest(reducer kind) { return kind == reducer::largest || kind == reducer::argmax; }

constexpr const char* name_of(reducer kind) {
  constexpr const char* names[] = {"sum", "mean", "var", "max", "min", "argmax", "argmin"};
  return names[static_cast<int>(kind)];
}

/// A set of axes, one bit each.
struct axis_mask {
  unsigned bits = 0;
  [[nodiscard]] constexpr bool has(int64_t axis) const { return (bits >> axis & 1U) != 0; }
};

/// Gives the axes of `to` that are longer than 1 the strides of those of `from`, in order. It skips the axes in
/// `skip_from`, and gives stride 0 to those in `skip_to`.
constexpr void carry_strides(const geometry& from, axis_mask skip_from, geometry& to, axis_mask skip_to) {
  int source = 0;
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (skip_to.has(axis)) to.strides[axis] = 0;
    if (skip_to.has(axis) || to.extents[axis] == 1) continue;
    while (skip_from.has(source) || from.extents[source] == 1) ++source;
    to.strides[axis] = from.strides[source++];
  }
}

/// Dense data seen as [outer, length, inner], of which the middle axis is reduced.
struct reduction_extents {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// Splits the axes at the first reduced one in memory.
constexpr reduction_extents split_at(const geometry& layout, axis_mask reduced) {
  reduction_extents result;
  bool reached = false;
  for (const int64_t axis : layout.order()) {
    const int64_t extent = layout.extents[static_cast<int>(axis)];
    reached |= reduced.has(axis) && extent != 1;
    (reduced.has(axis) ? result.length : reached ? result.inner : result.outer) *= extent;
  }
  return result;
}

/// The dense layout nearest to `layout` in which the reduced axes are neighbours.
constexpr geometry gather_axes(const geometry& layout, axis_mask reduced) {
  const axes current = layout.order();
  axes order;
  bool gathered = false;
  for (const int64_t axis : current) {
    if (!reduced.has(axis) || layout.extents[static_cast<int>(axis)] == 1) {
      order.push_back(axis);
    } else if (!std::exchange(gathered, true)) {
      for (const int64_t other : current) {
        if (reduced.has(other) && layout.extents[static_cast<int>(other)] != 1) order.push_back(other);
      }
    }
  }
  return packed(layout.extents, order);
}

template <class Op>
concept Reduction = Op::reducer_kind != reducer::variance;

[[gnu::cold, gnu::noinline]] inline void arrange_reduction(geometry& in, geometry& out, axis_mask reduced,
                                                           bool gives_indices) {
  // An index into several axes counts their elements in row-major order.
  const bool counts = gives_indices && (reduced.bits & (reduced.bits - 1)) != 0;
  in = gather_axes(counts ? laid_out<row_major>(in.extents) : in, reduced);
  axes kept = in.extents;
  for (int axis = 0; axis < kept.rank; ++axis) kept[axis] = reduced.has(axis) ? 1 : kept[axis];
  carry_strides(packed(kept, in.order()), {}, out, {});
}

/// Any reduction is one over [outer, length, inner], on either backend.
template <class Op>
struct reduction_arrangement {
  using takes_short_floats = void;

  static void arrange(span<geometry> in, span<geometry> out) {
    arrange_reduction(in[0], out[0], Op::reduced(in[0].extents, out[0].extents), gives_index(Op::reducer_kind));
  }

  static reduction_extents extents_of(const problem& task) {
    return split_at(task.in[0], Op::reduced(task.in[0].extents, task.out[0].extents));
  }
};

namespace op {

/// The gradient of a sum: its input 0, repeated along the axes of input 1 that `Forward` reduced.
template <class Forward>
struct spread : op_defaults {
  static constexpr op_traits traits{.name = "spread", .shape_only = 0b10, .is_view = true};
  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& x) { return x; }
  static void view(const geometry& in, geometry& out) { carry_strides(in, {}, out, Forward::reduced(out.extents, {})); }
};

/// Divides input 0 by the number of elements of input 1 that each of its own stands for, less a correction.
struct mean_share : op_defaults {
  static constexpr op_traits traits{.name = "mean_share", .shape_only = 0b10};
  static constexpr bool ignores_shapes = true;
  static constexpr axes shape(verdict& /*check*/, const axes& dy, const axes& /*x*/) { return dy; }

  double correction = 0;
};

/// The gradient of broadcasting: sums input 0 down to the extents of input 1.
struct sum_to : op_defaults {
  static constexpr op_traits traits{.name = "sum", .shape_only = 0b10, .is_identity_if_same_extents = true};
  static constexpr reducer reducer_kind = reducer::sum;
  static constexpr bool ignores_shapes = true;
  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& x) { return x; }

  static constexpr axis_mask reduced(const axes& in, const axes& out) {
    axis_mask mask;
    for (int axis = 0; axis < in.rank; ++axis) {
      const int own = axis - (in.rank - out.rank);
      if (own < 0 || out[own] == 1) mask.bits |= 1U << axis;
    }
    return mask;
  }
};

/// `Items` are axes, and perhaps keep_dims.
template <reducer Kind, auto... Items>
struct reduce : op_defaults {
  static_assert(((std::is_integral_v<decltype(Items)> || std::is_same_v<decltype(Items), reduction_option>)&&...),
                "reduction: it takes axes and keep_dims");

  static constexpr op_traits traits{.name = name_of(Kind)};
  static constexpr reducer reducer_kind = Kind;
  template <class T>
  using result = std::conditional_t<gives_index(Kind), std::int32_t,
                                    std::conditional_t<Floating<T> || is_search(Kind), T, std::int64_t>>;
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

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x) const {
    if constexpr (Kind == reducer::mean) {
      return apply(spread<reduce>{}, apply(mean_share{}, dy, x), x);
    } else {
      return apply(spread<reduce>{}, dy, x);
    }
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
