#pragma once

#include "../graph/recording.hpp"
#include "../passes/order_effects.hpp"
#include "runner.hpp"

namespace tenon::detail {

/// A program's function, recorded for one list of argument types.
struct trace final : counted {
  [[TENON_COLD]] TENON_LINKED trace(const std::type_info& types, const recording& recorded, span<const edge> arguments,
                                    span<const edge> results)
      : signature(types),
        dependencies(recorded.dependencies),
        nodes(arguments, results, recorded.effects),
        writes_state(recorded.state_arguments.size()) {
    postpone_effects(nodes);
    for (const auto reorder : recorded.passes) reorder(nodes);
    for (const node_ptr& each : nodes.nodes) {
      const variable_ptr& home = each->outputs[0].home;
      if (home && home->follows) followers.push_back(home);
      takes_turns |= each->traits().checks_data && (each->traits().is_users || !each->traits().refuses_data);
      for (const graph_value& value : each->outputs) {
        if (value.overwrites < 0) continue;
        takes_turns |= value.home->kind != variable::role::argument;
        for (size_t place = 0; place < writes_state.size(); ++place)
          writes_state[place] |= recorded.state_arguments[place]->home == value.home ? 1 : 0;
      }
    }
  }

  [[nodiscard]] bool is_current() const {
    bool current = true;
    for (const dependency& on : dependencies) current &= *on.counter == on.seen;
    return current;
  }

  const std::type_info& signature;
  vector<dependency> dependencies;
  graph nodes;
  vector<size_t> writes_state;  ///< for each state among the arguments
  bool takes_turns = false;     ///< it writes captured variables, or runs code that may not be safe for several threads
  vector<variable_ptr> followers;  ///< the constants that stand for captured tensors
};

/// The traces of a program, which all its lanes share. One thread at a time runs its function.
class trace_list final : public counted {
 public:
  /// The trace for a signature, which is recorded now unless there is a current one.
  [[TENON_COLD]] TENON_LINKED shared<trace> find(const recipe& how, void* function, const program_options& options,
                                                 const location& where) {
    const std::lock_guard lock(mutex_);
    size_t place = 0;
    while (place < traces_.size() && traces_[place]->signature != how.signature) ++place;
    if (place < traces_.size() && traces_[place]->is_current()) return traces_[place];
    if (place < traces_.size()) traces_.erase(place);
    recording recorded(how.backend, how.trains);
    recorded.options = &options;
    recorded.where = where;
    const recording::scope inside(&recorded);
    vector<edge> arguments;
    vector<value_id> placeholders;
    for (const element_kind element : how.arguments) {
      placeholders.push_back(recording::issue(arguments.push_back(make_source(element))));
    }
    if (!arguments.empty()) recorded.first_argument = arguments[0];
    vector<value_id> returned(how.result_count);
    how.call(function, placeholders.data(), returned.data());
    vector<edge> results;
    for (const value_id result : returned) results.push_back(recording::redeem(result));
    recorded.follow_survivors();
    for (const edge& state : recorded.state_arguments) arguments.push_back(state);
    return traces_.push_back(new trace(how.signature, recorded, arguments, results));
  }

  [[nodiscard, TENON_COLD]] TENON_LINKED vector<shared<trace>> all() {
    const std::lock_guard lock(mutex_);
    return traces_;
  }

  void add(const shared<trace>& known) { traces_.push_back(known); }

 private:
  std::mutex mutex_;
  vector<shared<trace>> traces_;
};

}  // namespace tenon::detail
