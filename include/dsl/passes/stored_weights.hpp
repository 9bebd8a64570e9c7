#pragma once

#include "../graph/graph.hpp"
#include "../ops/quantized/compact_weights.hpp"

namespace tenon::detail {

/// The parameters of a graph that are stored in fewer bits, and that it doesn't write. The graph notes how each was
/// found, so that its plan ends when that changes.
class stored_weights {
 public:
  struct entry {
    const compact_weights* weights;
    variable_ptr parameter;
  };

  [[TENON_COLD]] explicit stored_weights(graph& subject) {
    numbering written;
    for (const node_ptr& each : subject.nodes) {
      for (const graph_value& value : each->outputs) {
        if (value.overwrites >= 0) written.add(value.home.get());
      }
    }
    for (const node_ptr& each : subject.nodes) {
      const variable_ptr& home = each->outputs[0].home;
      if (!home || home->kind != variable::role::parameter || home->layout.rank() < 2) continue;
      if (written.find(home.get()) < written.size()) continue;
      const shared<variable::generator> compact = home->compact();
      subject.storage.push_back({home, compact});
      if (!compact) continue;
      sources_.add(each.get());
      found_.push_back({compact_weights::of(compact), home});
    }
  }

  [[nodiscard]] size_t size() const { return found_.size(); }
  const entry& operator[](size_t place) const { return found_[place]; }

  /// The place of a value among them, or their number.
  [[nodiscard]] size_t find(const edge& link) const { return sources_.find(link.source.get()); }

 private:
  numbering sources_;
  vector<entry> found_;
};

}  // namespace tenon::detail
