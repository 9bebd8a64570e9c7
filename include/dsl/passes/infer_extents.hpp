#pragma once

#include "../graph/graph.hpp"

namespace tenon::detail {

[[TENON_COLD]] inline void infer_and_expand(graph& subject, node& current) {
  infer(current);
  if (current.traits().is_identity_if_same_extents &&
      current.inputs[0]->layout.extents == current.outputs[0].layout.extents) {
    return graph::replace(current.outputs[0], current.inputs[0]);
  }
  if (current.op.type->expand == nullptr) return;
  const std::uint64_t floor = node::count;
  const vector<edge> out(current.outputs.size());
  current.op.type->expand(current, out);
  for (node* fresh : ancestry(out, floor)) {
    if (fresh->serial <= floor) continue;
    fresh->from = current.from;
    graph::follow_replacements(fresh->inputs);
    if (fresh->op) infer_and_expand(subject, *fresh);
    subject.nodes.push_back(fresh);
  }
  for (size_t output = 0; output < out.size(); ++output) graph::replace(current.outputs[output], out[output]);
}

/// Runs every shape rule on the arguments' extents. It drops the nodes that these extents make idle, and writes out
/// those that had to wait for them.
[[TENON_COLD]] inline void infer_extents(graph& subject, span<const region> arguments) {
  for (const node_ptr& each : subject.nodes) {
    graph_value& value = each->outputs[0];
    if (value.argument >= 0) value.layout = arguments[static_cast<size_t>(value.argument)].layout;
  }
  subject.rewrite([&](node& current) { infer_and_expand(subject, current); });
}

}  // namespace tenon::detail
