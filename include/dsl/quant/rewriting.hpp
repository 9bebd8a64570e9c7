#pragma once

#include "../passes/simplify.hpp"
#include "weight_watch.hpp"

namespace tenon::detail {

/// Null if the layer stays in floating point.
[[gnu::cold]] inline const int8_scales::layer* scales_for(const int8_scales& scales, const float_layer& layer) {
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

/// Writes the steps of a draft anew, with int8 layers among them.
template <class Backend>
class int8_writer {
 public:
  explicit int8_writer(draft& outline)
      : old(std::move(outline.steps)), scale(outline.values.size()), outline_(outline) {}

  void keep(size_t place) { outline_.steps.push_back(old[place]); }

  /// Adds the steps of a layer. Its result goes to the value `output`: as int8 with `output_scale`, unless that is 0.
  [[gnu::cold]] void add_layer(const float_layer& layer, float input_scale, size_t output, float output_scale) {
    from_ = old[layer.steps[0]].from;
    const bool is_image = !layer.is_linear;
    vector<size_t> inputs;
    inputs.push_back(quantized(layer.input, input_scale, is_image));
    const float unit = output_scale > 0 ? output_scale : 1;
    for (const size_t made : add_weights(layer, scale[inputs[0]], unit)) inputs.push_back(made);

    op::int8_layer described{layer.how, layer.is_linear};
    if (output_scale > 0) described.result = int8_form::int8;
    if (has(layer.finish, epilogue::relu | epilogue::relu6)) described.options.low = 0;
    if (has(layer.finish, epilogue::relu6)) described.options.high = 6.0 / unit;
    if (layer.side != float_layer::none) {
      const float own = scale[layer.side];
      described.side = own > 0 ? int8_form::int8 : int8_form::float32;
      described.options.side_scale = (own > 0 ? own : 1.0) / unit;
      inputs.push_back(own > 0 || is_float(layer.side)
                           ? layer.side
                           : converted(layer.side, like(layer.side, kind_of<float>), 1, is_image));
    }
    if (output_scale > 0) make_int8(output, output_scale);
    const size_t made = output_scale > 0 || is_float(output) ? output : like(output, kind_of<float>);
    add(layer.is_linear ? "int8_linear" : "int8_conv", described, inputs).outputs.push_back(made);
    if (made != output) converted(made, output, 1, is_image);
  }

  /// Adds a view or a max pooling of an int8 value.
  [[gnu::cold]] void add_on_bytes(size_t place) {
    const draft::entry& current = old[place];
    make_int8(current.outputs[0], scale[current.inputs[0]]);
    if (current.action->traits.is_view) return keep(place);
    from_ = current.from;
    convolution how;
    current.action->traits.slides(outline_.values[current.inputs[0]].layout.extents, how);
    add("max_pool", op::byte_pool{how.window, false}, current.inputs).outputs.push_back(current.outputs[0]);
  }

  /// A new value with the extents of another.
  size_t like(size_t other, element_kind element) { return fresh(outline_.values[other].layout.extents, element); }

  const vector<draft::entry> old;
  vector<float> scale;  ///< of each value, or 0 if it isn't int8

 private:
  struct copy {
    size_t original;
    size_t value;
  };

  size_t fresh(axes extents, element_kind element) {
    outline_.values.push_back({element, laid_out<row_major>(extents)});
    while (scale.size() < outline_.values.size()) scale.push_back(0);
    return outline_.values.size() - 1;
  }

  [[nodiscard]] element_kind kind(size_t value) const { return outline_.values[value].element; }
  [[nodiscard]] bool is_float(size_t value) const { return kind(value).size == sizeof(float); }

  void make_int8(size_t value, float step) {
    outline_.values[value].element = kind_of<std::int8_t>;
    scale[value] = step;
  }

  template <class Op>
  draft::entry& add(const char* name, const Op& op, const vector<size_t>& inputs) {
    return outline_.steps.push_back({new int8_step<Op, Backend>(name, op), from_, inputs});
  }

  size_t converted(size_t source, size_t target, float factor, bool is_image) {
    return add(kind(target).floating() ? "cast" : "quantize", op::rescale{kind(source), kind(target), factor, is_image},
               {&source, 1})
        .outputs.push_back(target);
  }

  size_t quantized(size_t value, float step, bool is_image) {
    if (scale[value] > 0) return value;
    for (const copy& known : copies_) {
      if (known.original == value && scale[known.value] == step) return known.value;
    }
    const size_t made = copies_.push_back({value, like(value, {})}).value;
    make_int8(made, step);
    return converted(value, made, 1 / step, is_image);
  }

  vector<size_t> add_weights(const float_layer& layer, float input_scale, float output_scale) {
    const int64_t channels = outline_.values[layer.weight].layout.extents[0];
    op::quantize_weights op{.weight = kind(layer.weight), .input_scale = input_scale, .output_scale = output_scale};
    vector<size_t> inputs(&layer.weight, 1);
    if (layer.bias != float_layer::none) op.bias = kind(inputs.push_back(layer.bias));
    if (layer.norm != float_layer::none) {
      draft::entry factors{old[layer.norm].action->folded(), old[layer.norm].from, old[layer.norm].inputs};
      factors.inputs.erase(0);
      op.norm = kind(factors.inputs[0]);
      inputs.push_back(factors.outputs.push_back(fresh(axes_of(2, channels), op.norm)));
      outline_.steps.push_back(factors);
    }
    const size_t made[] = {like(layer.weight, kind_of<std::int8_t>), fresh(axes_of(channels), kind_of<float>),
                           fresh(axes_of(channels), kind_of<float>)};
    return add("quantize weights", op, inputs).outputs = {made, 3};
  }

  draft& outline_;
  origin from_;
  vector<copy> copies_;
};

/// What the readers of a value can take. The larger number wins.
struct int8_demand {
  static constexpr float any_scale = 0;
  static constexpr float floating = std::numeric_limits<float>::infinity();

  void join(float other) { scale = other > scale ? other : scale; }

  float scale = any_scale;
  bool is_added = false;  ///< so all of its range counts, and not only what a pooling lets through
};

inline bool passes_bytes(const op_traits& traits) { return traits.is_view || traits.in_int8 == int8_role::max_pool; }

/// Quantises the layers of a draft. A layer writes int8 if all who read that, through any views and max poolings, are
/// int8 layers. It then takes the scale that they want for their input, but at least its own if one adds it.
template <class Backend>
class int8_rewriter final : public rewriter {
 public:
  explicit int8_rewriter(int8_scales scales) : scales_(std::move(scales)) {}

  [[gnu::cold]] void apply(draft& outline) override {
    const vector<float_layer> layers = layer_finder(outline).layers;
    watch_.add(outline, layers);
    const vector<const float_layer*> owner(outline.steps.size());
    for (const float_layer& layer : layers) {
      if (scales_for(scales_, layer) == nullptr) continue;
      for (const size_t place : layer.steps) owner[place] = &layer;
    }
    const vector<int8_demand> demands = demands_in(outline, owner);

    int8_writer<Backend> writer(outline);
    for (size_t place = 0; place < owner.size(); ++place) {
      const float_layer* const layer = owner[place];
      if (layer == nullptr) {
        const draft::entry& current = writer.old[place];
        passes_bytes(current.action->traits) && writer.scale[current.inputs[0]] > 0 ? writer.add_on_bytes(place)
                                                                                    : writer.keep(place);
      } else if (place == layer->steps.back()) {
        const int8_scales::layer& own = *scales_.find(layer->name);
        int8_demand wanted = demands[layer->output];
        if (wanted.is_added || wanted.scale == int8_demand::any_scale) wanted.join(own.output_scale);
        writer.add_layer(*layer, own.input_scale, layer->output,
                         wanted.scale == int8_demand::floating ? 0 : wanted.scale);
      }
    }
    drop_unused(outline);
  }

  void review() override { watch_.check(scales_); }

 private:
  [[nodiscard]] vector<int8_demand> demands_in(const draft& outline, const vector<const float_layer*>& owner) const {
    vector<int8_demand> demands(outline.values.size());
    for (const size_t result : outline.results) demands[result].join(int8_demand::floating);
    for (size_t place = owner.size(); place-- > 0;) {
      const draft::entry& current = outline.steps[place];
      const op_traits& traits = current.action->traits;
      const float_layer* const layer = owner[place];
      for (size_t input = 0; input < current.inputs.size(); ++input) {
        const size_t value = current.inputs[input];
        const bool is_side = layer != nullptr && value == layer->side && has(traits.acts_as, epilogue::add);
        demands[value].is_added |= is_side || (passes_bytes(traits) && demands[current.outputs[0]].is_added);
        if (!traits.reads(input) || is_side) continue;
        demands[value].join(input > 0                                      ? int8_demand::floating
                            : layer != nullptr && place == layer->steps[0] ? scales_.find(layer->name)->input_scale
                            : passes_bytes(traits)                         ? demands[current.outputs[0]].scale
                                                                           : int8_demand::floating);
      }
    }
    return demands;
  }

  int8_scales scales_;
  weight_watch watch_;
};

}  // namespace tenon::detail
