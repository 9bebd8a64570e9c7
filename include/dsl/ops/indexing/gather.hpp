#pragma once

#include <optional>

#include "../../core/elements.hpp"
#include "../elementwise/broadcast.hpp"
#include "indices.hpp"

namespace tenon {

struct embedding_options {
  /// This row gets no gradient.
  std::optional<std::int64_t> padding_idx{};
};

namespace detail {

TENON_DETAIL_RULE(gather_rank, ==,
                  "gather and scatter: the indices must have as many axes as the input, and at least one");
TENON_DETAIL_RULE(gather_extent, <=,
                  "gather and scatter: on the other axes, the indices can't be longer than the input");
TENON_DETAIL_RULE(embedding_rank, ==, "embedding: the weight must have 2 axes, [rows, features]");
TENON_DETAIL_RULE(added_axis, <=, "embedding, index_select and one_hot: the result must have at most 8 axes");
TENON_DETAIL_RULE(one_hot_classes, >=, "one_hot: there must be at least one class");

inline constexpr index_wording gather_wording{"gather", "index", "cells"};
inline constexpr index_wording index_select_wording{"index_select", "index", "cells"};
inline constexpr index_wording embedding_wording{"embedding", "index", "rows"};
inline constexpr index_wording one_hot_wording{"one_hot", "label", "classes"};

/// Which cells a gather takes. With `whole`, each index stands for all cells at that place of the axis.
struct gathering {
  /// The index that gets no gradient, or -1, if the axis has this extent.
  [[nodiscard]] int64_t frozen(int64_t extent) const {
    if (!pads || extent == dynamic) return -1;
    if (padding < -extent || padding >= extent) {
      fail<data_error>({"embedding: padding_idx ", padding, " is out of range for ", extent, " rows"});
    }
    return from_front(padding, extent);
  }

  int axis;
  bool whole;
  bool pads = false;
  bool keeps_largest = false;  ///< in the way back, where numbers that aren't negative would be added
  int64_t padding = 0;
};

namespace op {

/// dx from (dy, the indices), with the extents of x. With `Again` it is the derivative of that: the gather once more,
/// but for the row that gets no gradient.
template <bool Again>
struct gather_gradient : like_third {
  static constexpr op_traits traits{.name = Again ? "gather" : "gather_gradient", .shape_only = 0b100};

  template <class Backend, class Y, class...>
  requires Floating<element_t<Y>>
  static void derive(const derivation& task) {
    const gather_gradient<!Again> opposite{{}, task.self.op.as<gather_gradient>().how};
    task.found[0] = make_node(erased<Backend, true, Y, Y, any_shape<int64_t>, Y>(opposite),
                              {task.dy[0], task.input(1), task.input(0)});
  }

  gathering how;
};

struct any_gather {
  gathering how;
};

/// An index out of range, such as -1, gives zero.
template <int Axis, bool Whole = false>
struct gather : op_defaults {
  static constexpr op_traits traits{.name = Whole ? "index_select" : "gather"};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;
  static constexpr int gathered_axis = Axis;

  static constexpr axes shape(verdict& check, const axes& x, const axes& indices) {
    const int taken = resolve_axis(check, Axis, x.rank);
    if (Whole) {
      if (!check.numbers<axis_below_rank>(0, x.rank) || !check.numbers<added_axis>(x.rank + indices.rank - 1, max_rank))
        return x;
      axes y;
      for (int axis = 0; axis < x.rank; ++axis) {
        for (const int64_t extent : axis == taken ? indices : axes_of(x[axis])) y.push_back(extent);
      }
      return y;
    }
    if (check.numbers<gather_rank>(indices.rank, greater(x.rank, 1)) &&
        check.numbers<gather_rank>(x.rank, indices.rank)) {
      for (int axis = 0; axis < x.rank; ++axis) {
        if (axis != taken) check.sizes<gather_extent>(indices[axis], x[axis]);
      }
    }
    return indices;
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x, const auto& indices) const {
    return apply(gather_gradient<false>{{}, how()}, dy, indices, x);
  }

  [[nodiscard]] gathering how() const { return {Axis, Whole, pads != 0, false, padding}; }
  [[nodiscard]] auto general() const { return any_gather{how()}; }

  int64_t pads = 0;  ///< a `bool` would leave padding, and equal gathers could then not be told
  int64_t padding = 0;
};

struct embedding : gather<0, true> {
  static constexpr op_traits traits{.name = "embedding"};

  static constexpr axes shape(verdict& check, const axes& weight, const axes& indices) {
    check.numbers<embedding_rank>(weight.rank, 2);
    return gather::shape(check, weight, indices);
  }
};

struct any_one_hot {
  static constexpr size_t typed_inputs = 0;

  int64_t classes;
};

template <int64_t Classes>
struct one_hot : op_defaults {
  static constexpr op_traits traits{.name = "one_hot"};
  static constexpr bool ignores_shapes = true;

  static constexpr axes shape(verdict& check, axes labels) {
    if (check.numbers<one_hot_classes>(Classes, 1) && check.numbers<added_axis>(labels.rank + 1, max_rank)) {
      labels.push_back(Classes);
    }
    return labels;
  }

  static auto general() { return any_one_hot{Classes}; }
};

}  // namespace op

/// `index_select` with int64 indices that are known to be in range, or -1 for zeros.
template <int Axis>
auto take(const auto& x, const auto& indices) {
  return detail::apply(op::gather<Axis, true>{}, x, indices);
}

}  // namespace detail

// An index out of range throws data_error, and that call skips the updates and assignments that would follow.

/// The cells of x that `indices` pick along an axis: for axis 1, y[i][j][k] = x[i][indices[i][j][k]][k].
template <int Axis>
auto gather(const Expression auto& x, const Expression auto& indices) {
  return detail::apply(detail::op::gather<Axis>{}, x, detail::checked_along<Axis>(detail::gather_wording, indices, x));
}

/// For axis 1 and a vector of indices, y[i][j][k] = x[i][indices[j]][k]. The axes of the indices take that one's place.
template <int Axis>
auto index_select(const Expression auto& x, const Expression auto& indices) {
  return detail::take<Axis>(x, detail::checked_along<Axis>(detail::index_select_wording, indices, x));
}

/// The rows of weight [rows, features] that indices [...] name -> [..., features].
template <Expression Weight>
auto embedding(const Expression auto& indices, const Weight& weight, const embedding_options& options = {}) {
  const detail::op::embedding op{{{}, options.padding_idx ? 1 : 0, options.padding_idx.value_or(0)}};
  static_cast<void>(op.how().frozen(detail::static_extents<detail::shape_t<Weight>>[0]));
  return detail::apply(op, weight, detail::checked_along<0>(detail::embedding_wording, indices, weight));
}

/// Labels [...] -> int64 [..., Classes], which is 1 at the label and else 0.
template <std::int64_t Classes>
auto one_hot(const Expression auto& labels) {
  const auto checked = detail::apply(detail::op::checked_indices{{}, {&detail::one_hot_wording, Classes}}, labels);
  return detail::apply(detail::op::one_hot<Classes>{}, checked);
}

}  // namespace tenon
