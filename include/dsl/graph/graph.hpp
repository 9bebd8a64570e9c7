#pragma once

#include "captured_tensor.hpp"
#include "node.hpp"

namespace tenon::detail {

/// A recorded graph as two flat lists, in the order in which the steps will run. The planner's passes edit a copy.
struct draft {
  struct value {
    element_kind element{};
    geometry layout{};
    int argument = -1;
    variable_ptr home{};
    bool is_random = false;
    /// A cast of weights that their update keeps current, in the layout that it has here. Its own step runs only after
    /// they were changed from outside.
    bool is_mirror = false;
  };
  struct entry {
    step_ptr action;
    origin from{};
    vector<size_t> inputs{};
    vector<size_t> outputs{};
    vector<size_t> overwritten{};  ///< for an effect: which input each output replaces, ascending
    epilogue finish = epilogue::none;
  };

  vector<value> values;
  vector<entry> steps;
  vector<size_t> results;

  [[nodiscard, gnu::cold, gnu::noinline]] vector<geometry> layouts(const vector<size_t>& numbers) const {
    vector<geometry> result(numbers.size());
    for (size_t place = 0; place < numbers.size(); ++place) result[place] = values[numbers[place]].layout;
    return result;
  }

  /// How often the elements of each value are read, by steps or as results.
  [[nodiscard, gnu::cold, gnu::noinline]] vector<size_t> uses() const {
    vector<size_t> count(values.size());
    for (const size_t result : results) ++count[result];
    for (const entry& current : steps) {
      for (size_t input = 0; input < current.inputs.size(); ++input) {
        if (current.action && current.action->traits.reads(input)) ++count[current.inputs[input]];
      }
    }
    return count;
  }

  /// The step that gives each value; null for a source.
  [[nodiscard, gnu::cold]] vector<entry*> makers() const {
    vector<entry*> maker(values.size());
    for (entry& current : steps) {
      for (const size_t output : current.outputs) maker[output] = &current;
    }
    return maker;
  }

  /// For each value, the last step that reads its memory, through any view of it. A result is read after all steps.
  [[nodiscard]] vector<size_t> last_reads() const {
    vector<size_t> last(values.size());
    for (size_t time = 0; time < steps.size(); ++time) {
      for (size_t input = 0; input < steps[time].inputs.size(); ++input) {
        if (steps[time].action->traits.reads(input)) last[steps[time].inputs[input]] = time;
      }
    }
    for (const size_t result : results) last[result] = steps.size();
    for (size_t time = steps.size(); time-- > 0;) {
      size_t& of_base = last[steps[time].inputs[0]];
      if (steps[time].action->traits.is_view) {
        of_base = of_base < last[steps[time].outputs[0]] ? last[steps[time].outputs[0]] : of_base;
      }
    }
    for (const entry& current : steps) {
      if (current.action->traits.is_view) last[current.outputs[0]] = last[current.inputs[0]];
    }
    return last;
  }

  /// Removes the steps whose action a pass has cleared.
  [[gnu::cold, gnu::noinline]] void sweep() {
    vector<entry> kept;
    for (const entry& current : steps) {
      if (current.action) kept.push_back(current);
    }
    steps = std::move(kept);
  }
};

/// A pass that only some programs have. It gets each draft once its extents are known.
class rewriter : public counted {
 public:
  virtual void apply(draft& outline) = 0;
  /// Comes before a plan uses variables that have been changed from outside, and throws if it mustn't.
  virtual void review() {}
};

/// Holds each effect back until something reads what it wrote. Bad data is then found before anything has changed.
[[gnu::cold]] inline void postpone_effects(draft& outline) {
  vector<draft::entry> ordered;
  vector<size_t> waiting;
  vector<size_t> unwritten(outline.values.size());
  const auto flush = [&] {
    for (const size_t effect : waiting) {
      for (const size_t output : ordered.push_back(outline.steps[effect]).outputs) unwritten[output] = 0;
    }
    waiting = {};
  };
  for (size_t place = 0; place < outline.steps.size(); ++place) {
    const draft::entry& current = outline.steps[place];
    if (!current.overwritten.empty()) {
      for (const size_t output : current.outputs) unwritten[output] = 1;
      waiting.push_back(place);
      continue;
    }
    for (const size_t input : current.inputs) {
      if (unwritten[input] != 0) flush();
    }
    ordered.push_back(current);
  }
  flush();
  outline.steps = std::move(ordered);
}

/// Lists the steps of `graph`. A tensor that is not among the `arguments` becomes a constant.
[[gnu::cold]] inline draft make_draft(const ancestry& graph, span<const edge> arguments, span<const edge> results) {
  draft outline{vector<draft::value>(graph.edge_count() + 1), {}, {}};
  for (size_t place = 0; place < arguments.size(); ++place) {
    outline.values[graph.number(arguments[place])].argument = static_cast<int>(place);
  }
  outline.values.pop_back();  // the arguments that nothing uses

  size_t number = 0;
  void (*reorder)(draft&) = nullptr;
  for (const node* current : graph.nodes) {
    draft::entry entry{current->action, current->from};
    for (const edge& input : current->inputs) entry.inputs.push_back(graph.number(input));
    for (const node::result& output : current->outputs) {
      draft::value& value = outline.values[number];
      value.element = output.element;
      value.home = output.home;
      value.is_random = current->is_random;
      if (current->is_tensor && value.argument < 0) value.home = captured_tensor::constant_for(current->tensor);
      if (value.home) value.layout = value.home->layout;

      if (output.overwrites >= 0) entry.overwritten.push_back(static_cast<size_t>(output.overwrites));
      entry.outputs.push_back(number++);
    }
    if (!entry.action) continue;
    outline.steps.push_back(entry);
    if (entry.action->traits.reorders != nullptr) reorder = entry.action->traits.reorders;
  }
  for (const edge& result : results) outline.results.push_back(graph.number(result));
  postpone_effects(outline);
  if (reorder != nullptr) reorder(outline);
  return outline;
}

}  // namespace tenon::detail
