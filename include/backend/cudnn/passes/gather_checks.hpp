#pragma once

#include "../../../dsl/graph/graph.hpp"

namespace tenon::detail::gpu {

/// Checks take turns, so those of arguments and constants go first, side by side, where one kernel can do them.
[[TENON_COLD]] inline void gather_checks(detail::graph& subject, const planning& /*context*/) {
  subject.index();
  const vector<size_t> turn(subject.nodes.size());
  for (const node_ptr& current : subject.nodes) {
    const bool is_view = current->traits().is_view;
    const bool reads_given = (is_view || current->is("check_indices")) && turn[current->inputs[0].source->place] == 0;
    turn[current->place] = !current->op || current->is_constant || (is_view && reads_given) ? 0 : reads_given ? 1 : 2;
  }
  const vector<node_ptr> old = std::exchange(subject.nodes, {});
  for (const size_t now : {0U, 1U, 2U}) {
    for (const node_ptr& current : old) {
      if (turn[current->place] == now) subject.nodes.push_back(current);
    }
  }
}

}  // namespace tenon::detail::gpu
