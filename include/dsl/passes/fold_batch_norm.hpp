#pragma once

#include "absorb.hpp"

namespace tenon::detail {

/// The node that works out the shifts and scales [2, C] of a norm with given statistics, and perhaps a bias before it.
[[TENON_COLD]] inline edge add_norm_factors(graph& subject, const node& norm, const edge& bias = {}) {
  vector<edge> inputs(&norm.inputs[1], norm.inputs.size() - 1);
  if (bias) inputs.push_back(bias);
  return subject.add(make_node({*norm.op.type->companion, norm.op.attributes()}, inputs),
                     axes_of(2, inputs[0]->layout.size()), norm.from);
}

/// batch_norm(conv(x, w, b), given statistics)  ->  conv(x, w) * scale + shift, in one kernel
[[TENON_COLD]] inline void fold_batch_norm(graph& subject, const planning& /*context*/) {
  subject.rewrite([&](node& norm) {
    if (!norm.is("batch_norm_eval") || norm.outputs[1].uses + norm.outputs[2].uses > 0) return;
    node* const conv = only_use_of("conv, conv_transpose", norm.inputs[0]);
    if (conv == nullptr || !conv->fused.empty()) return;
    const edge factors = add_norm_factors(subject, norm, conv->inputs.size() > 2 ? conv->inputs[2] : edge{});
    node& both = absorb(subject, *conv, norm, factors);
    if (both.inputs.size() > 3) both.inputs.erase(2);
    both.fused.back() = "batch_norm";
    both.epilogue.scales = true;
  });
}

}  // namespace tenon::detail
