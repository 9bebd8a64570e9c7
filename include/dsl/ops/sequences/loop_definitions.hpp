#pragma once

#include "../../graph/graph.hpp"
#include "../derivatives/higher_order.hpp"
#include "../random/random.hpp"
#include "../shapes/sizes.hpp"
#include "loop.hpp"

namespace tenon::detail {
namespace op {

struct loop {
  static constexpr op_traits traits{.name = "scan"};

  void infer(span<const geometry> in, span<geometry> out) const { infer_loop(*body, in, out); }
  [[nodiscard]] launcher_ptr prepare(const problem& task) const { return prepare_loop(body, task); }

  shared<loop_body> body;
};

/// A body has sources in the place of these, so a plan meets one only if it has escaped.
struct loop_placeholder {
  static constexpr op_traits traits{.name = "step"};

  static void infer(span<const geometry> /*in*/, span<geometry> /*out*/) {
    fail<error>(
        {"scan: a value from inside its function is used outside it, or on another backend; return it, and in a "
         "program give the first carry the type of one of the program's values"});
  }
  static launcher_ptr prepare(const problem& /*task*/) { return nullptr; }
};

}  // namespace op

/// Copies nodes, with `inner` values in the place of `outer` ones. Any other value that they read joins those, with a
/// new source for it.
class subgraph_copy {
 public:
  [[nodiscard]] bool has_copied(const edge& link) const { return originals_.find(link.source.get()) < copies_.size(); }

  [[TENON_COLD]] void add(const node& original) {
    // The derivative of a gradient needs the node that it derives, and not only that node's result.
    if (!original.primal.empty() && !has_copied(original.primal.back())) add(*original.primal.back().source);
    node_data data = original;
    vector<edge> primal = original.primal;
    for (vector<edge>* links : {&data.inputs, &primal}) {
      for (edge& link : *links) link = of(link);
    }
    data.checkpoint = 0;
    originals_.add(&original);
    copies_.push_back(new node(data))->primal = primal;
  }

  [[TENON_COLD]] edge of(const edge& link) {
    if (!link) return {};
    if (has_copied(link)) return {copies_[originals_.find(link.source.get())], link.output};
    if (link.source->is("literal, shape")) return {new node(static_cast<const node_data&>(*link.source))};
    for (size_t place = 0; place < outer.size(); ++place) {
      if (outer[place] == link) return inner[place];
    }
    outer.push_back(link);
    return inner.push_back(make_source(link->element));
  }

  vector<edge> outer;
  vector<edge> inner;

