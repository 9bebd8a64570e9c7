#pragma once

#include "../graph/graph.hpp"

// A call that meets bad data changes nothing. So effects wait, and checks move ahead of them where they can.
namespace tenon::detail {

/// Holds each effect back until something reads what it wrote.
[[TENON_COLD]] TENON_LINKED void postpone_effects(graph& subject) {
  subject.index();
  const vector<node_ptr> old = std::exchange(subject.nodes, {});
  vector<node_ptr> waiting;
  const auto flush = [&] {
    for (const node_ptr& effect : std::exchange(waiting, {})) subject.nodes.push_back(effect);
  };
  for (const node_ptr& current : old) {
    for (const edge& input : current->inputs) {
      if (!current->is_effect() && !waiting.empty() && input.source->is_effect() &&
          input.source->place >= waiting[0]->place)
        flush();
    }
    (current->is_effect() ? waiting : subject.nodes).push_back(current);
  }
  flush();
}

/// Moves the checks that don't depend on an effect, with the nodes that they need, before the first effect. What
/// they need goes first, so that it can be fused, and they can be joined.
[[TENON_COLD]] TENON_LINKED void hoist_checks(graph& subject, const planning& /*context*/) {
  subject.index();
  const vector<node_ptr> old = std::exchange(subject.nodes, {});
  const vector<size_t> is_late(old.size());
  const vector<size_t> is_early(old.size());
  bool after_effect = false;
  for (const node_ptr& current : old) {
    after_effect |= current->is_effect();
    is_late[current->place] = current->is_effect() ? 1 : 0;
    for (size_t input = 0; input < current->inputs.size(); ++input) {
      if (current->reads(input)) is_late[current->place] |= is_late[current->inputs[input].source->place];
    }
    is_early[current->place] =
        !after_effect || (current->traits().refuses_data && is_late[current->place] == 0) ? 1 : 0;
  }
  for (size_t place = old.size(); place-- > 0;) {
    for (size_t input = 0; input < old[place]->inputs.size(); ++input) {
      if (old[place]->reads(input)) is_early[old[place]->inputs[input].source->place] |= is_early[place];
    }
  }
  const vector<size_t> turn(old.size());
  after_effect = false;
  for (const node_ptr& current : old) {
    after_effect |= current->is_effect();
    size_t& own = turn[current->place];
    own = is_early[current->place] == 0 ? 2 : after_effect && current->traits().checks_data ? 1 : 0;
    for (size_t input = 0; own == 0 && input < current->inputs.size(); ++input) {
      if (current->reads(input)) own = turn[current->inputs[input].source->place];
    }
  }
  for (const size_t now : {0U, 1U, 2U}) {
    for (const node_ptr& current : old) {
      if (turn[current->place] == now) subject.nodes.push_back(current);
    }
  }
}

}  // namespace tenon::detail
