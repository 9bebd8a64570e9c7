#pragma once

#include <ostream>

#include "passes.hpp"

namespace tenon {
namespace detail {

TENON_RUNTIME observed_calls::observed_calls() : log_(new observations) {}
TENON_RUNTIME observations& observed_calls::log() const { return static_cast<observations&>(*log_); }
TENON_RUNTIME std::mutex& observed_calls::mutex() const { return log().mutex; }
TENON_RUNTIME void observed_calls::forget() const { log().entries = {}; }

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

[[TENON_COLD]] TENON_RUNTIME void observed_calls::widen(int8_scales& scales) const {
  observations& call = log();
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

[[TENON_COLD]] TENON_RUNTIME int8_report observed_calls::errors() const {
  int8_report report;
  for (const auto& [name, seen] : log().entries) {
    report.layers.push_back({name, seen.squared_errors == 0 ? 0 : std::sqrt(seen.squared_errors / seen.squares)});
  }
  return report;
}

}  // namespace detail

TENON_RUNTIME std::ostream& operator<<(std::ostream& out, const int8_report& report) {
  for (const int8_report::layer& each : report.layers) {
    char number[32];
    static_cast<void>(std::snprintf(number, sizeof number, "%7.2f%%  ", 100 * each.error));
    out << number << each.name << '\n';
  }
  return out;
}

}  // namespace tenon
