#pragma once

#include "../../../dsl/passes/absorb.hpp"

namespace tenon::detail::gpu {

/// The layout in which the first node that reads a weight wants it, where that is row-major or channels-last.
[[TENON_COLD]] inline geometry layout_wanted(const node& reader, const edge& weight) {
  const geometry turned = laid_out<channels_last>(weight->layout.extents);
  if (!reader.is("conv, conv_transpose") || reader.inputs[1] != weight) return weight->layout;
  const vector<geometry> in = reader.input_layouts();
  reader.op.type->arrange(reader.op.attributes(), {in.data(), 2}, reader.output_layouts());
  return in[1].addresses_like(turned) ? turned : weight->layout;
}

/// In mixed precision an update reads 16-bit gradients as they are, and writes the 16-bit weights of the next call. For
/// those, its outputs are followed by as many again: the mirror of each, or a value that nothing reads.
[[TENON_COLD]] inline void fuse_update_casts(detail::graph& subject, const planning& /*context*/) {
  subject.index();
  const vector<edge> narrowed(subject.value_count);  // by the value that was cast
  const vector<size_t> is_replaced(subject.value_count);
  for (const node_ptr& each : subject.nodes) {
    for (const graph_value& value : each->outputs) {
      if (value.overwrites >= 0) is_replaced[each->inputs[static_cast<size_t>(value.overwrites)]->number] = 1;
    }
  }
  for (const node_ptr& update : subject.nodes) {
    if (update->is("cast") && update->outputs[0].element.is_short()) narrowed[update->inputs[0]->number] = {update};
    if (!update->is("sgd, adam, adamw, rmsprop, accumulate")) continue;
    for (edge& input : update->inputs) {
      const node* const cast = only_use_of("cast", input);
      if (cast != nullptr && cast->inputs[0]->element.is_short()) input = edge(cast->inputs[0]);
    }
    for (size_t output = 0, count = update->outputs.size(); output < count; ++output) {
      const edge& before = update->inputs[static_cast<size_t>(update->outputs[output].overwrites)];
      const edge& mirror = narrowed[before->number];
      // Only this update writes them, and the old mirror has been read by then.
      if (!mirror || before->home->kind != variable::role::parameter || before.source->op ||
          is_replaced[update->outputs[output].number] != 0 || before->last_read > update->place ||
          mirror->last_read >= update->place) {
        update->outputs.push_back({{}, laid_out<row_major>(axes_of(0))});
        continue;
      }
      mirror->layout = layout_wanted(*subject.nodes[mirror->first_read], mirror);
      mirror->is_mirror = true;
      update->outputs.push_back({mirror->element, mirror->layout}).mirror = mirror;
    }
    update->fused.push_back("casts");
  }
  subject.remove_unused();
}

}  // namespace tenon::detail::gpu