 private:
  numbering originals_;
  vector<node_ptr> copies_;
};

/// The results of one step on these inputs.
[[TENON_COLD]] inline vector<edge> record_step(const loop_body& body, const vector<edge>& inputs) {
  subgraph_copy step;
  step.outer = body.arguments;
  step.inner = inputs;
  for (const node* each : ancestry(body.results, 0, true)) {
    if (each->op && !each->inputs.empty()) step.add(*each);
  }
  vector<edge> results;
  for (const edge& result : body.results) results.push_back(step.of(result));
  return results;
}

/// Fills in the table of a body. Gives a bit for each input of which only the extents are read.
[[TENON_COLD]] inline std::uint64_t describe_loop(loop_body& body) {
  op_type& table = body.table = op_table<op::loop, void>;
  table.derive = body.parts.derive;
  table.sums.by_type[element_kind::f32] = body.parts.add_floats;
  table.traits.results = body.results.size();
  std::uint64_t unread = body.carries < 64 ? ~std::uint64_t{0} << body.carries : 0;
  graph step(body.arguments, body.results, {});
  step.remove_unused();
  for (const node_ptr& each : step.nodes) {
    const int argument = each->outputs[0].argument;
    if (argument >= 0 && argument < 64) unread &= ~(std::uint64_t{1} << argument);
    if (!each->op) continue;
    const op_traits& own = each->traits();
    table.traits.checks_data |= own.checks_data;
    table.traits.refuses_data |= own.refuses_data;
    table.traits.is_users |= own.checks_data && own.is_users;
    for (size_t type = 0; type < element_kind::floating_count; ++type) {
      if (each->op.type->sums.by_type[type] != nullptr) table.sums.by_type[type] = each->op.type->sums.by_type[type];
    }
  }
  return unread;
}

TENON_RUNTIME loop_recorder::~loop_recorder() {
  if (program_ != nullptr) program_->loop = outer_loop_;
  if (is_eager_) --eager_loops;
}

[[TENON_COLD]] inline edge placeholder_like(const edge& outer) {
  return make_node(erased<void>(op::loop_placeholder{}), span<const edge>{}, {&outer->element, 1});
}

TENON_RUNTIME edge loop_recorder::carry(const edge& first) {
  return carries_.push_back({first, placeholder_like(first)}).placeholder;
}

TENON_RUNTIME edge loop_recorder::sequence(const edge& whole) {
  return sequences_.push_back({whole, placeholder_like(whole)}).placeholder;
}

[[TENON_COLD]] TENON_RUNTIME void loop_recorder::enter(edge (*draw_keys)(const edge&, const edge&, std::uint64_t)) {
  if (recording* const program = recording::active) {
    const edge steps = make_node(erased<void, false, void, void, void>(op::filled<extent_rule<0>>{}),
                                 {make_literal(kind_of<bool>, 0), sequences_[0].outer});
    program->loop_keys.push_back(sequence(draw_keys(program->random_key(), steps, program->draws++)));
    outer_loop_ = std::exchange(program->loop, program->loop_keys.size());
    program_ = program;
    effect_count_ = program->effects.size();
    note_count_ = program->notes.size();
    derivative_count_ = program->loop_derivatives.size();
  } else {
    is_eager_ = true;
    ++eager_loops;
  }
  floor_ = node::count;
}

/// The nodes that a gradient of this value would flow to.
[[TENON_COLD]] inline numbering smooth_ancestry(const edge& root) {
  numbering reached;
  reached.add(root.source.get());
  const vector<node*> all = ancestry({&root, 1});
  for (size_t place = all.size(); place-- > 0;) {
    const node& each = *all[place];
    for (size_t input = 0; reached.find(&each) < reached.size() && input < each.inputs.size(); ++input) {
      if (each.is_smooth_in(input)) reached.add(each.inputs[input].source.get());
    }
  }
  return reached;
}

/// A derivative inside the function stops at the placeholders. That is wrong if its target lies behind one of them.
[[TENON_COLD]] TENON_RUNTIME void loop_recorder::check_derivatives(span<const edge> next) {
  vector<port> ports = carries_;
  for (const port& each : sequences_) ports.push_back(each);
  const auto has = [](const numbering& nodes, const edge& link) {
    return nodes.find(link.source.get()) < nodes.size();
  };
  vector<loop_derivative>& taken = program_->loop_derivatives;
  for (size_t place = derivative_count_, end = taken.size(); place < end; ++place) {
    const edge target = taken[place].target;
    const numbering behind_target = smooth_ancestry(target);
    bool is_inside = false;
    for (const port& each : ports) is_inside |= has(behind_target, each.placeholder);
    vector<edge> waiting;
    vector<size_t> crossed;
    if (!is_inside) waiting.push_back(taken[place].of);
    for (size_t done = 0; done < waiting.size(); ++done) {
      const numbering reached = smooth_ancestry(waiting[done]);
      if (done > 0 && has(reached, target)) {
        fail<error>(
            {"scan: a gradient inside its function can't flow back through the carry or the sequence; take it for the "
             "carry or outside the loop, or `detach` them"});
      }
      for (size_t input = 0; input < ports.size(); ++input) {
        if (!has(reached, ports[input].placeholder) || crossed.contains(input)) continue;
        crossed.push_back(input);
        waiting.push_back(ports[input].outer);
        if (input < carries_.size()) waiting.push_back(next[input]);
        // A loop around this one goes on from there.
        taken.push_back({ports[input].outer, target});
      }
    }
  }
}

[[TENON_COLD]] TENON_RUNTIME node_ptr loop_recorder::finish(span<const edge> results, bool reverse,
                                                            const loop_parts& parts) {
  if (program_ != nullptr && program_->effects.size() > effect_count_) {
    fail<error>(
        {"scan: its function can't change a state or a parameter, as `assign`, an optimiser, a cache and a batch "
         "norm in training do; make what changes a carry"});
  }
  while (program_ != nullptr && program_->notes.size() > note_count_) program_->notes.pop_back();
  if (program_ != nullptr) check_derivatives(results);

  subgraph_copy step;
  vector<edge> inputs;
  for (const vector<port>* ports : {&carries_, &sequences_}) {
    for (const port& each : *ports) {
      inputs.push_back(each.outer);
      step.inner.push_back(make_source(step.outer.push_back(each.placeholder)->element));
    }
  }
  // What depends on no placeholder stays outside, and is computed once.
  const vector<edge> placeholders = step.outer;
  for (node* each : ancestry(results, floor_, true)) {
    bool is_inside = false;
    for (const vector<edge>* links : {&each->inputs, &each->primal}) {
      for (const edge& link : *links) is_inside |= link && (step.has_copied(link) || placeholders.contains(link));
    }
    if (is_inside && each->serial > floor_ && !step.has_copied({each})) step.add(*each);
  }

  const shared<loop_body> body = new loop_body;
  body->parts = parts;
  body->carries = carries_.size();
  body->sequences = sequences_.size();
  body->reverse = reverse;
  for (const edge& result : results) body->results.push_back(step.of(result));
  body->arguments = step.inner;
  while (inputs.size() < step.outer.size()) inputs.push_back(step.outer[inputs.size()]);
  vector<element_kind> elements;
  for (const edge& result : results) elements.push_back(result->element);
  for (const port& each : carries_) elements.push_back(each.outer->element);
  const std::uint64_t unread = describe_loop(*body);
  const edge made = make_node(operation::of(body->table, op::loop{body}), inputs, elements);
  made.source->shape_only = unread;
  return made.source;
}

[[TENON_COLD]] TENON_RUNTIME void derive_loop(const derivation& task) {
  const loop_body& body = *task.self.op.as<op::loop>().body;
  const vector<edge>& inputs = task.self.inputs;
  const auto zeros_like = [](const edge& like, element_kind element) {
    return make_node(erased<void>(op::broadcast_as{}), {make_literal(element, 0), like});
  };
  loop_recorder backward;

  // Each input gets a node of its own: two may be one value, or one may depend on another.
  vector<edge> leaves;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const edge given = input < body.carries                    ? backward.sequence(task.output(body.history_of(input)))
                       : input < body.carries + body.sequences ? backward.sequence(inputs[input])
                                                               : inputs[input];
    leaves.push_back(make_node(erased<void, true>(op::reshape_as{}), {given, given}));
  }
  const std::uint64_t floor = node::count;
  const vector<edge> results = record_step(body, leaves);
  vector<edge> roots;
  vector<edge> seeds;
  for (size_t output = 0; output < task.dy.size(); ++output) {
    const edge& dy = task.dy[output];
    if (output < body.carries ? !results[output]->element.floating() : !dy) continue;
    roots.push_back(output < results.size() ? results[output] : leaves[output - results.size()]);
    seeds.push_back(output >= body.carries
                        ? backward.sequence(dy)
                        : backward.carry(dy ? dy : zeros_like(inputs[output], inputs[output]->element)));
  }
  const gradients all(roots, seeds, body.table.sums,
                      recording::active != nullptr ? recording::active->higher_order : nullptr, floor);

