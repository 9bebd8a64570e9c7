#pragma once

#include "../../../dsl/graph/graph.hpp"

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
        sum(reducing(name, reducer::sum)) {}

  op_type map, view, mean, largest, sum;

 private:
  static void keep_extents(const void* /*op*/, verdict& /*check*/, span<const geometry> /*in*/,
                           span<geometry> /*out*/) {}

  static void trace(const void* op, span<const symbol> in, span<symbol> out) {
    const auto& function = *static_cast<const traced_function*>(op);
    out[0] = function.of(in, function.number);
  }

  /// The last axis, or all the others if the result has only that one.
  static axis_mask reduced(const axes& in, const axes& out) {
    const unsigned last = 1U << (in.rank - 1);
    return {out.rank == in.rank ? last : last - 1};
  }

  static constexpr op_type reducing(const char* name, reducer kind) {
    return {.traits = {.name = name}, .infer = &keep_extents, .reduced = &reduced, .reduction = kind};
  }
};

/// Adds such nodes in the place of a `whole` one, after layouts have been assigned.
class region_ops {
 public:
  region_ops(detail::graph& subject, const node& whole, const region_tables& tables)
      : graph_(subject), whole_(whole), tables_(tables) {}

  /// The result lies as the first output of the whole does.
  [[nodiscard, TENON_COLD, gnu::noinline]] edge map(std::initializer_list<edge> in, decltype(traced_function::of) of,
                                                    element_kind element = kind_of<float>, double number = 0) const {
    const traced_function function{of, number};
    return add(make_node({tables_.map, &function}, in, {&element, 1}), whole_.outputs[0].layout);
  }

  // Of row-major data with several rows, in `float`.

  [[nodiscard, TENON_COLD, gnu::noinline]] edge along_rows(reducer kind, const edge& x) const {
    axes extents = x->layout.extents;
    extents[extents.rank - 1] = 1;
    return add(make_node({kind == reducer::mean ? tables_.mean : tables_.largest, nullptr}, {x}, {&kind_of<float>, 1}),
               laid_out<row_major>(extents));
  }

  [[nodiscard, TENON_COLD, gnu::noinline]] edge over_rows(const edge& x) const {
    return add(make_node({tables_.sum, nullptr}, {x}, {&kind_of<float>, 1}),
               laid_out<row_major>(axes_of(x->layout.extents[x->layout.rank() - 1])));
  }

  /// A row-major view.
  [[nodiscard, TENON_COLD, gnu::noinline]] edge part(const edge& x, const axes& extents, int64_t offset) const {
    edge made = add(make_node({tables_.view, nullptr}, {x}), laid_out<row_major>(extents));
    made->offset = offset;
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
};

}  // namespace tenon::detail::gpu
