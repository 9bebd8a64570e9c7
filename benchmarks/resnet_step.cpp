// A training step of a ResNet, whose build build_time.py measures.

#include <iostream>

#include "../examples/models/resnet.hpp"

using namespace tenon;

int main() try {
  manual_seed(0);
  models::resnet50 model;
  optim::sgd sgd{model, {.lr = 0.01, .momentum = 0.9}};
  auto step = training(backend::best, [&](auto images, auto labels) {
    auto loss = cross_entropy(model(images), labels);
    sgd.minimize(loss);
    return loss;
  });
  std::cout << "loss " << step(randn<float, shape<2, 3, 224, 224>>(), tensor<std::int32_t, shape<2>>{}).item() << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
