#pragma once

#include "../passes/fold_batch_norm.hpp"
#include "weight_watch.hpp"

namespace tenon::detail {

/// Null if the layer stays in floating point.
[[TENON_COLD]] inline const int8_scales::layer* scales_for(const int8_scales& scales, const float_layer& layer) {
  const int8_scales::layer* const found = scales.find(layer.name);
  if (found == nullptr)
    fail<data_error>({"int8: layer ", layer.name, " has no scales; calibrate on at least one sample"});
  if (found->in_float) return nullptr;
  for (const float scale : {found->input_scale, found->output_scale}) {
    if (!(scale > 0) || !std::isnormal(scale))
      fail<data_error>({"int8: the scales of layer ", layer.name, " must be positive and finite"});
  }
  return found;
}

/// Adds the nodes of int8 layers to a graph.
template <class Backend>
class int8_writer {
 public:
  explicit int8_writer(graph& subject) : graph_(subject) {}

  /// Gives the layer's result: as int8 with `output_scale`, unless that is 0, and else as `floating`.
  [[TENON_COLD]] edge add_layer(const float_layer& layer, float input_scale, float output_scale,
                                element_kind floating) {
    from_ = layer.first->from;
    const bool is_image = !layer.is_linear;
    vector<edge> inputs;
    inputs.push_back(quantized(layer.first->inputs[0], input_scale, is_image));
    const float unit = output_scale > 0 ? output_scale : 1;
    const node_ptr weights = add_weights(layer, scale_of(inputs[0]), unit);
    for (size_t output = 0; output < 3; ++output) inputs.push_back({weights, output});

    op::int8_layer described{layer.how, layer.is_linear};
    described.is_never_negative = is_never_negative(layer.first->inputs[0]);
    if (output_scale > 0) described.result = int8_form::int8;
    if (layer.clamp != activation::none) described.options.low = 0;
    if (layer.clamp == activation::relu6) described.options.high = 6.0 / unit;
    if (layer.sum) {
      const edge& side = layer.sum->inputs[layer.side];
      const float own = scale_of(side);
      described.side = own > 0 ? int8_form::int8 : int8_form::float32;
      described.options.side_scale = (own > 0 ? own : 1.0) / unit;
      inputs.push_back(own > 0 ? side : converted(side, kind_of<float>, 1, is_image));
    }
    const edge made = add(described, inputs, output_scale > 0 ? kind_of<std::int8_t> : kind_of<float>,
                          layer.last->outputs[0].layout.extents, layer.is_linear ? "int8_linear" : "int8_conv");
    edge result = output_scale > 0 ? scaled(made, output_scale) : converted(made, floating, 1, is_image);
    if (layer.clamp != activation::none) clamped_.add(result.source.get());
    return result;
  }

  /// Has a view or a max pooling work on the bytes that it is now given.
  [[TENON_COLD]] void pass_bytes(node& current) {
    for (edge own{&current}; own.output < current.outputs.size(); ++own.output) {
      scaled(own, scale_of(current.inputs[0]))->element = kind_of<std::int8_t>;
    }
    if (current.traits().is_view) return;
    if (is_never_negative(current.inputs[0])) clamped_.add(&current);
    current.op = erased<Backend>(
        op::byte_pool{current.op.as<op::pooling_op>().window_for(current.inputs[0]->layout.rank()), false});
    current.outputs.pop_back();
  }

  /// 0 if it isn't int8.
  [[nodiscard]] float scale_of(const edge& value) const {
    const size_t place = scaled_.find(value.source.get());
    return place < scales_.size() ? scales_[place] : 0;
  }

 private:
  struct copy {
    edge original;
    edge value;
  };

  /// Whether it comes from a ReLU. NaN is quantised to 0.
  [[nodiscard]] bool is_never_negative(const edge& value) const {
    const node& source = *value.base().source;
    return source.is("relu, relu6") || clamped_.find(&source) < clamped_.size();
  }

  const edge& scaled(const edge& value, float step) {
    if (scaled_.add(value.source.get()) == scales_.size()) scales_.push_back(step);
    return value;
  }

  template <class Op>
  edge add(const Op& op, span<const edge> inputs, element_kind element, const axes& extents, const char* name) {
    edge made = graph_.add(make_node(erased<Backend>(op), inputs, {&element, 1}), extents, from_);
    made.source->fused.push_back(name);
    return made;
  }

  edge converted(const edge& source, element_kind to, float factor, bool is_image) {
    if (source->element == to) return source;
    return add(op::rescale{source->element, to, factor, is_image}, {&source, 1}, to, source->layout.extents,
               to.floating() ? "cast" : "quantize");
  }

