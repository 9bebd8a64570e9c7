#pragma once

#include "../core/numbering.hpp"
#include "../core/shape.hpp"
#include "captured_tensor.hpp"
#include "node.hpp"

namespace tenon::detail {

/// Runs a node's shape rule, and lays its outputs out row-major.
[[TENON_COLD]] TENON_LINKED void infer(node& subject) {
  const vector<geometry> in = subject.input_layouts();
  const vector<geometry> out = subject.output_layouts();
  verdict check;
  subject.op.type->infer(subject.op.attributes(), check, in, out);
  if (check.failed()) raise_for(check, in, subject.traits().is_users ? subject.traits().name : nullptr);
  for (size_t output = 0; output < out.size(); ++output) {
    if (const int before = subject.outputs[output].overwrites; before >= 0)
      out[output] = in[static_cast<size_t>(before)];
    check_extents(out[output].extents);
    subject.outputs[output].layout = laid_out<row_major>(out[output].extents);
  }
}

/// Nodes in the order in which they will run, and the results. A graph has nodes of its own, which passes change.
class graph {
 public:
  /// Copies the nodes behind the results and the effects. A tensor that is not among the `arguments` becomes a
  /// constant.
  [[TENON_COLD]] TENON_LINKED graph(span<const edge> arguments, span<const edge> given, vector<edge> effects) {
    for (const edge& result : given) effects.push_back(result);
    const vector<node*> originals = ancestry(effects);
    const numbering places = copy(originals, given);
    for (size_t place = 0; place < arguments.size(); ++place) {
      const size_t found = places.find(arguments[place].source.get());
      if (found < nodes.size()) nodes[found]->outputs[0].argument = static_cast<int>(place);
    }
    for (size_t place = 0; place < nodes.size(); ++place) {
      graph_value& value = nodes[place]->outputs[0];
      if (!originals[place]->is_tensor || value.argument >= 0) continue;
      value.home = captured_tensor::constant_for(originals[place]->tensor);
      value.layout = value.home->layout;
    }
  }

  /// Of a graph that no pass has changed but for its order.
  [[TENON_COLD]] TENON_LINKED graph(const graph& other) {
    vector<node*> originals;
    for (const node_ptr& each : other.nodes) originals.push_back(each.get());
    copy(originals, other.results);
  }
  graph& operator=(const graph&) = delete;
  ~graph() = default;

  /// Gives each node its place, and each value its number and its counts.
  [[TENON_COLD]] TENON_LINKED void index() {
    value_count = 0;
    for (size_t place = 0; place < nodes.size(); ++place) {
      node& current = *nodes[place];
      current.place = place;
      for (graph_value& value : current.outputs) {
        value.number = value_count++;
        value.uses = 0;
        value.first_read = nodes.size();
        value.last_read = place;
      }
      for (size_t input = 0; input < current.inputs.size(); ++input) {
        if (current.reads(input)) count_read(current.inputs[input], place);
      }
    }
    for (const edge& result : results) count_read(result, nodes.size());
  }

  /// Drops the nodes on which no result and no effect depends.
  [[TENON_COLD]] TENON_LINKED void remove_unused() {
    index();
    vector<node_ptr> kept;
    for (; !nodes.empty(); nodes.pop_back()) {
      const node& current = *nodes.back();
      bool wanted = current.is_kept_unread();
      for (const graph_value& value : current.outputs) wanted |= value.uses > 0;
      if (wanted) kept.push_back(nodes.back());
      for (size_t input = 0; !wanted && input < current.inputs.size(); ++input) {
        if (current.reads(input)) --current.inputs[input]->uses;
      }
    }
    for (; !kept.empty(); kept.pop_back()) nodes.push_back(kept.back());
    index();
  }

  /// Calls `rule(node&)` for each node in turn, and then drops what is no longer used. The rule may `add` nodes, which
  /// come just before that one, and `replace` the values that no earlier node reads.
  template <class Rule>
  void rewrite(const Rule& rule) {
    rewrite([](const void* own, node& current) { (*static_cast<const Rule*>(own))(current); }, &rule);
  }

