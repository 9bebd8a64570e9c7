#pragma once

#include "../../../dsl/graph/graph.hpp"

namespace tenon::detail::cpu {

/// conv_weight_gradient(x, dy), the sum of dy over all but its channels  ->  one kernel, with two outputs
[[TENON_COLD]] inline void fuse_bias_gradient(graph& subject, const planning& /*context*/) {
  node* last = nullptr;
  subject.rewrite([&](node& sum) {
    if (sum.is("conv_weight_gradient")) last = &sum;
    if (!sum.is("bias_gradient") || last == nullptr || !last->fused.empty() || last->inputs[1] != sum.inputs[0] ||
        last->is_constant != sum.is_constant)
      return;
    last->fused.push_back(sum.traits().name);
    last->outputs.push_back({sum.outputs[0].element, sum.outputs[0].layout});
    graph::replace(sum.outputs[0], {last, 1});
  });
}

}  // namespace tenon::detail::cpu
