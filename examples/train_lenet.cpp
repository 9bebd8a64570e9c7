// Trains LeNet on Fashion-MNIST, and saves its weights and a picture of its predictions.
//
//     train_lenet [--epochs N] [--out DIR] [--data DIR]

#include <dsl/io.hpp>
#include <tenon.hpp>

#include "contact_sheet.hpp"
#include "fashion_mnist.hpp"
#include "flags.hpp"
#include "lenet.hpp"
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
  auto predict = inference(backend::best, [&](auto pixels) { return argmax<1>(model(pixels / 255)); });

  progress bar(given.epochs, train.labels.size());
  for (int epoch = 0; epoch < given.epochs; ++epoch) {
    for (const auto& [pixels, labels] : batches({.size = 128, .shuffle = true}, train.images, train.labels)) {
      bar.advance(labels.size(), step(pixels, labels).item());
    }
  }
  save(model, given.out / "lenet.safetensors");

  contact_sheet sheet;
  double correct = 0;
  for (const auto& [pixels, labels] : batches({.size = 500}, test.images, test.labels)) {
    const auto classes = predict(pixels);
    for (std::int64_t sample = 0; sample < labels.size(); ++sample) {
      correct += classes(sample) == labels(sample) ? 1 : 0;
      sheet.add(&pixels(sample, 0, 0, 0), classes(sample), labels(sample));
    }
  }
  sheet.save(given.out / "predictions.png");

  std::printf("saved lenet.safetensors and predictions.png in %s\n", given.out.c_str());
  std::printf("test accuracy: %.2f%%\n", 100 * correct / static_cast<double>(test.labels.size()));
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
