#pragma once

#include "../graph/graph.hpp"

namespace tenon::detail {

[[TENON_COLD]] inline bool computes_the_same(const node& a, const node& b) {
  bool same = a.op.equals(b.op) && a.repeat == b.repeat && a.shape_only == b.shape_only &&
              a.inputs.size() == b.inputs.size() && a.outputs.size() == b.outputs.size() &&
              a.outputs[0].element == b.outputs[0].element;
  for (size_t input = 0; same && input < a.inputs.size(); ++input) {
    same = a.reads(input) ? a.inputs[input] == b.inputs[input]
                          : a.inputs[input]->layout.extents == b.inputs[input]->layout.extents;
  }
  return same;
}

/// f(x), ..., f(x)  ->  f(x), once
[[TENON_COLD]] inline void merge_common_subexpressions(graph& subject, const planning& /*context*/) {
  subject.index();
  // The nodes that read each value first, as a list. The last list is of those that read nothing.
  const vector<node*> readers(subject.value_count + 1);
  const vector<node*> next(subject.nodes.size());
  subject.rewrite([&](node& current) {
    if (current.is_effect() || (current.traits().checks_data && !current.is("check_indices"))) return;
    node*& first =
        readers[!current.inputs.empty() && current.reads(0) ? current.inputs[0]->number : readers.size() - 1];
    for (node* known = first; known != nullptr; known = next[known->place]) {
      if (!computes_the_same(*known, current)) continue;
      for (edge same{known}; same.output < known->outputs.size(); ++same.output)
        graph::replace(current.outputs[same.output], same);
      return;
    }
    next[current.place] = std::exchange(first, &current);
  });
}

}  // namespace tenon::detail