  edge quantized(const edge& value, float step, bool is_image) {
    if (scale_of(value) > 0) return value;
    for (const copy& known : copies_) {
      if (known.original == value && scale_of(known.value) == step) return known.value;
    }
    return copies_.push_back({value, scaled(converted(value, kind_of<std::int8_t>, 1 / step, is_image), step)}).value;
  }

  node_ptr add_weights(const float_layer& layer, float input_scale, float output_scale) {
    op::quantize_weights op{.weight = layer.weight->element, .input_scale = input_scale, .output_scale = output_scale};
    vector<edge> inputs(&layer.weight, 1);
    if (layer.bias) op.bias = inputs.push_back(layer.bias)->element;
    if (layer.norm) op.norm = inputs.push_back(add_norm_factors(graph_, *layer.norm))->element;
    const axes& extents = layer.weight->layout.extents;
    node_ptr made =
        graph_.add(make_node(erased<Backend>(op), inputs, {&kind_of<std::int8_t>, 1}), extents, from_).source;
    while (made->outputs.size() < 3)
      made->outputs.push_back({kind_of<float>, laid_out<row_major>(axes_of(extents[0]))});
    return made;
  }

  graph& graph_;
  origin from_;
  vector<copy> copies_;
  numbering scaled_;  ///< the nodes whose outputs are int8
  vector<float> scales_;
  numbering clamped_;  ///< the nodes that it has made whose outputs are never negative
};

/// What the readers of a value can take. The larger number wins.
struct int8_demand {
  static constexpr float any_scale = 0;
  static constexpr float floating = std::numeric_limits<float>::infinity();

  void join(float other) { scale = other > scale ? other : scale; }

  float scale = any_scale;
  bool is_added = false;  ///< so all of its range counts, and not only what a pooling lets through
};

inline bool passes_bytes(const node& current) { return current.traits().is_view || current.is("max_pool"); }

/// Quantises the layers of a graph. A layer writes int8 if all who read that, through any views and max poolings, are
/// int8 layers. It then takes the scale that they want for their input, but at least its own if one adds it. A sum that
/// is only added again stays in floating point, since the range of such a part is known least well.
template <class Backend>
class quantize_layers final : public program_pass {
 public:
  explicit quantize_layers(int8_scales scales) : scales_(std::move(scales)) {}

  [[TENON_COLD]] void run(graph& subject) override {
    const vector<float_layer> layers = find_layers(subject);
    watch_.add(subject, layers);
    const vector<const float_layer*> owner(subject.nodes.size());
    for (const float_layer& layer : layers) {
      if (scales_for(scales_, layer) == nullptr) continue;
      for (const node_ptr& member : {layer.first, layer.sum, layer.last}) {
        if (member) owner[member->place] = &layer;
      }
    }
    const vector<int8_demand> demands = demands_in(subject, owner);

    int8_writer<Backend> writer(subject);
    subject.rewrite([&](node& current) {
      const float_layer* const layer = owner[current.place];
      if (passes_bytes(current) && writer.scale_of(current.inputs[0]) > 0) writer.pass_bytes(current);
      if (layer == nullptr || layer->last.get() != &current) return;
      const int8_scales::layer& own = *scales_.find(layer->name);
      int8_demand wanted = demands[current.outputs[0].number];
      if (wanted.scale == int8_demand::any_scale && layer->sum) wanted.join(int8_demand::floating);
      if (wanted.is_added || wanted.scale == int8_demand::any_scale) wanted.join(own.output_scale);
      graph::replace(current.outputs[0],
                     writer.add_layer(*layer, own.input_scale, wanted.scale == int8_demand::floating ? 0 : wanted.scale,
                                      current.outputs[0].element));
    });
  }

  void review() override { watch_.check(scales_); }

 private:
  [[nodiscard]] vector<int8_demand> demands_in(const graph& subject, const vector<const float_layer*>& owner) const {
    vector<int8_demand> demands(subject.value_count);
    for (const edge& result : subject.results) demands[result->number].join(int8_demand::floating);
    for (size_t place = owner.size(); place-- > 0;) {
      const node& current = *subject.nodes[place];
      const float_layer* const layer = owner[place];
      for (size_t input = 0; input < current.inputs.size(); ++input) {
        if (!current.reads(input)) continue;
        int8_demand& own = demands[current.inputs[input]->number];
        if (layer != nullptr && layer->sum.get() == &current && input == layer->side) {
          own.is_added = true;
        } else if (input == 0 && passes_bytes(current)) {
          own.is_added |= demands[current.outputs[0].number].is_added;
          own.join(demands[current.outputs[0].number].scale);
        } else {
          own.join(input == 0 && layer != nullptr && layer->first.get() == &current
                       ? scales_.find(layer->name)->input_scale
                       : int8_demand::floating);
        }
      }
    }
    return demands;
  }

  int8_scales scales_;
  weight_watch watch_;
};

}  // namespace tenon::detail
