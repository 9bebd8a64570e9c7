#pragma once

#include "absorb.hpp"

namespace tenon::detail {

/// relu_gradient(max_pool_gradient(dy), x)  ->  one kernel, where x is what was pooled
///
/// Only the chosen cells get a gradient, and each holds the value that was chosen. So the pooling's small output serves
/// as the mask, and its large input need not be kept or read again.
[[TENON_COLD]] inline void fuse_pooling_mask(graph& subject, const planning& /*context*/) {
  subject.rewrite([&](node& gate) {
    node* const scatter = gate.is("relu_gradient") ? only_use_of("max_pool_gradient", gate.inputs[0]) : nullptr;
    if (scatter == nullptr || !scatter->fused.empty()) return;
    const node_ptr& pooling = scatter->inputs[1].source;
    if (pooling->inputs[0] == gate.inputs[1]) absorb(subject, *scatter, gate, {pooling});
  });
}

}  // namespace tenon::detail
