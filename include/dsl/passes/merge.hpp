#pragma once

#include <bit>

#include "../graph/graph.hpp"

namespace tenon::detail {

/// Whether a step can also do `finish`, and has the only hand in the value `between` that this reads.
[[gnu::cold, gnu::noinline]] inline bool can_absorb(const draft::entry* feeder, epilogue finish, size_t between,
                                                    const vector<size_t>& uses) {
  if (feeder == nullptr || feeder->outputs[0] != between || uses[between] != 1) return false;
  const epilogue able = feeder->action->traits.absorbs;
  if ((able & finish) != finish || (!has(able, epilogue::in_turn) && !std::has_single_bit(bits_of(finish))))
    return false;
  return feeder->finish == epilogue::none || (has(able, epilogue::in_turn) && may_follow(feeder->finish, finish));
}

/// A norm with given statistics is a shift and a scale for each channel. A step of their own works those out, when the
/// weights change, and the convolution before the norm takes them in place of its bias.
[[gnu::cold]] inline void fold_norms(draft& outline) {
  const vector<size_t> uses = outline.uses();
  vector<draft::entry*> maker(outline.values.size());
  for (draft::entry& current : outline.steps) {
    maker[current.outputs[0]] = &current;
    if (current.action->traits.acts_as != epilogue::norm || uses[current.outputs[1]] + uses[current.outputs[2]] > 0)
      continue;
    draft::entry* const feeder = maker[current.inputs[0]];
    if (!can_absorb(feeder, epilogue::norm, current.inputs[0], uses)) continue;
    draft::entry factors{current.action->folded(), current.from, current.inputs};
    factors.inputs.erase(0);
    if (feeder->inputs.size() > 2) {
      factors.inputs.push_back(feeder->inputs.back());
      feeder->inputs.pop_back();
    }
    const element_kind element = outline.values[current.inputs[1]].element;
    const int64_t channels = outline.values[current.inputs[0]].layout.extents[1];
    feeder->inputs.push_back(factors.outputs.push_back(outline.values.size()));
    maker.push_back(nullptr);
    outline.values.push_back({element, laid_out<row_major>(axes_of(2, channels))});
    feeder->outputs[0] = current.outputs[0];
    feeder->finish = epilogue::norm;
    current = *feeder;
    // All steps between them move up, so that the factors come after their inputs.
    for (draft::entry* next = feeder; next + 1 != &current; ++next) {
      *next = next[1];
      if (maker[next->outputs[0]] == next + 1) maker[next->outputs[0]] = next;
    }
    *(&current - 1) = factors;
  }
}

/// Lets the step just before a sum over channels give that sum too, if it reads the same value anyway.
inline void merge_sibling(draft::entry& sibling, draft::entry& sum, const vector<draft::entry*>& maker) {
  if (!sibling.action || !has(sibling.action->traits.absorbs, epilogue::channel_sums)) return;
  if (sibling.finish != epilogue::none || sibling.inputs[1] != sum.inputs[0]) return;
  sibling.finish = epilogue::channel_sums;
  maker[sibling.outputs.push_back(sum.outputs[0])] = &sibling;
  sum.action = {};
}

/// Whether a step before `later` reads one of the further outputs of `early`, which then can't move there.
inline bool is_awaited(const draft::entry* early, const draft::entry* later) {
  bool read = false;
  for (const draft::entry* next = early + 1; early->outputs.size() > 1 && next != later; ++next) {
    for (const size_t input : next->inputs) read |= next->action && early->outputs.contains(input);
  }
  return read;
}

/// Runs each pass that a step names, once.
[[gnu::cold]] inline void merge_as_named(draft& outline) {
  vector<void (*)(draft&)> passes;
  for (const draft::entry& current : outline.steps) {
    const auto pass = current.action->traits.merges;
    if (pass != nullptr && !passes.contains(pass)) passes.push_back(pass);
  }
  for (const auto pass : passes) pass(outline);
}

/// Folds an element-wise step into the step that feeds it, if that one's kernel has it as an epilogue and nothing else
/// reads the value between them. The merged step runs where the later one did, if that has other inputs.
[[gnu::cold]] inline void merge_epilogues(draft& outline) {
  merge_as_named(outline);
  fold_norms(outline);
  const vector<size_t> uses = outline.uses();
  vector<draft::entry*> maker(outline.values.size());
  const vector<size_t> made_at(outline.values.size());
  for (draft::entry& current : outline.steps) {
    for (const size_t output : current.outputs) maker[output] = &current;
    made_at[current.outputs[0]] = static_cast<size_t>(&current - outline.steps.data());
    const epilogue finish = current.action->traits.acts_as;
    if (finish == epilogue::none || finish == epilogue::norm) continue;
    if (finish == epilogue::channel_sums) {
      if (&current != outline.steps.data()) merge_sibling(*(&current - 1), current, maker);
      continue;
    }
    if (has(finish, epilogue::add)) {
      if (outline.values[current.inputs[0]].layout.extents != outline.values[current.inputs[1]].layout.extents) {
        continue;
      }
      // Of two that could do the sum, the one whose input is ready sooner stays free to run beside other steps.
      const draft::entry* first = maker[current.inputs[0]];
      const draft::entry* second = maker[current.inputs[1]];
      if (can_absorb(second, finish, current.inputs[1], uses) &&
          (!can_absorb(first, finish, current.inputs[0], uses) ||
           made_at[first->inputs[0]] <= made_at[second->inputs[0]])) {
        std::swap(current.inputs[0], current.inputs[1]);
      }
    }
    draft::entry* feeder = maker[current.inputs[0]];
    if (!can_absorb(feeder, finish, current.inputs[0], uses)) continue;

    if (current.inputs.size() == 1) {
      maker[feeder->outputs[0] = current.outputs[0]] = feeder;
      feeder->finish = feeder->finish | finish;
      current.action = {};
      continue;
    }
    if (is_awaited(feeder, &current)) continue;
    if (feeder->action->traits.scatters_selection) {
      // Only selected cells get a gradient, and each holds the value that was selected. So the selection's small
      // output serves as the mask, and its large input need not be kept or read again.
      const draft::entry* selection = maker[feeder->inputs[1]];
      if (selection->inputs[0] != current.inputs[1]) continue;
      current.inputs[1] = selection->outputs[0];
    }
    for (size_t input = 1; input < current.inputs.size(); ++input) feeder->inputs.push_back(current.inputs[input]);
    for (size_t output = 1; output < feeder->outputs.size(); ++output)
      maker[current.outputs.push_back(feeder->outputs[output])] = &current;
    current.inputs = feeder->inputs;
    current.action = feeder->action;
    current.from = feeder->from;
    current.finish = feeder->finish | finish;
    feeder->action = {};
  }
  outline.sweep();
}

}  // namespace tenon::detail
