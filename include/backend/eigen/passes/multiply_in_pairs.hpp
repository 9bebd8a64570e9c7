#pragma once

#include "../../../dsl/passes/absorb.hpp"

namespace tenon::detail::cpu {

/// Whether it is a parameter that is stored in fewer bits, as it is or cast.
[[TENON_COLD]] inline bool is_compact(const edge& link) {
  const variable_ptr& home = (link.source->is("cast") ? link.source->inputs[0] : link)->home;
  return home && home->compact();
}

/// bfloat16(f(float(x), float(w), float(b)))  ->  f(x, w, b), for a convolution or a product, where the processor can
[[TENON_COLD]] inline void multiply_in_pairs(graph& subject, const planning& /*context*/) {
  subject.rewrite([&](node& rounding) {
    if (!rounding.is("cast") || rounding.outputs[0].element != kind_of<bfloat16>) return;
    const node* const wide = only_use_of("conv, linear, matmul", rounding.inputs[0]);
    if (wide == nullptr || wide->op.type->companion == nullptr) return;
    const operation paired(*wide->op.type->companion, wide->op.attributes());
    vector<edge> inputs;
    for (const edge& copy : wide->inputs) {
      if (!copy.source->is("cast") || copy.source->inputs[0]->element != kind_of<bfloat16>) return;
      inputs.push_back(copy.source->inputs[0]);
    }
    const int64_t depth = inputs[1]->layout.extents[wide->is("matmul") ? 0 : 1];
    // A few rows have a kernel of their own, which is quicker at fetching the weights.
    const bool suits = wide->is("conv") ? depth == inputs[0]->layout.extents[1]
                                        : inputs[0]->layout.size() > (wide->is("matmul") ? 32 : 2) * depth &&
                                              inputs[1]->layout.rank() == 2 && !is_compact(inputs[1]);
    if (paired.body() == nullptr || !suits || depth == 0 || depth % 2 != 0) return;
    graph::replace(rounding.outputs[0],
                   subject.add(make_node(paired, inputs), rounding.outputs[0].layout.extents, wide->from));
  });
}

}  // namespace tenon::detail::cpu
