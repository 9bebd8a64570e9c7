#pragma once

#include "../../../dsl/graph/graph.hpp"
#include "../../../dsl/ops/reductions/variance.hpp"

// Ops that have no kernel, since they only ever run inside a generated region. So a pass can put them in without adding
// to what a program compiles.
namespace tenon::detail::gpu {

/// An element-wise function that is known only as symbols.
struct traced_function {
  symbol (*of)(span<const symbol> in, double number);
  double number;
};

/// They all have one name, which is that of what they are a part of.
struct region_tables {
  explicit constexpr region_tables(const char* name)
      : map{.traits = {.name = name, .is_elementwise = true},
            .bytes = sizeof(traced_function),
            .is_comparable = true,
            .infer = &keep_extents,
            .decompose = &trace},
        view{.traits = {.name = name, .is_view = true}, .infer = &keep_extents},
        mean(reducing(name, reducer::mean)),
        largest(reducing(name, reducer::largest)),
        sum(reducing(name, reducer::sum)),
        variance(reducing(name, reducer::variance)) {}

  op_type map, view, mean, largest, sum, variance;

 private:
  static void keep_extents(const void* /*op*/, verdict& /*check*/, span<const geometry> /*in*/,
                           span<geometry> /*out*/) {}

  static void trace(const void* op, span<const symbol> in, span<symbol> out) {
    const auto& function = *static_cast<const traced_function*>(op);
    out[0] = function.of(in, function.number);
  }

  /// The axes on which the result has one cell, or all but the last if it has only that one.
  static axis_mask reduced(const axes& in, const axes& out) {
    axis_mask mask{};
    for (int axis = 0; axis < in.rank; ++axis)
      mask.bits |= (out.rank == in.rank ? out[axis] == 1 : axis + 1 < in.rank) ? 1U << axis : 0;
    return mask;
  }

  static constexpr op_type reducing(const char* name, reducer kind) {
    return {.traits = {.name = name},
            .bytes = kind == reducer::variance ? sizeof(op::variance<>) : 0,
            .is_comparable = true,
            .infer = &keep_extents,
            .reduced = &reduced,
            .reduction = kind};
  }
};

/// Adds such nodes in the place of a `whole` one, after layouts have been assigned.
class region_ops {
 public:
  region_ops(detail::graph& subject, const node& whole, const region_tables& tables)
      : graph_(subject), whole_(whole), tables_(tables), layout_(whole.outputs[0].layout) {}

  /// One whose maps give row-major values of these extents.
  [[nodiscard]] region_ops giving(const axes& extents) const {
    region_ops other = *this;
    other.layout_ = laid_out<row_major>(extents);
    return other;
  }

  /// At first the result lies as the first output of the whole does.
  [[nodiscard, TENON_COLD, gnu::noinline]] edge map(std::initializer_list<edge> in, decltype(traced_function::of) of,
                                                    element_kind element = kind_of<float>, double number = 0) const {
    const traced_function function{of, number};
    return add(make_node({tables_.map, &function}, in, {&element, 1}), layout_);
  }

  // Of row-major data with several rows, in `float`.

  /// A mean, a maximum, or a variance without correction.
  [[nodiscard, TENON_COLD, gnu::noinline]] edge along(int axis, reducer kind, const edge& x) const {
    axes extents = x->layout.extents;
    extents[resolve_axis(axis, extents.rank)] = 1;
    const op::variance<> plain{{}, 0};
    const op_type& table = kind == reducer::mean      ? tables_.mean
                           : kind == reducer::largest ? tables_.largest
                                                      : tables_.variance;
    return add(make_node({table, &plain}, {x}, {&kind_of<float>, 1}), laid_out<row_major>(extents));
  }

  [[nodiscard, TENON_COLD, gnu::noinline]] edge over_rows(const edge& x) const {
    return add(make_node({tables_.sum, nullptr}, {x}, {&kind_of<float>, 1}),
               laid_out<row_major>(axes_of(x->layout.extents[x->layout.rank() - 1])));
  }

  /// A row-major view of dense data.
  [[nodiscard, TENON_COLD, gnu::noinline]] edge part(const edge& x, const axes& extents, int64_t offset = 0) const {
    edge made = add(make_node({tables_.view, nullptr}, {x}), laid_out<row_major>(extents));
    made->offset = x->offset + offset;
    return made;
  }

 private:
  [[nodiscard]] edge add(const edge& made, const geometry& layout) const {
    made->layout = layout;
    made.source->from = whole_.from;
    return graph_.add(made);
  }

  detail::graph& graph_;
  const node& whole_;
  const region_tables& tables_;
  geometry layout_;
};

}  // namespace tenon::detail::gpu
