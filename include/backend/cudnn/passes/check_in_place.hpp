#pragma once

#include "../../../dsl/graph/graph.hpp"
#include "../../../dsl/ops/indexing/indices.hpp"

namespace tenon::detail::gpu {

/// The check whose outcome a `where` asks for, if it is that of `provided`.
[[TENON_COLD]] inline node* check_behind(const node& choice) {
  const edge* asked = choice.inputs.data();
  while (asked->source->is("compare, cast")) asked = asked->source->inputs.data();
  return asked->source->is("check_indices") ? asked->source.get() : nullptr;
}

/// A check gives a copy of its input with the bad elements mended. What can take those as they are reads the input, so
/// that a large check writes nothing, and runs beside the rest.
[[TENON_COLD]] inline void check_in_place(detail::graph& subject, const planning& /*context*/) {
  const auto is_large_check = [](const node* found) {
    return found != nullptr && found->is("check_indices") && found->outputs[0].layout.size() > 1 << 12;
  };
  subject.rewrite([&](node& current) {
    if (current.is("where")) {
      node* const check = check_behind(current);
      if (!is_large_check(check) || !check->op.as<op::checked_indices>().check.wording->is_harmless) return;
      const edge& x = current.inputs[1];
      const graph_value& y = current.outputs[0];
      if (x->layout.extents != y.layout.extents || !x->layout.addresses_like(y.layout) || x->offset != 0) return;
      check->is_kept = true;
      detail::graph::replace(current.outputs[0], x);
    } else if (current.op.type->gathered_axis != nullptr || current.is("gather_gradient")) {
      node* const check = current.inputs[1].source.get();
      if (!is_large_check(check) || check->inputs[0]->element != kind_of<int64_t> || check->inputs[0]->offset != 0)
        return;
      check->is_kept = true;
      current.inputs[1] = edge(check->inputs[0]);
    }
  });
  for (const node_ptr& each : subject.nodes) {
    if (!each->is_kept || each->outputs[0].uses > 0) continue;
    each->fused.push_back("in place");
    each->outputs[0].layout = {};
  }
}

}  // namespace tenon::detail::gpu
