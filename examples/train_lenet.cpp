// Trains LeNet on Fashion-MNIST, and saves its weights and a picture of its predictions.
//
//     train_lenet [--epochs N] [--out DIR] [--data DIR]

#include <tenon.hpp>

#include "flags.hpp"
#include "lenet_results.hpp"
#include "progress.hpp"

using namespace tenon;

int main(int count, char** arguments) try {
  const flags given(count, arguments, 5);
  const fashion_mnist train(given.data, "train");
  const fashion_mnist test(given.data, "t10k");
  given.prepare_output();

  manual_seed(0);
  lenet model;
  optim::adam adam{model, {.lr = 1e-3}};

  auto step = training(backend::best, [&](auto pixels, auto labels) {
    auto loss = cross_entropy(model(pixels / 255), labels);
    adam.minimize(loss);
    return loss;
  });

  progress bar(given.epochs, train.labels.size());
  for (int epoch = 0; epoch < given.epochs; ++epoch) {
    for (const auto& [pixels, labels] : batches({.size = 128, .shuffle = true}, train.images, train.labels)) {
      bar.advance(labels.size(), step(pixels, labels).item());
    }
  }
  save_and_test(model, test, given.out);
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
