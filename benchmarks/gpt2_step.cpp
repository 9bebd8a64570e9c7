// A training step of GPT-2, whose build build_time.py measures.

#include <iostream>

#include "../examples/models/gpt2.hpp"

using namespace tenon;

int main() try {
  models::gpt2<> model;
  optim::sgd sgd{model, {.lr = 0.01, .momentum = 0.9}};
  auto step = training(backend::best, [&](auto tokens, auto following) {
    auto loss = cross_entropy(model.head(flatten<0, 1>(model.features(tokens))), following);
    sgd.minimize(loss);
    return loss;
  });
  const tensor<std::int32_t, shape<2, 64>> tokens;
  std::cout << "loss " << step(tokens, tensor<std::int32_t, shape<128>>{}).item() << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
