#pragma once

#include "../graph/graph.hpp"
#include "../ops/conv.hpp"

namespace tenon::detail {

/// A convolution or a linear layer of a draft that can be done in int8, with the steps that it would do on its way out.
/// Its numbers are those of the draft's values.
struct float_layer {
  static constexpr size_t none = ~size_t{0};

  std::string name;
  convolution how;
  bool is_linear;
  size_t input;
  size_t weight;  ///< before any cast, as is the bias
  size_t bias;
  size_t output;
  vector<size_t> steps{};  ///< its own first
  size_t norm = none;      ///< a step
  size_t side = none;
  epilogue finish = epilogue::none;
};

/// Finds the layers of a draft. What each takes with it goes by use count, as in merging.
class layer_finder {
 public:
  [[gnu::cold]] explicit layer_finder(const draft& outline)
      : outline_(outline), uses_(outline.uses()), uncast_(outline.values.size()), maker_(outline.values.size()) {
    for (size_t number = 0; number < uncast_.size(); ++number) uncast_[number] = number;
    for (size_t place = 0; place < outline.steps.size(); ++place) {
      const draft::entry& current = outline.steps[place];
      const op_traits& traits = current.action->traits;
      if (traits.is_cast && outline.values[current.inputs[0]].element.floating())
        uncast_[current.outputs[0]] = uncast_[current.inputs[0]];
      if (traits.in_int8 == int8_role::conv || traits.in_int8 == int8_role::linear) begin(place);
      if (has(traits.acts_as, epilogue::norm | epilogue::add | epilogue::relu | epilogue::relu6)) extend(place);
    }
  }

  vector<float_layer> layers;

 private:
  /// Narrower groups, as in a depthwise layer, fill too little of a vector to gain anything.
  static constexpr int64_t least_group = 16;

  void begin(size_t place) {
    const draft::entry& current = outline_.steps[place];
    const size_t weight = uncast_[current.inputs[1]];
    const variable_ptr& home = outline_.values[weight].home;
    if (!home) return;
    const bool is_linear = current.action->traits.in_int8 == int8_role::linear;
    convolution how;
    if (!is_linear) current.action->traits.slides(home->layout.extents, how);
    if (how.groups > 1 && home->layout.extents[0] / how.groups < least_group) return;

    const std::string stem = origin{home}.layer();
    stems_.push_back(stem);
    int call = 0;
    for (const std::string& other : stems_) call += other == stem ? 1 : 0;
    layers
        .push_back({call > 1 || stem.empty() ? text({stem, "#", call}) : stem, how, is_linear, current.inputs[0],
                    weight, current.inputs.size() > 2 ? uncast_[current.inputs[2]] : float_layer::none,
                    current.outputs[0]})
        .steps.push_back(place);
    maker_[current.outputs[0]] = layers.size();
  }

  void extend(size_t place) {
    const draft::entry& current = outline_.steps[place];
    const epilogue finish = current.action->traits.acts_as;
    const bool adds = has(finish, epilogue::add);
    if (adds && outline_.values[current.inputs[0]].layout.extents != outline_.values[current.inputs[1]].layout.extents)
      return;
    for (size_t input = adds ? 2 : 1; input-- > 0;) {
      const size_t between = current.inputs[input];
      if (maker_[between] == 0 || uses_[between] != 1) continue;
      float_layer& layer = layers[maker_[between] - 1];
      // A norm's channels are axis 1, and a linear layer's the last.
      const bool misfits = finish == epilogue::norm && layer.is_linear && outline_.values[between].layout.rank() != 2;
      if (misfits || !may_follow(layer.finish, finish)) continue;
      if (finish == epilogue::norm) layer.norm = place;
      if (adds) layer.side = current.inputs[1 - input];
      layer.finish = layer.finish | finish;
      layer.steps.push_back(place);
      maker_[layer.output = current.outputs[0]] = maker_[between];
      return;
    }
  }

  const draft& outline_;
  vector<size_t> uses_;
  vector<size_t> uncast_;
  vector<size_t> maker_;  ///< the layer, counted from 1, whose output a value is so far
  vector<std::string> stems_;
};

}  // namespace tenon::detail
