#pragma once

#include "generate_products.hpp"

namespace tenon::detail::gpu {

/// A generated product that gives a norm's input, and whose 16-bit rows are whole packets.
[[TENON_COLD]] inline const generated_layer* summing_layer(const edge& given) {
  const generated_layer* const layer = generated_layer::of(*given.source);
  return layer != nullptr && given.source->outputs.size() == 1 && given->element.is_short() &&
                 layer->what.columns % 8 == 0 && given->layout.extents[1] == layer->what.columns &&
                 given->layout.strides[1] == 1 && !given.source->epilogue.clamps()
             ? layer
             : nullptr;
}

/// The product's last output becomes the norm's last input.
[[TENON_COLD]] inline void hand_sums(const generated_layer& layer, const node_ptr& product, node& norm) {
  layer.put_in(*product);
  product->outputs.push_back({{}, laid_out<row_major>(axes_of(1))});
  product->fused.push_back("sums");
  norm.inputs.push_back({product, 1});
  norm.fused.push_back("given sums");
}

/// batch_norm(conv(...))  ->  the convolution adds up the moments
/// norm_gradient(x, conv_input_gradient(...), ...)  ->  that lets dy through the gates, and adds up dy and dy * (x -
/// mean)
///
/// Either way, the norm is left with one pass over the memory.
[[TENON_COLD]] inline void fuse_norm_sums(detail::graph& subject, const planning& /*context*/) {
  subject.rewrite([&](node& norm) {
    const bool is_backward = norm.is("norm_gradient") && norm.inputs[2].source->is("batch_norm");
    if (!is_backward && !norm.is("batch_norm")) return;
    const edge given = norm.inputs[is_backward ? 1 : 0];
    const generated_layer* const found = summing_layer(given);
    if (found == nullptr) return;
    generated_layer layer = *found;
    node& product = *given.source;
    if (!is_backward) {
      if (product.epilogue.adds) return;
      layer.what.sums = product_problem::norm_sums::forward;
      return hand_sums(layer, given.source, norm);
    }
    const bool has_gates = !norm.fused.empty();
    const edge needed[] = {norm.inputs[0], norm.inputs[2], norm.inputs.back()};
    if (given->uses > 1 || needed[0].source->place > product.place || needed[1].source->place > product.place) return;

    size_t place = product.inputs.size() - product.reused_count();
    layer.what.sums = product_problem::norm_sums::backward;
    layer.what.normalised = static_cast<int>(place);
    if (has_gates) layer.what.gates = layer.what.normalised + 2;
    for (const edge& link : span<const edge>(needed, has_gates ? 3 : 2)) product.inputs.insert(place++, link);
    if (product.works_in_place) layer.what.term = static_cast<int>(place);
    if (has_gates) {
      norm.inputs.pop_back();
      norm.fused = {};
      detail::graph::replace(norm.outputs.back(), given);
    }
    hand_sums(layer, given.source, norm);
  });
}

}  // namespace tenon::detail::gpu
