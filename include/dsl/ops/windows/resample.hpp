#pragma once

#include "../../graph/expression.hpp"
#include "sliding.hpp"

// Average pooling, upsampling and padding by reflection are one op. Along each of the last few axes, a cell of the
// output is a weighted sum of cells of the input, and the axes are independent. So is the gradient.
namespace tenon::detail {

/// Neighbouring cells of one axis, which all have the same weight.
struct cell_run {
  int64_t first = 0;
  int64_t count = 0;
  double weight = 1;
};

/// One of the last three axes of a resampling.
struct resampled_axis {
  int rank;       ///< of the tensor
  int from_back;  ///< 0 for its last axis
  int64_t in;
  int64_t out;
};

/// What one cell of the output is made of.
using cell_sources = vector<cell_run>;

inline cell_sources one_run(const cell_run& run) { return {&run, 1}; }

namespace op {

template <bool Pools>
struct any_resample {
  static constexpr short_floats takes = short_floats::everywhere;

  cell_sources (*sources)(const resampled_axis&, int64_t cell);
  int (*axis_count)(int rank);
  bool backward;
  // If it is an average pooling:
  sliding (*window_for)(verdict&, int rank) = nullptr;
  bool counts_padding = false;
};

/// A Rule has
///
///     static constexpr const char* name;
///     static constexpr bool copies;            // every weight is 1, so it takes any element type
///     static constexpr int axis_count(int rank);
///     static constexpr axes shape(verdict&, const axes& x, const axes&... like);
///     static cell_sources sources(const resampled_axis&, int64_t cell);
template <class Rule, bool Backward = false>
struct resample : op_defaults {
  static constexpr op_traits traits{
      .name = Backward ? "resample_gradient" : Rule::name, .shape_only = 0b10, .is_linear = true};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class T, class... Like>
  static constexpr bool accepts = Rule::copies || Floating<T>;

  static constexpr axes shape(verdict& check, const axes& x, const std::same_as<axes> auto&... like) {
    if constexpr (Backward) {
      return (like, ...);
    } else {
      return Rule::shape(check, x, like...);
    }
  }

  template <size_t>
  requires(!Backward)
      [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x, const auto&... /*like*/) const {
    return apply(resample<Rule, true>{}, dy, x);
  }

  static auto general() {
    if constexpr (requires { typename Rule::pooling; }) {
      return any_resample<true>{&Rule::sources, &Rule::axis_count, Backward, &Rule::pooling::read,
                                Rule::counts_padding};
    } else {
      return any_resample<false>{&Rule::sources, &Rule::axis_count, Backward};
    }
  }
};

}  // namespace op
}  // namespace tenon::detail
