#pragma once

#include "generate_products.hpp"

// A region grows only from one node to the next, and can be the epilogue only of the node before it. But a backward
// pass has the gradient of a layer's input, then that of its weight, then that of its bias, and only then the
// activation's.
namespace tenon::detail::gpu {

/// Generated kernels can end in a region: products, and convolutions whose filters read one channel.
[[TENON_COLD]] inline int64_t epilogue_columns(const node& first) {
  if (first.works_in_place || first.outputs.size() > 1) return 0;
  if (const generated_layer* const layer = generated_layer::of(first)) return layer->what.columns;
  const geometry& y = first.outputs[0].layout;
  return first.is("conv, conv_input_gradient") && first.inputs[1]->layout.extents[1] == 1 && y.strides[1] == 1
             ? y.extents[1]
             : 0;
}

/// What runs only when the weights change goes first, so that it parts no others.
[[TENON_COLD]] inline void raise_constants(detail::graph& subject) {
  const vector<node_ptr> old = std::exchange(subject.nodes, {});
  for (const bool goes_first : {true, false}) {
    for (const node_ptr& each : old) {
      if ((!each->op || each->is_constant || each->outputs[0].is_mirror) == goes_first) subject.nodes.push_back(each);
    }
  }
}

/// A reduction moves up to the element-wise node that it reads, with the views between them.
[[TENON_COLD]] inline void raise_reductions(detail::graph& subject) {
  subject.index();
  const vector<node_ptr> old = std::exchange(subject.nodes, {});
  const vector<vector<node_ptr>> followers(old.size());
  const vector<size_t> is_raised(old.size());
  for (const node_ptr& each : old) {
    if (!each->op || each->op.type->reduced == nullptr || each->inputs.size() > 1) continue;
    const node& source = *each->inputs[0].base().source;
    if (!source.traits().is_elementwise || source.is_constant) continue;
    vector<node_ptr>& list = followers[source.place];
    const size_t end = list.size();
    for (node_ptr next = each; next.get() != &source && is_raised[next->place]++ == 0; next = next->inputs[0].source)
      list.insert(end, next);
  }
  for (const node_ptr& each : old) {
    if (is_raised[each->place] == 0) subject.nodes.push_back(each);
    for (const node_ptr& next : followers[each->place]) subject.nodes.push_back(next);
  }
}

/// A node that can take an epilogue moves down to its element-wise reader.
[[TENON_COLD]] inline void sink_products(detail::graph& subject) {
  constexpr size_t farthest = 12;
  subject.index();
  for (size_t place = subject.nodes.size(); place-- > 0;) {
    const node_ptr own = subject.nodes[place];
    if (!own->op || epilogue_columns(*own) == 0) continue;
    const auto reads_it = [&](const node& other) {
      return std::ranges::any_of(other.inputs, [&](const edge& link) { return link.base().source == own; });
    };
    // Its views go with it.
    vector<node_ptr> moved(&own, 1);
    vector<node_ptr> passed;
    size_t end = place + 1;
    for (; end < subject.nodes.size() && end <= place + farthest && !subject.nodes[end]->is_effect(); ++end) {
      const node_ptr& next = subject.nodes[end];
      if (reads_it(*next) && !next->traits().is_view) break;
      (reads_it(*next) ? moved : passed).push_back(next);
    }
    if (end == subject.nodes.size() || !subject.nodes[end]->traits().is_elementwise || !reads_it(*subject.nodes[end]))
      continue;
    std::ranges::copy(moved, std::ranges::copy(passed, subject.nodes.begin() + place).out);
  }
}

[[TENON_COLD]] inline void order_for_fusion(detail::graph& subject, const planning& context) {
  if (!can_generate(context.device)) return;
  raise_constants(subject);
  raise_reductions(subject);
  sink_products(subject);
}

}  // namespace tenon::detail::gpu
