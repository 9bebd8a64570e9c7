#pragma once

#include "simplify.hpp"

// Merges that span a training step: a forward step leaves something that spares a backward one, or the update spares
// the casts around it.
namespace tenon::detail {

inline constexpr epilogue activation_gradients = epilogue::relu_gradient | epilogue::relu6_gradient;

inline size_t add_value(draft& outline, element_kind element, int64_t size) {
  outline.values.push_back({element, laid_out<row_major>(axes_of(size))});
  return outline.values.size() - 1;
}

/// The two terms of relu(a + b) have the same gradient, which is recorded once for each.
[[gnu::cold]] inline void drop_repeated_gradients(draft& outline) {
  const vector<size_t> stand_in = counting(outline.values.size());
  const vector<draft::entry*> first_reader(outline.values.size());
  for (draft::entry& current : outline.steps) {
    for (size_t& input : current.inputs) input = stand_in[input];
    if (!has(current.action->traits.acts_as, activation_gradients)) continue;
    draft::entry*& known = first_reader[current.inputs[0]];
    if (known == nullptr || known->inputs[1] != current.inputs[1] ||
        known->action->traits.acts_as != current.action->traits.acts_as) {
      known = &current;
      continue;
    }
    stand_in[current.outputs[0]] = known->outputs[0];
    current.action = {};
  }
  for (size_t& result : outline.results) result = stand_in[result];
  outline.sweep();
}

/// Where a norm ends in a ReLU, the norm's gradient does the ReLU's too, from one bit for each element. It then runs
/// where the ReLU's did, since all else that it reads is from the forward pass.
[[gnu::cold]] inline void merge_gates(draft& outline) {
  const vector<draft::entry*> maker = outline.makers();
  const vector<draft::entry*> gate_of(outline.values.size());  // by the value that it gives
  for (draft::entry& current : outline.steps) {
    const op_traits& traits = current.action->traits;
    if (has(traits.acts_as, activation_gradients)) gate_of[current.outputs[0]] = &current;
    // A norm's gradient takes (x, dy, mean, ...), and a norm gives (y, mean, ...).
    if (traits.absorbs != epilogue::gates || gate_of[current.inputs[1]] == nullptr) continue;
    draft::entry& gate = *gate_of[current.inputs[1]];
    draft::entry& norm = *maker[current.inputs[2]];
    const epilogue activation =
        gate.action->traits.acts_as == epilogue::relu_gradient ? epilogue::relu : epilogue::relu6;
    const geometry y = outline.values[norm.outputs[0]].layout;
    if (gate.inputs[1] != norm.outputs[0] || !has(norm.finish, activation) ||
        outline.values[gate.inputs[0]].layout.extents != y.extents) {
      continue;
    }
    if (!has(norm.finish, epilogue::gates)) norm.outputs.push_back(add_value(outline, {}, (y.size() + 7) / 8));
    norm.finish = norm.finish | epilogue::gates;
    gate_of[current.outputs.push_back(gate.outputs[0])] = nullptr;
    current.inputs[1] = gate.inputs[0];
    current.inputs.push_back(norm.outputs.back());
    current.finish = epilogue::gates;
    gate = current;
    current.action = {};
  }
  outline.sweep();
}

/// The layout in which the first step that reads a value wants it, where that is row-major or channels-last.
[[gnu::cold]] inline geometry layout_wanted(const draft& outline, const draft::entry* maker) {
  const size_t number = maker->outputs[0];
  const geometry turned = laid_out<channels_last>(outline.values[number].layout.extents);
  const draft::entry* reader = maker + 1;
  while (!reader->action || !reader->inputs.contains(number)) ++reader;
  if (reader->action->traits.products != nullptr && reader->inputs[1] == number) {
    vector<geometry> in = outline.layouts(reader->inputs);
    vector<geometry> out = outline.layouts(reader->outputs);
    while (in.size() > 2) in.pop_back();
    reader->action->arrange(in, out);
    if (in[1].addresses_like(turned)) return turned;
  }
  return outline.values[number].layout;
}

/// In mixed precision an update reads 16-bit gradients as they are, and writes the 16-bit weights of the next call. For
/// those, its outputs are followed by as many again: the mirror of each, or a value that nothing reads.
[[gnu::cold]] inline void merge_updates(draft& outline) {
  const vector<size_t> uses = outline.uses();
  const vector<size_t> last_reads = outline.last_reads();
  const vector<draft::entry*> maker = outline.makers();
  const vector<draft::entry*> narrowing(outline.values.size());  // by the value that it reads
  const vector<size_t> is_replaced(outline.values.size());
  for (const draft::entry& current : outline.steps) {
    for (const size_t input : current.overwritten) is_replaced[current.inputs[input]] = 1;
  }
  const auto is_short = [&](size_t number) {
    return outline.values[number].element.floating() && outline.values[number].element.size == 2;
  };
  for (size_t time = 0; time < outline.steps.size(); ++time) {
    draft::entry& current = outline.steps[time];
    if (current.action->traits.is_cast && is_short(current.outputs[0])) narrowing[current.inputs[0]] = &current;
    if (!has(current.action->traits.absorbs, epilogue::casts)) continue;
    for (size_t& input : current.inputs) {
      draft::entry* const cast = maker[input];
      if (cast == nullptr || !cast->action->traits.is_cast || !is_short(cast->inputs[0]) || uses[input] != 1) continue;
      input = cast->inputs[0];
      cast->action = {};
    }
    for (size_t output = 0; output < current.overwritten.size(); ++output) {
      const size_t before = current.inputs[current.overwritten[output]];
      const draft::entry* const cast = narrowing[before];
      // Only this update writes them, and the old mirror has been read by then.
      if (cast == nullptr || outline.values[before].home->kind != variable::role::parameter ||
          maker[before] != nullptr || is_replaced[current.outputs[output]] != 0 || last_reads[before] > time ||
          last_reads[cast->outputs[0]] >= time) {
        current.outputs.push_back(add_value(outline, {}, 0));
        continue;
      }
      draft::value& mirror = outline.values[current.outputs.push_back(cast->outputs[0])];
      mirror.layout = layout_wanted(outline, cast);
      mirror.is_mirror = true;
    }
    current.finish = epilogue::casts;
  }
  outline.sweep();
}

[[gnu::cold]] inline void merge_training_steps(draft& outline) {
  drop_repeated_gradients(outline);
  merge_gates(outline);
  merge_updates(outline);
}

}  // namespace tenon::detail
