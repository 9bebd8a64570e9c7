#pragma once

#include "fuse_add.hpp"

namespace tenon::detail {

/// layer_norm(x + term, weights)  ->  one kernel, whose last input is the term and whose last output is the sum
[[TENON_COLD]] inline void fuse_residual(graph& subject, const planning& /*context*/) {
  subject.rewrite([&](node& norm) {
    if (!norm.is("layer_norm, rms_norm") || norm.outputs.size() != 2) return;
    const edge sum = norm.inputs[0];
    if (!is_plain_sum(*sum.source) || sum->first_read != norm.place || sum.source->is_constant) return;
    // A region does a cast and the sum in one step.
    for (const edge& term : sum.source->inputs) {
      if (only_use_of("cast", term) != nullptr) return;
    }
    for (size_t input = 1; input < norm.inputs.size(); ++input) {
      if (norm.inputs[input] == sum) return;
    }
    edge made{new node(static_cast<const node_data&>(norm))};
    made.source->inputs[0] = sum.source->inputs[0];
    made.source->inputs.push_back(sum.source->inputs[1]);
    made.source->outputs.push_back({sum->element, sum->layout});
    made.source->fused.push_back("residual");
    subject.add(made);
    for (; made.output < 2; ++made.output) graph::replace(norm.outputs[made.output], made);
    graph::replace(sum.source->outputs[0], made);
  });
}

}  // namespace tenon::detail
