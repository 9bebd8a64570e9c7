#pragma once

#include "../../graph/expression.hpp"
#include "../options.hpp"

// What the derivatives of all other ops rest on: repeating, summing and reshaping to the extents of another value.
namespace tenon::detail {

constexpr bool is_search(reducer kind) { return kind >= reducer::largest; }
constexpr bool gives_index(reducer kind) { return kind >= reducer::argmax; }
constexpr bool seeks_largest(reducer kind) { return kind == reducer::largest || kind == reducer::argmax; }

constexpr const char* name_of(reducer kind) {
  constexpr const char* names[] = {"sum", "mean", "var", "prod", "max", "min", "argmax", "argmin"};
  return names[static_cast<int>(kind)];
}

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

template <reducer Kind, class T>
using reduced_type = std::conditional_t<gives_index(Kind), std::int32_t,
                                        std::conditional_t<Floating<T> || is_search(Kind), T, std::int64_t>>;

[[TENON_COLD]] TENON_LINKED void arrange_reduction(geometry& in, geometry& out, axis_mask reduced, bool gives_indices) {
  // An index into several axes counts their elements in row-major order.
  const bool counts = gives_indices && (reduced.bits & (reduced.bits - 1)) != 0;
  in = gather_axes(counts ? laid_out<row_major>(in.extents) : in, reduced);
  axes kept = in.extents;
  for (int axis = 0; axis < kept.rank; ++axis) kept[axis] = reduced.has(axis) ? 1 : kept[axis];
  carry_strides(packed(kept, in.order()), {}, out, {});
}

namespace op {

/// Any reduction is one over [outer, length, inner], on either backend.
template <reducer Kind>
struct any_reduction {
  [[nodiscard]] reduction_extents extents_of(const problem& task) const {
    return split_at(task.in[0], reduced(task.in[0].extents, task.out[0].extents));
  }

  axis_mask (*reduced)(const axes& in, const axes& out);
  bool sums_channels = false;  ///< for the bias of a convolution
  double correction = 0;       ///< of a variance
};

}  // namespace op

template <reducer Kind>
struct reduction_arrangement {
  static void arrange(const op::any_reduction<Kind>& op, span<geometry> in, span<geometry> out) {
    arrange_reduction(in[0], out[0], op.reduced(in[0].extents, out[0].extents), gives_index(Kind));
  }
};

namespace op {

/// Its result has the extents of input 1, of which it reads nothing else.
struct like_second {
  static void infer(span<const geometry> in, span<geometry> out) { out[0].extents = in[1].extents; }
};

/// Likewise for input 2, as an expression.
struct like_third : op_defaults {
  static constexpr bool ignores_shapes = true;
  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& /*other*/, const axes& x) {
    return x;
  }
};

/// The same elements in row-major order under other extents.
struct reshaping : op_defaults {
  static constexpr op_traits traits{
      .name = "reshape", .shape_only = 0b10, .is_view = true, .is_identity_if_same_extents = true};
  static constexpr bool ignores_shapes = true;

  /// Nothing moves unless axes are joined that don't run together in memory.
  [[TENON_COLD]] TENON_LINKED static void view(geometry& in, geometry& out) {
    const geometry copied = out;
    int source = in.rank();
    int64_t left = 1;  // of the run of input axes that is being handed out
    int64_t stride = 1;
    for (int axis = out.rank() - 1; axis >= 0 && in.size() > 0; --axis) {
      while (left % out.extents[axis] != 0) {
        if (in.extents[--source] == 1) continue;
        if (left == 1) stride = in.strides[source];
        if (in.strides[source] != stride * left) {
          in = laid_out<row_major>(in.extents);
          out = copied;
          return;
        }
        left *= in.extents[source];
      }
      out.strides[axis] = stride;
      stride *= out.extents[axis];
      left /= out.extents[axis];
    }
  }

  static void derive(const derivation& task);
};

/// For one whose shape rule reads more than two inputs.
struct reshaping_by_others : reshaping {
  static constexpr op_traits traits{
      .name = "reshape", .shape_only = ~std::uint64_t{1}, .is_view = true, .is_identity_if_same_extents = true};
};

struct reshape_as : reshaping, like_second {};

[[TENON_COLD]] TENON_LINKED void reshaping::derive(const derivation& task) {
  task.found[0] = make_node(erased<void, true>(reshape_as{}), {task.dy[0], task.input(0)});
}

/// Sums input 0, or takes its largest, down to the extents of input 1.
template <reducer Kind>
struct reduce_to : like_second {
  static constexpr op_traits traits{.name = name_of(Kind),
                                    .shape_only = 0b10,
                                    .no_gradient = Kind == reducer::sum ? 0 : 1,
                                    .is_identity_if_same_extents = true};
  static constexpr reducer reducer_kind = Kind;
  template <class T>
  using result = T;

  static constexpr axis_mask reduced(const axes& in, const axes& out) {
    axis_mask mask;
    for (int axis = 0; axis < in.rank; ++axis) {
      const int own = axis - (in.rank - out.rank);
      if (own < 0 || out[own] == 1) mask.bits |= 1U << axis;
    }
    return mask;
  }

  template <class Backend, class T, class...>
  static void derive(const derivation& task);

  static auto general() { return any_reduction<Kind>{&reduced}; }
};

}  // namespace op

/// What an op or a layer gives once it has reported a mistake of its own, so that no other error follows.
template <int Rank, class T>
struct unknown_extents : op::reshaping {
  template <class...>
  using result = T;

  static constexpr axes shape(verdict& /*check*/, const auto&... /*x*/) { return padded_with({}, Rank, mistaken); }
};

template <int Rank, class X>
auto unknown_like(const X& x) {
  return apply(unknown_extents<Rank, element_t<X>>{}, x);
}

template <class Backend, class T, reducer Kind = reducer::sum>
[[TENON_COLD]] edge reduce_to(const edge& x, const edge& like) {
  return make_node(erased<Backend, true, T, any_shape<T>>(op::reduce_to<Kind>{}), {x, like});
}

namespace op {

/// A view that repeats input 0, matched from the last axis, to extents that the op derived from it works out.
struct repeating : op_defaults {
  static constexpr op_traits traits{
      .name = "expand", .shape_only = ~std::uint64_t{1}, .is_view = true, .is_identity_if_same_extents = true};
  static constexpr bool ignores_shapes = true;

  static void view(const geometry& in, geometry& out) { out = broadcast_to(in, out.extents); }

  template <class Backend, class Y, class...>
  static void derive([[maybe_unused]] const derivation& task) {
    if constexpr (Floating<element_t<Y>>)
      task.found[0] = detail::reduce_to<Backend, element_t<Y>>(task.dy[0], task.input(0));
  }
};

struct broadcast_as : repeating, like_second {};

}  // namespace op

template <class Backend, class T>
[[TENON_COLD]] edge broadcast_as(const edge& x, const edge& like) {
  return make_node(erased<Backend, true, any_shape<T>, any_shape<T>>(op::broadcast_as{}), {x, like});
}

template <reducer Kind>
template <class Backend, class T, class...>
void op::reduce_to<Kind>::derive(const derivation& task) {
  task.found[0] = detail::broadcast_as<Backend, T>(task.dy[0], task.input(0));
}

}  // namespace tenon::detail
