#pragma once

#include "../../../dsl/graph/graph.hpp"

namespace tenon::detail::gpu {

/// norm_gradient(x, relu_gradient(dy, y), ...)  ->  one kernel, where y is that of the batch norm, which ends in the
/// ReLU
///
/// The norm then has one more output, with a bit for each element that lets a gradient through. Its gradient takes
/// those as one more input, and gives the gated dy as one more output. It runs where the ReLU's gradient did, since all
/// else that it reads is from the forward pass.
[[TENON_COLD]] inline void fuse_gates(detail::graph& subject, const planning& /*context*/) {
  subject.index();
  const vector<node*> gradient_of(subject.nodes.size());
  for (const node_ptr& each : subject.nodes) {
    // A norm's gradient takes (x, dy, mean, ...), and a norm gives (y, mean, ...).
    if (!each->is("norm_gradient")) continue;
    const node& gate = *each->inputs[1].source;
    if (gate.is("relu_gradient, relu6_gradient") && gate.inputs[1] == edge{each->inputs[2].source})
      gradient_of[gate.place] = each.get();
  }
  subject.rewrite([&](node& gate) {
    node* const gradient = gradient_of[gate.place];
    if (gradient == nullptr) return;
    const node_ptr norm = gate.inputs[1].source;
    if (!norm->is("batch_norm, batch_norm_eval") ||
        norm->epilogue.clamp != (gate.is("relu_gradient") ? activation::relu : activation::relu6) ||
        gate.inputs[0]->layout.extents != norm->outputs[0].layout.extents) {
      return;
    }
    if (norm->outputs.size() == 3) {
      norm->outputs.push_back({{}, laid_out<row_major>(axes_of(divide_up(norm->outputs[0].layout.size(), 8)))});
      norm->fused.push_back("gates");
    }
    edge made{new node(static_cast<const node_data&>(*gradient))};
    detail::graph::follow_replacements(made.source->inputs);
    made.source->inputs[1] = gate.inputs[0];
    made.source->inputs.push_back({norm, 3});
    made.source->outputs.push_back({gate.outputs[0].element, gate.outputs[0].layout});
    made.source->fused.push_back("gates");
    subject.add(made);
    for (; made.output < gradient->outputs.size(); ++made.output)
      detail::graph::replace(gradient->outputs[made.output], made);
    detail::graph::replace(gate.outputs[0], made);
  });
}

}  // namespace tenon::detail::gpu
