#pragma once

#include "primitives.hpp"

// The derivative of a gradient. A fused op's gradient is one kernel, which has no derivative. What stands in for that
// is the op's decomposition, differentiated twice. Only the planner writes it out, since a recurrence's depends on
// its length.
namespace tenon::detail {

/// An op as a function of its inputs, or else the pullback of the function `inner`: from the inputs of that, and then
/// the gradients of its `seeded` outputs, to the gradient of each of those inputs.
struct pullback_chain final : counted {
  explicit pullback_chain(const node& decomposed)
      : op(decomposed.op), absent(decomposed.shape_only), output_count(decomposed.outputs.size()) {
    for (size_t input = 0; input < decomposed.inputs.size(); ++input)
      flat |= std::uint64_t{decomposed.is_smooth_in(input) ? 0U : 1U} << input;
  }
  pullback_chain(const shared<pullback_chain>& outer, vector<size_t> outputs)
      : op(outer->op), flat(outer->flat), inner(outer), seeded(std::move(outputs)) {}

  /// Records the function in primitives. An output that is zero is empty.
  [[nodiscard, TENON_COLD]] TENON_LINKED vector<edge> record(span<const edge> inputs, const primitive_ops& ops) const {
    vector<edge> outputs;
    if (!inner) {
      node_composer make(ops, true, op.type->companion);
      vector<symbol> in;
      for (const edge& input : inputs)
        in.push_back(make.of(in.size() < 64 && (absent >> in.size() & 1U) != 0 ? edge{} : input));
      const vector<symbol> out(output_count);
      op.type->decompose(op.attributes(), in, out);
      for (const symbol each : out) outputs.push_back(make.at(each));
      return outputs;
    }
    // Each input gets a node of its own: two may be one value, or one may depend on another.
    const size_t count = inputs.size() - seeded.size();
    vector<edge> leaves;
    while (leaves.size() < count) {
      const edge& input = inputs[leaves.size()];
      infer(*leaves.push_back(make_node(erased<void, true>(detail::op::reshape_as{}), {input, input})).source);
    }
    const std::uint64_t floor = node::count;
    const vector<edge> values = inner->record(leaves, ops);
    vector<edge> roots;
    vector<edge> seeds;
    for (size_t place = 0; place < seeded.size(); ++place) {
      if (!values[seeded[place]]) continue;
      roots.push_back(values[seeded[place]]);
      seeds.push_back(inputs[count + place]);
    }
    if (roots.empty()) return vector<edge>(count);
    adders sums;
    sums.by_type[ops.element.type] = ops.add;
    const gradients all(roots, seeds, sums, &derive_linear, floor);
    for (const edge& leaf : leaves) outputs.push_back(all.of(leaf));
    return outputs;
  }

  /// For the gradient of a linear op: that op again, on what `dy` has for one input and zeros for the others.
  [[TENON_COLD]] TENON_LINKED static bool derive_linear(gradients& all, node& gradient, span<const edge> dy) {
    if (gradient.primal.empty() || !gradient.primal.back().source->traits().is_linear) return false;
    const node& forward = *gradient.primal.back().source;
    vector<edge> inputs = forward.inputs;
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (forward.is_smooth_in(input))
        inputs[input] = static_cast<int>(input) == gradient.outputs[0].gradient_of ? dy[0] : zeros_like(inputs[input]);
    }
    vector<element_kind> elements;
    for (const graph_value& output : forward.outputs) elements.push_back(output.element);
    for (edge again = make_node(forward.op, inputs, elements); again.output < elements.size(); ++again.output) {
      if (gradient.primal[again.output]) all.send(gradient.primal[again.output], again);
    }
    return true;
  }

  [[TENON_COLD]] TENON_LINKED static edge zeros_like(const edge& like) {
    return make_node(erased<void>(detail::op::broadcast_as{}), {make_literal(like->element, 0), like});
  }

  operation op;
  std::uint64_t absent = 0;
  std::uint64_t flat = 0;  ///< the inputs that get no gradient
  size_t output_count = 0;
  shared<pullback_chain> inner;
  vector<size_t> seeded;
};

namespace op {

struct pullback {
  static constexpr op_traits traits{.name = "pullback"};

  static void infer(span<const geometry> in, span<geometry> out) {
    for (size_t place = 0; place < out.size(); ++place) out[place].extents = in[place].extents;
  }

  [[TENON_COLD]] TENON_LINKED static void expand(const node& self, span<edge> out) {
    const auto& [chain, ops] = self.op.as<pullback>();
    vector<edge> inputs;
    for (const edge& input : self.inputs) {
      inputs.push_back(input->element.floating() ? ops->convert(input, ops->element) : input)->layout = input->layout;
    }
    const vector<edge> found = chain->record(inputs, *ops);
    for (size_t place = 0; place < out.size(); ++place) {
      out[place] = found[place] ? ops->convert(found[place], self.outputs[place].element)
                                : pullback_chain::zeros_like(self.inputs[place]);
    }
  }

  shared<pullback_chain> chain;
  const primitive_ops* ops;
};

}  // namespace op

/// The pullback of a function from the gradients `dy` of its outputs, which it appends to the `inputs`.
[[TENON_COLD]] TENON_LINKED shared<pullback_chain> pulled_back(const shared<pullback_chain>& function,
                                                               span<const edge> dy, vector<edge>& inputs) {
  vector<size_t> seeded;
  for (size_t output = 0; output < dy.size(); ++output) {
    if (dy[output]) inputs.push_back(dy[seeded.push_back(output)]);
  }
  return new pullback_chain(function, seeded);
}

/// The `higher_order_rule` of a program.
[[TENON_COLD]] TENON_LINKED bool derive_further(gradients& all, node& current, span<const edge> dy) {
  if (pullback_chain::derive_linear(all, current, dy)) return true;
  const node& origin = current.primal.empty() ? current : *current.primal.back().source;
  const bool is_pullback = origin.is("pullback");
  if ((!is_pullback && origin.op.type->decompose == nullptr) || origin.traits().no_gradient == ~std::uint64_t{0})
    return false;
  const primitive_ops* const ops = is_pullback
                                       ? origin.op.as<op::pullback>().ops
                                       : recording::required("gradient").primitives[origin.outputs[0].element.size / 8];
  if (ops == nullptr)
    fail<error>(
        {"gradient: to differentiate the gradient of an op in `double`, the loss must be `double` too; use cast<T>"});
  shared<pullback_chain> function =
      is_pullback ? origin.op.as<op::pullback>().chain : shared<pullback_chain>(new pullback_chain(origin));
  vector<edge> inputs = origin.inputs;
  vector<edge> seeds(dy.data(), dy.size());
  if (&origin != &current) {
    seeds = vector<edge>(inputs.size());
    for (size_t output = 0; output < dy.size(); ++output) {
      if (dy[output]) seeds[static_cast<size_t>(current.outputs[output].gradient_of)] = dy[output];
    }
    function = pulled_back(function, {current.primal.data(), origin.outputs.size()}, inputs);
  }
  vector<element_kind> elements;
  for (const edge& input : inputs) elements.push_back(input->element);
  function = pulled_back(function, seeds, inputs);
  for (edge found = make_node(erased<void>(op::pullback{function, ops}), inputs, elements);
       found.output < elements.size(); ++found.output) {
    const size_t input = found.output;
    if (input >= 64 || (function->flat >> input & 1U) == 0) all.send(inputs[input], found);
  }
  return true;
}

}  // namespace tenon::detail
