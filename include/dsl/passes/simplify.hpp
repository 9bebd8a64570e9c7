#pragma once

#include <algorithm>

#include "../graph/copy.hpp"
#include "../graph/graph.hpp"

namespace tenon::detail {

/// 0, 1, 2, ...
[[gnu::cold, gnu::noinline]] inline vector<size_t> counting(size_t count) {
  vector<size_t> numbers;
  while (numbers.size() < count) numbers.push_back(numbers.size());
  return numbers;
}

/// Runs every shape rule on the arguments' extents, and drops the steps that these extents make idle.
[[gnu::cold]] inline void infer_extents(draft& outline, span<const region> arguments, const program_options& options) {
  for (draft::value& value : outline.values) {
    if (value.argument >= 0) value.layout = arguments[static_cast<size_t>(value.argument)].layout;
  }
  const vector<size_t> stand_in = counting(outline.values.size());
  for (draft::entry& current : outline.steps) {
    for (size_t& input : current.inputs) input = stand_in[input];
    const vector<geometry> in = outline.layouts(current.inputs);
    vector<geometry> out = outline.layouts(current.outputs);
    current.action->infer(in, out);
    for (size_t output = 0; output < out.size(); ++output) {
      check_extents(out[output].extents);
      outline.values[current.outputs[output]].layout = laid_out<row_major>(out[output].extents);
    }
    if (const step_ptr other = current.action->adapted(in, options)) current.action = other;
    if (current.action->traits.is_identity_if_same_extents && in[0].extents == out[0].extents) {
      stand_in[current.outputs[0]] = current.inputs[0];
      current.action = {};
    }
  }
  for (size_t& result : outline.results) result = stand_in[result];
  outline.sweep();
}

/// Drops the steps that were recorded only for their extents.
[[gnu::cold]] inline void drop_unused(draft& outline) {
  vector<size_t> uses = outline.uses();
  for (size_t place = outline.steps.size(); place-- > 0;) {
    draft::entry& current = outline.steps[place];
    bool wanted = !current.overwritten.empty();
    for (const size_t output : current.outputs) wanted |= uses[output] > 0;
    if (wanted) continue;
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      if (current.action->traits.reads(input)) --uses[current.inputs[input]];
    }
    current.action = {};
  }
  outline.sweep();
}

/// Effects write in place. Where the version that one replaces is read afterwards, or by the effect itself as another
/// operand, its readers get a copy instead.
[[gnu::cold]] inline void preserve_overwritten(draft& outline) {
  const size_t count = outline.values.size();
  const vector<size_t> base = counting(count);  // the value that a view looks at
  vector<size_t> gone(count);
  vector<size_t> missed(count);
  const auto is_operand = [](const draft::entry& current, size_t input) {
    return current.action->traits.reads(input) &&
           !std::binary_search(current.overwritten.begin(), current.overwritten.end(), input);
  };
  for (const draft::entry& current : outline.steps) {
    if (current.action->traits.is_view) base[current.outputs[0]] = base[current.inputs[0]];
    for (const size_t input : current.overwritten) gone[current.inputs[input]] = 1;
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      const size_t read = base[current.inputs[input]];
      if (gone[read] != 0 && is_operand(current, input)) missed[read] = 1;
    }
  }
  for (const size_t result : outline.results) missed[base[result]] |= gone[base[result]];

  vector<draft::entry> steps;
  vector<size_t> copy_of(count);
  const auto copy = [&](size_t number) {
    if (missed[number] == 0 || copy_of[number] != 0) return;
    const draft::value original = outline.values[number];
    copy_of[number] = outline.values.size();
    outline.values.push_back({original.element, original.layout});
    draft::entry& added = steps.push_back({new copy_step("copy", original.element.size)});
    added.inputs.push_back(number);
    added.outputs.push_back(copy_of[number]);
  };
  for (draft::entry& current : outline.steps) {
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      size_t& number = current.inputs[input];
      copy(number);
      if (missed[number] != 0 && is_operand(current, input)) number = copy_of[number];
    }
    steps.push_back(current);
  }
  for (size_t& result : outline.results) result = missed[result] != 0 ? copy_of[result] : result;
  outline.steps = std::move(steps);
}

}  // namespace tenon::detail
