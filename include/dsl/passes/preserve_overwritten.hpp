#pragma once

#include "../graph/copy.hpp"
#include "../graph/graph.hpp"

namespace tenon::detail {

/// Effects write in place. Where the version that one replaces is read afterwards, or by the effect itself as another
/// operand, its readers get a copy instead.
[[TENON_COLD]] inline void preserve_overwritten(graph& subject, const planning& /*context*/) {
  subject.index();
  const auto is_written = [](const node& current, size_t input) {
    for (const graph_value& value : current.outputs) {
      if (value.overwrites >= static_cast<int>(input)) return value.overwrites == static_cast<int>(input);
    }
    return false;
  };
  const vector<size_t> missed(subject.value_count);
  const vector<node*> operand_of(subject.value_count);
  bool any = false;
  for (const node_ptr& current : subject.nodes) {
    if (!current->is_effect()) continue;
    for (size_t input = 0; input < current->inputs.size(); ++input) {
      if (current->reads(input) && !is_written(*current, input))
        operand_of[current->inputs[input].base()->number] = current.get();
    }
    for (const graph_value& value : current->outputs) {
      if (value.overwrites < 0) continue;
      const edge& before = current->inputs[static_cast<size_t>(value.overwrites)];
      any |= (missed[before->number] =
                  before->last_read > current->place || operand_of[before->number] == current.get() ? 1 : 0) != 0;
    }
  }
  if (!any) return;

  const vector<edge> copies(subject.value_count);
  const auto read_copy = [&](edge& link, bool is_operand) {
    if (missed[link->number] == 0) return;
    edge& copy = copies[link->number];
    if (!copy) copy = subject.add(make_node(erased<void>(op::rearrange{}), {link}), link->layout.extents, {});
    if (is_operand) link = copy;
  };
  for (const node_ptr& current : std::exchange(subject.nodes, {})) {
    for (size_t input = 0; input < current->inputs.size(); ++input) {
      if (current->reads(input)) read_copy(current->inputs[input], !is_written(*current, input));
    }
    subject.nodes.push_back(current);
  }
  for (edge& result : subject.results) read_copy(result, true);
}

}  // namespace tenon::detail
