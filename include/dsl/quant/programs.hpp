#pragma once

#include <ostream>

#include "../runtime/program.hpp"
#include "observer.hpp"
#include "rewriting.hpp"

namespace tenon {

/// What `int8_errors` gives. It prints as a table.
struct int8_report {
  struct layer {
    std::string name;
    /// The root mean square of its error over that of its floating output, when it alone is done in int8.
    double error;
  };

  friend std::ostream& operator<<(std::ostream& out, const int8_report& report) {
    for (const layer& each : report.layers) {
      char number[32];
      static_cast<void>(std::snprintf(number, sizeof number, "%7.2f%%  ", 100 * each.error));
      out << number << each.name << '\n';
    }
    return out;
  }

  std::vector<layer> layers;
};

namespace detail {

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

/// A program's function, and what its plans are rewritten with.
template <class Function, template <class> class Rewriter, class... Settings>
struct rewritten {
  using is_rewritten = void;

  template <class... X>
  auto operator()(X&... x) {
    return function(x...);
  }

  template <class Backend>
  [[nodiscard]] shared<program_pass> pass_for() const {
    return unpack(settings, [](const Settings&... given) { return new Rewriter<Backend>(given...); });
  }

  Function function;
  pack<Settings...> settings;
};

template <class Function>
using observed_function = rewritten<Function, observing, shared<observations>, const int8_scales*>;

/// Notes the weights in the scales. Ranges that were found with other weights are dropped.
[[TENON_COLD]] inline void follow_weights(int8_scales& scales, weight_watch& watch) {
  for (size_t place = 0; place < watch.entries.size(); ++place) {
    weight_watch::entry& each = watch.entries[place];
    if (each.version == each.subject->version()) continue;
    const host_access reading({&each.subject, 1}, false);
    const weight_sketch now = sketch_of(*each.subject, each.element);
    if (place == scales.weights.size()) scales.weights.push_back(now);
    if (!scales.weights[place].resembles(now)) {
      scales.layers.clear();
      scales.weights[place] = now;
    }
    each.version = each.subject->version();
  }
}

/// Takes in what one call has seen, or throws and leaves the scales as they were.
[[TENON_COLD]] inline void widen_scales(int8_scales& scales, observations& call) {
  for (size_t place = 0; place < call.entries.size(); ++place) {
    if (std::isfinite(call.entries[place].seen.largest)) continue;
    fail<data_error>({"calibration: NaN or infinity in the ", place % 2 == 0 ? "input" : "output", " of layer ",
                      call.entries[place].name});
  }
  follow_weights(scales, call.weights);
  for (size_t place = 0; place < call.entries.size(); place += 2) {
    const auto& [name, input] = call.entries[place];
    if (input.count == 0) continue;
    auto* own = const_cast<int8_scales::layer*>(scales.find(name));
    if (own == nullptr) own = &scales.layers.emplace_back(int8_scales::layer{name});
    own->input_scale = std::fmax(own->input_scale, input.largest / 127);
    own->output_scale = std::fmax(own->output_scale, call.entries[place + 1].seen.largest / 127);
  }
}

/// What `calibration` returns.
template <class Backend, class Function>
class calibrator {
 public:
  calibrator(Backend tag, Function function, const program_options& options)
      : run_(tag, {std::move(function), {{log_}, {nullptr}}}, options) {}

  /// Runs the function in floating point, and widens the scales to hold all that its layers meet.
  template <Argument... In>
  auto operator()(const In&... in) {
    const std::lock_guard lock(log_->mutex);
    log_->entries = {};
    if constexpr (std::is_void_v<decltype(run_(in...))>) {
      run_(in...);
      widen_scales(scales_, *log_);
    } else {
      auto results = run_(in...);
      widen_scales(scales_, *log_);
      return results;
    }
  }

  [[nodiscard]] int8_scales scales() const {
    // Any scale holds zeros. This one keeps the factors that are made from it within float's range.
    constexpr float least = 1e-12F;
    const std::lock_guard lock(log_->mutex);
    int8_scales found = scales_;
    for (int8_scales::layer& layer : found.layers) {
      for (float* const scale : {&layer.input_scale, &layer.output_scale}) *scale = std::fmax(*scale, least);
    }
    return found;
  }

 private:
  shared<observations> log_ = new observations;
  int8_scales scales_;
  runnable<context<Backend, stage::inference>, observed_function<Function>> run_;
};

}  // namespace detail

/// A program that runs as `inference` does, and whose `scales()` hold what its layers have met so far.
template <class Backend, class Function>
auto calibration(Backend tag, Function function, const program_options& options = {}) {
  return detail::calibrator<Backend, Function>(tag, std::move(function), options);
}

/// An inference program whose convolutions and linear layers work in int8. It keeps a copy of the scales.
template <class Backend, class Function>
auto int8_inference(Backend tag, Function function, const int8_scales& scales, const program_options& options = {}) {
  return inference(
      tag, detail::rewritten<Function, detail::quantize_layers, int8_scales>{std::move(function), {{scales}}}, options);
}

/// What each layer loses in int8 on these arguments.
template <class Backend, class Function, detail::Argument... In>
int8_report int8_errors(Backend tag, Function function, const int8_scales& scales, const In&... in) {
  const detail::shared<detail::observations> log = new detail::observations;
  inference(tag, detail::observed_function<Function>{std::move(function), {{log}, {&scales}}},
            detail::for_one_call())(in...);
  int8_report report;
  for (const auto& [name, seen] : log->entries) {
    report.layers.push_back({name, seen.squared_errors == 0 ? 0 : std::sqrt(seen.squared_errors / seen.squares)});
  }
  return report;
}

}  // namespace tenon
