#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "../core/nearest_name.hpp"

namespace tenon {
namespace detail {

/// A few numbers that tell other weights from the same ones, even if those have been rounded to 16 bits.
struct weight_sketch {
  [[nodiscard]] bool resembles(const weight_sketch& other) const {
    constexpr double tolerance = 0.02;
    double squares = (norm - other.norm) * (norm - other.norm);
    for (size_t place = 0; place < sums.size(); ++place) {
      squares += (sums[place] - other.sums[place]) * (sums[place] - other.sums[place]);
    }
    return std::sqrt(squares) <= tolerance * norm + 1e-6;
  }

  std::string name;
  double norm = 0;
  /// Of the elements under fixed random signs. The distance between two lists is about that between their weights.
  std::array<double, 8> sums{};
};

}  // namespace detail

/// What calibration has found out about a model, and which of its layers stay in floating point.
struct int8_scales {
  struct layer {
    /// As in files, with `#2` after it for a second call.
    std::string name;
    /// The sizes of one step: the largest magnitude that was seen, over 127. The output is what is left after the
    /// norm, sum and activation that follow the layer.
    float input_scale = 0;
    float output_scale = 0;
    bool in_float = false;

    friend bool operator==(const layer&, const layer&) = default;
  };

  /// Marks the layer of this name, in all its calls, or every layer of the module of this name.
  [[TENON_COLD]] TENON_LINKED void leave_in_float(std::string_view name) {
    bool found = false;
    std::vector<std::string> known;
    for (layer& each : layers) {
      const bool named =
          each.name.starts_with(name) &&
          (each.name.size() == name.size() || each.name[name.size()] == '.' || each.name[name.size()] == '#');
      each.in_float |= named;
      found |= named;
      known.push_back(each.name);
    }
    if (!found)
      detail::fail<error>(
          {"leave_in_float: no layer ", name, " has been calibrated", detail::name_search(known).hint_for(name)});
  }

  /// Null if there is none.
  [[nodiscard]] const layer* find(std::string_view name) const {
    for (const layer& each : layers) {
      if (each.name == name) return &each;
    }
    return nullptr;
  }

  std::vector<layer> layers;
  /// Lets a program go on with these ranges after the weights have changed. It is not saved.
  bool keep_ranges = false;
  /// Those that were calibrated.
  std::vector<detail::weight_sketch> weights{};
};

}  // namespace tenon
