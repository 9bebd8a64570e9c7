#pragma once

#include "../graph/graph.hpp"

// Merges around the products and norms of a transformer, in which the value between the two steps is still written if
// anything else reads it. Each is named by a step's traits, so other programs don't compile it.
namespace tenon::detail {

/// A product does the GELU of its result. That result becomes its second output.
[[gnu::cold]] inline void merge_gelus(draft& outline) {
  const vector<size_t> uses = outline.uses();
  const vector<draft::entry*> maker = outline.makers();
  for (draft::entry& current : outline.steps) {
    const epilogue finish = current.action->traits.acts_as;
    if (!has(finish, epilogue::gelu | epilogue::gelu_tanh)) continue;
    const size_t between = current.inputs[0];
    draft::entry* const product = maker[between];
    if (product == nullptr || !product->action || !has(product->action->traits.absorbs, finish) ||
        product->finish != epilogue::none) {
      continue;
    }
    product->outputs[0] = current.outputs[0];
    if (uses[between] > 1) product->outputs.push_back(between);
    product->finish = finish;
    current.action = {};
  }
  outline.sweep();
}

/// A norm does the sum that it normalises. The other term becomes its last input, and the sum its last output.
[[gnu::cold]] inline void merge_residuals(draft& outline) {
  const vector<draft::entry*> maker = outline.makers();
  for (draft::entry& norm : outline.steps) {
    if (!has(norm.action->traits.absorbs, epilogue::residual)) continue;
    const size_t between = norm.inputs[0];
    draft::entry* const sum = maker[between];
    if (sum == nullptr || !sum->action || sum->action->traits.acts_as != epilogue::add) continue;
    bool may_move = outline.values[sum->inputs[0]].layout.extents == outline.values[sum->inputs[1]].layout.extents;
    for (const draft::entry* next = sum + 1; next != &norm; ++next) may_move &= !next->inputs.contains(between);
    for (size_t input = 1; input < norm.inputs.size(); ++input) may_move &= norm.inputs[input] != between;
    if (!may_move) continue;
    norm.inputs[0] = sum->inputs[0];
    norm.inputs.push_back(sum->inputs[1]);
    norm.outputs.push_back(between);
    norm.finish = epilogue::residual;
    sum->action = {};
  }
  outline.sweep();
}

}  // namespace tenon::detail
