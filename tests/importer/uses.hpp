#pragma once

// What an imported model must do besides running in `float`: 16 bits, int8, and training.

#include <dsl/io.hpp>
#include <iostream>
#include <tenon.hpp>

namespace uses {

using namespace tenon;

auto first_of(const auto& results) {
  if constexpr (Expression<decltype(results)>) {
    return results;
  } else {
    return std::get<0>(results);
  }
}

template <class X>
concept Real = std::is_same_v<typename X::value_type, float>;

template <class T>
auto in(const auto& model, const auto&... inputs) {
  const auto narrowed = []<class X>(const X& x) {
    return cast<std::conditional_t<Real<X>, T, typename X::value_type>>(x);
  };
  if constexpr ((Real<std::remove_cvref_t<decltype(inputs)>> || ...)) {
    return first_of(model(narrowed(inputs)...));
  } else {
    return first_of(model(inputs..., T{}));
  }
}

/// Prints the distances of the first result in bfloat16 and in int8 from that in `float`, and three steps' losses.
void print_all(auto& model, const auto&... inputs) {
  const auto forward = [&](auto... x) { return first_of(model(x...)); };
  const auto exact = inference(backend::best, forward)(inputs...);
  const auto print_distance = [&](const auto& y) {
    std::cout << sqrt(sum(square(cast<float>(y) - exact)) / sum(square(exact))).item() << '\n';
  };
  const auto half = inference(backend::best, [&](auto... x) { return in<bfloat16>(model, x...); })(inputs...);
  static_assert(std::is_same_v<typename decltype(half)::value_type, bfloat16>);
  print_distance(half);

  auto watch = calibration(backend::best, forward);
  watch(inputs...);
  print_distance(int8_inference(backend::best, forward, watch.scales())(inputs...));

  set_mode(model, mode::eval);
  optim::sgd sgd{model, {.lr = 1e-3}};
  auto step = training(backend::best, [&](auto... x) {
    auto loss = mean(square(tanh(forward(x...)) - 0.5));
    sgd.minimize(loss);
    return loss;
  });
  std::cout.precision(9);
  for (int count = 0; count < 3; ++count) std::cout << step(inputs...).item() << '\n';
}

}  // namespace uses
