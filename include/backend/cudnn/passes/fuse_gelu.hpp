#pragma once

#include "../../../dsl/graph/graph.hpp"
#include "../hopper/instructions.hpp"

namespace tenon::detail::gpu {

/// gelu_tanh(linear(x, w, b))  ->  one call of cuBLASLt. The sums become its second output if anything else reads them.
/// It has only this approximation, whose tanh is too coarse for more than 16 bits. On Hopper a product
/// takes any region instead.
[[TENON_COLD]] inline void fuse_gelu(detail::graph& subject, const planning& context) {
  if (context.options.fp8 || generates_for_hopper(context.device, context.options)) return;
  subject.rewrite([&](node& gelu) {
    if (!gelu.is("gelu_tanh") || !gelu.outputs[0].element.is_short()) return;
    const edge sums = gelu.inputs[0];
    const node& product = *sums.source;
    if (!product.is("linear") || product.inputs.size() != 3 || !product.fused.empty() || sums->first_read != gelu.place)
      return;
    const axes& weight = product.inputs[1]->layout.extents;
    if (weight.product() == 0 || weight[0] % 8 != 0 || product.inputs[0]->layout.size() <= weight[1]) return;
    const edge made = subject.add({new node(static_cast<const node_data&>(product))});
    made.source->fused.push_back(gelu.traits().name);
    detail::graph::replace(gelu.outputs[0], made);
    if (sums->uses == 1) return;
    made.source->outputs.push_back({sums->element, sums->layout});
    detail::graph::replace(product.outputs[0], {made.source, 1});
  });
}

}  // namespace tenon::detail::gpu
