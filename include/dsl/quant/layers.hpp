#pragma once

#include "../graph/graph.hpp"
#include "../ops/windows/conv.hpp"

namespace tenon::detail {

/// A convolution or a linear layer of a graph that can be done in int8, with the nodes that would be its epilogue.
struct float_layer {
  std::string name;
  convolution how;
  bool is_linear;
  edge weight;  ///< before any cast, as is the bias
  edge bias;
  node_ptr first;
  node_ptr last;
  node_ptr norm{};
  node_ptr sum{};
  size_t side = 0;  ///< the input of the sum that comes from elsewhere
  activation clamp = activation::none;
};

[[TENON_COLD]] inline edge uncast(const edge& link) {
  return link.source->is("cast") && link.source->inputs[0]->element.floating() ? uncast(link.source->inputs[0]) : link;
}

/// Has a layer take a node that reads its output, if that comes next in an epilogue.
[[TENON_COLD]] inline bool extend(float_layer& layer, const node_ptr& next, size_t input) {
  const axes& extents = next->inputs[input]->layout.extents;
  if (layer.clamp != activation::none) return false;
  if (next->is("relu, relu6")) {
    layer.clamp = next->is("relu") ? activation::relu : activation::relu6;
  } else if (next->is("add") && !layer.sum && extents == next->inputs[1 - input]->layout.extents) {
    layer.sum = next;
    layer.side = 1 - input;
  } else if (next->is("batch_norm_eval") && layer.last == layer.first && (!layer.is_linear || extents.rank == 2)) {
    layer.norm = next;  // its channels are axis 1, and a linear layer's the last
  } else {
    return false;
  }
  layer.last = next;
  return true;
}

[[TENON_COLD]] inline vector<float_layer> find_layers(graph& subject) {
  constexpr int64_t least_group = 16;  // narrower ones, as in a depthwise layer, fill too little of a vector
  subject.index();
  vector<float_layer> layers;
  vector<std::string> stems;
  const vector<size_t> layer_of(subject.value_count);  // counted from 1: the one whose output a value is so far
  for (const node_ptr& current : subject.nodes) {
    for (size_t input = current->is("add")                                             ? 2
                        : current->op && !current->inputs.empty() && current->reads(0) ? 1
                                                                                       : 0;
         input-- > 0;) {
      const edge& between = current->inputs[input];
      if (layer_of[between->number] == 0 || between->uses != 1 ||
          !extend(layers[layer_of[between->number] - 1], current, input))
        continue;
      layer_of[current->outputs[0].number] = layer_of[between->number];
      break;
    }
    if (!current->is("conv, linear")) continue;
    const edge weight = uncast(current->inputs[1]);
    if (!weight->home) continue;
    const bool is_linear = current->is("linear");
    const convolution how =
        is_linear ? convolution{} : current->op.as<op::convolving>().settings_for(weight->layout.extents);
    if (how.groups > 1 && weight->layout.extents[0] / how.groups < least_group) continue;
    const std::string stem = stems.push_back(origin{weight->home}.layer());
    int call = 0;
    for (const std::string& other : stems) call += other == stem ? 1 : 0;
    float_layer& found = layers.push_back({stem, how, is_linear, weight, {}, current, current});
    if (call > 1 || stem.empty()) found.name += text({"#", call});
    if (current->inputs.size() > 2) found.bias = uncast(current->inputs[2]);
    layer_of[current->outputs[0].number] = layers.size();
  }
  return layers;
}

}  // namespace tenon::detail
