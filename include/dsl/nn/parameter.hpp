#pragma once

#include "../ops/elementwise/elementwise.hpp"
#include "../ops/random/random.hpp"
#include "../ops/shapes/reshape.hpp"
#include "../runtime/state.hpp"

namespace tenon {
namespace nn {

/// Weights that an optimiser changes. They start as zeros unless a number or a tensor is given.
template <class Shape, class T = float>
requires std::same_as<T, float> || std::same_as<T, double>
class parameter : public detail::variable_handle<T, Shape, detail::variable::role::parameter> {
 public:
  static constexpr bool is_parameter = true;

  parameter() = default;

  template <detail::Fill X>
  explicit parameter(const X& initial) {
    this->fill(initial);
  }

  /// The same as `set`.
  template <Expression X>
  parameter& operator=(const X& source) {
    this->set(source);
    return *this;
  }
};

}  // namespace nn

namespace detail {

/// Stands where a layer has no bias.
struct absent {};

template <bool Present, int64_t... Extents>
using parameter_if = std::conditional_t<Present, nn::parameter<shape<Extents...>>, absent>;

void fill_with(variable& target, float number);

/// PyTorch's default for convolutions and linear layers: uniform within 1 / sqrt(fan_in) of zero.
void initialise(variable& weights, int64_t fan_in);

template <class Weight, class Bias>
void initialise_layer(Weight& weight, Bias& bias) {
  constexpr int64_t fan_in = static_extents<shape_t<Weight>>.product(1, rank_of<Weight>);
  initialise(*access::contents(weight), fan_in);
  if constexpr (Expression<Bias>) initialise(*access::contents(bias), fan_in);
}

/// A layer computes in the type of its input, to which its weights are cast. Integers are left for the op to refuse.
template <class X, class Shape>
decltype(auto) in_precision_of(const nn::parameter<Shape>& weights) {
  if constexpr (Floating<element_t<X>> && !std::is_same_v<element_t<X>, float>) {
    return cast<element_t<X>>(weights);
  } else {
    return (weights);
  }
}

}  // namespace detail
}  // namespace tenon