  // The gradients of the carries and the sums of those of the invariants are carried, and come first.
  vector<edge> next;
  vector<size_t> whose;
  for (const bool of_sequences : {false, true}) {
    for (size_t input = 0; input < inputs.size(); ++input) {
      const bool is_carry = input < body.carries;
      if (!task.self.is_smooth_in(input) || of_sequences != (!is_carry && input < body.carries + body.sequences))
        continue;
      if (all.is_blocked(leaves[input])) {
        if (is_carry) return;
        continue;
      }
      edge term = all.of(leaves[input]);
      const element_kind element = inputs[input]->element;
      if (!term && !is_carry) {
        task.found[input] = zeros_like(inputs[input], element);
        continue;
      }
      if (!term) term = zeros_like(leaves[input], element);
      if (!is_carry && !of_sequences) {
        // A long sum would stall in 16 bits.
        const element_kind wide = element.is_short() ? kind_of<float> : element;
        term = body.table.sums.by_type[wide.type](backward.carry(zeros_like(inputs[input], wide)),
                                                  body.parts.convert(term, wide));
      }
      next.push_back(term);
      whose.push_back(input);
    }
  }
  if (next.empty()) return;
  const node_ptr made = backward.finish(next, !body.reverse, body.parts);
  for (size_t output = 0; output < whose.size(); ++output)
    task.found[whose[output]] = body.parts.convert({made, output}, inputs[whose[output]]->element);
}

}  // namespace tenon::detail