  /// Appends the node of this value.
  [[TENON_COLD]] TENON_LINKED edge add(const edge& made) {
    node& fresh = *nodes.push_back(made.source);
    fresh.is_constant = !fresh.traits().checks_data && !fresh.works_in_place;
    for (size_t input = 0; input < fresh.inputs.size(); ++input) {
      fresh.is_constant &= !fresh.reads(input) || fresh.inputs[input].source->is_constant;
    }
    return made;
  }

  /// Appends a node whose first output has these extents.
  [[TENON_COLD]] TENON_LINKED edge add(const edge& made, const axes& extents, const origin& from) {
    made->layout = laid_out<row_major>(extents);
    made.source->from = from;
    return add(made);
  }

  /// The later readers of `old` get `fresh` instead.
  [[TENON_COLD]] TENON_LINKED static void replace(graph_value& old, const edge& fresh) {
    old.replacement = fresh;
    fresh->uses += old.uses;
    if (old.first_read < fresh->first_read) fresh->first_read = old.first_read;
  }

  [[TENON_COLD]] TENON_LINKED static void follow_replacements(span<edge> links) {
    for (edge& link : links) {
      while (link->replacement) link = edge(link->replacement);
    }
  }

  /// Ends a pass that has made the list of nodes anew from an `old` one.
  [[TENON_COLD]] TENON_LINKED void settle(span<const node_ptr> old) {
    follow_replacements(results);
    forget_replacements(old);
    remove_unused();
  }

  /// If it is set, as tests set it to `verify`, it follows each pass.
  TENON_DETAIL_ONE_PER_PROCESS static inline void (*verifier)(graph&, const char* after) = nullptr;

  vector<node_ptr> nodes;
  vector<edge> results;
  size_t value_count = 0;

  /// A parameter, and what a pass has found it stored as: null for `float`.
  struct stored_weights {
    variable_ptr subject;
    shared<variable::generator> compact;
  };
  vector<stored_weights> storage;

 private:
  [[TENON_COLD]] TENON_LINKED numbering copy(span<node* const> originals, span<const edge> given) {
    numbering places;
    for (const node* original : originals) {
      places.add(original);
      for (edge& input : nodes.push_back(new node(static_cast<const node_data&>(*original)))->inputs) {
        input.source = nodes[places.find(input.source.get())];
      }
    }
    for (const edge& result : given) results.push_back({nodes[places.find(result.source.get())], result.output});
    return places;
  }

  TENON_LINKED static void count_read(const edge& link, size_t place) {
    if (link->uses++ == 0) link->first_read = place;
    link.base()->last_read = place;
  }

  [[TENON_COLD]] TENON_LINKED void rewrite(void (*rule)(const void*, node&), const void* own) {
    index();
    const vector<node_ptr> old = std::move(nodes);
    nodes = {};
    try {
      for (const node_ptr& current : old) {
        follow_replacements(current->inputs);
        if (current->op) rule(own, *current);
        nodes.push_back(current);
      }
    } catch (...) {
      forget_replacements(old);
      throw;
    }
    settle(old);
  }

  /// A replacement may lead back to what it replaces, through an input of which only the extents are read.
  [[TENON_COLD]] TENON_LINKED void forget_replacements(span<const node_ptr> old) const {
    for (const span<const node_ptr> list : {old, span<const node_ptr>(nodes)}) {
      for (const node_ptr& each : list) {
        for (graph_value& value : each->outputs) value.replacement = {};
      }
    }
  }
};

/// What a pass may know besides its graph.
struct planning {
  span<const region> arguments;
  span<const axes> orders;  ///< in memory, of each result
  const program_options& options;
  executor& device;
};

/// A named function from graph to graph. One that `fuses` is left out under `.merge = false` and `.check_finite`.
struct graph_pass {
  const char* name;
  void (*run)(graph&, const planning&);
  bool fuses = true;
};

/// A pass that only some programs have, and that keeps something between their plans.
class program_pass : public counted {
 public:
  virtual void run(graph& subject) = 0;
  /// Comes before a plan uses variables that have been changed from outside, and throws if it mustn't.
  virtual void review() {}
};

}  // namespace tenon::detail
