#pragma once

#include "../graph/graph.hpp"

namespace tenon::detail {

/// Marks the nodes that have only literals and variables behind them, none of which the program writes, and puts them
/// first. They run when one of those variables has changed, and not on each call.
[[TENON_COLD]] inline void fold_constants(graph& subject, const planning& /*context*/) {
  numbering written;
  for (const node_ptr& each : subject.nodes) {
    for (const graph_value& value : each->outputs) {
      if (value.overwrites >= 0) written.add(value.home.get());
    }
  }
  const vector<node_ptr> old = std::exchange(subject.nodes, {});
  vector<node_ptr> others;
  for (const node_ptr& each : old) {
    subject.add({each});
    const variable_ptr& home = each->outputs[0].home;
    if (home || !each->op)
      each->is_constant = home && home->kind != variable::role::argument && written.find(home.get()) == written.size();
    if (each->is_constant) continue;
    subject.nodes.pop_back();
    others.push_back(each);
  }
  for (const node_ptr& each : others) subject.nodes.push_back(each);
}

}  // namespace tenon::detail
