#pragma once

#include "../core/random_stream.hpp"
#include "layers.hpp"
#include "ops.hpp"
#include "scales.hpp"

namespace tenon::detail {

[[TENON_COLD]] inline weight_sketch sketch_of(variable& subject, element_kind element) {
  const region elements = subject.read();
  const auto count = static_cast<int64_t>(elements.bytes()) / element.size;
  weight_sketch made{subject.label};
  std::uint64_t signs = 0;
  for (int64_t place = 0; place < count; ++place, signs >>= 1) {
    if (place % 64 == 0) signs = random_stream::at(0, static_cast<std::uint64_t>(place + 1));
    const double number = read_float(elements.data, element, place);
    if (!std::isfinite(number)) continue;
    made.norm += number * number;
    made.sums[static_cast<size_t>(place) % made.sums.size()] += (signs & 1U) != 0 ? number : -number;
  }
  made.norm = std::sqrt(made.norm);
  return made;
}

/// The variables of a program on which its ranges depend: its parameters, and whatever a layer or a batch norm has for
/// weights.
class weight_watch {
 public:
  struct entry {
    variable_ptr subject;
    element_kind element;
    std::uint64_t version = 0;  ///< that was last found good
    std::vector<weight_sketch> accepted{};
  };

  [[TENON_COLD]] void add(const graph& subject, const vector<float_layer>& layers) {
    const std::lock_guard lock(mutex_);
    for (const node_ptr& each : subject.nodes) {
      if (each->outputs[0].home && each->outputs[0].home->kind == variable::role::parameter) add({each});
    }
    for (const float_layer& layer : layers) {
      add(layer.weight);
      if (layer.bias) add(layer.bias);
    }
    for (const node_ptr& each : subject.nodes) {
      for (size_t input = 1; each->is("batch_norm_eval") && input < each->inputs.size(); ++input)
        add(each->inputs[input]);
    }
  }

  /// Throws if the weights are no longer those that `scales` are for. Those of which the scales know nothing, as when
  /// they come from an older file, must stay as they were first seen.
  [[TENON_COLD]] void check(const int8_scales& scales) {
    const std::lock_guard lock(mutex_);
    for (entry& each : entries) {
      const std::uint64_t version = each.subject->version();
      if (scales.keep_ranges || version == each.version) continue;
      const weight_sketch now = sketch_of(*each.subject, each.element);
      if (each.accepted.empty()) {
        for (const weight_sketch& known : scales.weights) {
          if (known.name == now.name) each.accepted.push_back(known);
        }
      }
      if (each.accepted.empty()) each.accepted.push_back(now);
      bool same = false;
      for (const weight_sketch& known : each.accepted) same |= known.resembles(now);
      if (!same) {
        fail<data_error>({"int8_inference: ", now.name.empty() ? "a weight" : now.name,
                          " has changed since the calibration, so the ranges may no longer fit. Calibrate again, or "
                          "make the program from scales with keep_ranges set"});
      }
      each.version = version;
    }
  }

  std::vector<entry> entries;

 private:
  void add(const edge& value) {
    if (value->home && value->element.floating() && known_.add(value->home.get()) == entries.size()) {
      entries.push_back({value->home, value->element});
    }
  }

  numbering known_;
  std::mutex mutex_;  ///< the lanes of a program share it
};

}  // namespace tenon::detail
