#pragma once

#include "observer.hpp"
#include "programs.hpp"
#include "rewriting.hpp"

namespace tenon::detail {

/// Has each layer's input and then its output observed. With scales, it instead runs an int8 twin beside each layer,
/// and has the two outputs observed together.
template <class Backend>
class observing final : public program_pass {
 public:
  observing(shared<observations> log, const int8_scales* scales) : log_(std::move(log)), scales_(scales) {}

  [[TENON_COLD]] void run(graph& subject) override {
    const vector<float_layer> layers = find_layers(subject);
    log_->weights.add(subject, layers);
    int8_writer<Backend> writer(subject);
    for (const node_ptr& current : std::exchange(subject.nodes, {})) {
      subject.nodes.push_back(current);
      for (const float_layer& layer : layers) {
        if (layer.last != current) continue;
        if (scales_ == nullptr) {
          for (const edge& value : {layer.first->inputs[0], edge{current}})
            observer::add(subject, log_, layer.name, {value});
        } else if (const int8_scales::layer* const own = scales_for(*scales_, layer)) {
          observer::add(subject, log_, layer.name,
                        {{current}, writer.add_layer(layer, own->input_scale, 0, kind_of<float>)});
        }
      }
    }
  }

 private:
  shared<observations> log_;
  const int8_scales* scales_;
};

template <class Backend>
shared<program_pass> observed_calls::pass_for(const int8_scales* scales) const {
  return new observing<Backend>(&log(), scales);
}

template <class Backend>
shared<program_pass> quantizing_pass(const int8_scales& scales) {
  return new quantize_layers<Backend>(scales);
}

}  // namespace tenon::detail
