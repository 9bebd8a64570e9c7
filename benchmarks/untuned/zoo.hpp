#pragma once

// An imported model's inference and training step, as its user would write them.

#include "bridge.hpp"

namespace bridge {

using precision = std::conditional_t<std::is_same_v<backend::best_t, backend::cudnn_t>, bfloat16, float>;

auto forward(const auto& model, auto... x) {
  if constexpr ((std::is_same_v<typename decltype(x)::value_type, precision> || ...)) {
    return model(x...);
  } else {
    return model(x..., precision{});
  }
}

template <class Model>
auto loaded(const char* weights) {
  auto model = std::make_shared<Model>();
  load(*model, weights);
  return model;
}

template <class Model>
auto predicting(const char* weights) {
  const auto model = loaded<Model>(weights);
  return inference(
      backend::best, [model](auto... x) { return std::tuple(forward(*model, x...)); }, options());
}

template <class Model>
auto learning(const char* weights) {
  const auto model = loaded<Model>(weights);
  const auto optimizer = std::make_shared<optim::adamw>(*model, optim::adamw_options{.lr = 1e-5});
  const auto step = [model, optimizer](auto... x) {
    auto loss = mean(square(cast<float>(forward(*model, x...)) - 1));
    optimizer->minimize(loss);
    return std::tuple(loss);
  };
  return training(backend::best, step, options());
}

}  // namespace bridge
