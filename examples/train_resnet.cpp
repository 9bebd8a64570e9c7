// Trains a small residual network with batch norm on Fashion-MNIST, saves its weights, and tests it in float and in
// int8.
//
//     train_resnet [--epochs N] [--out DIR] [--data DIR]
//
// Built with -DPRECISION=bfloat16, it trains in mixed precision.

#include <dsl/io.hpp>
#include <tenon.hpp>

#include "fashion_mnist.hpp"
#include "flags.hpp"
#include "models/resnet.hpp"
#include "progress.hpp"

using namespace tenon;

#ifndef PRECISION
#define PRECISION float
#endif

using small_resnet = nn::sequential<fashion_mnist::image_shape, nn::conv2d<nn::infer, 32, 3, padding<1>, no_bias>,
                                    nn::batch_norm<nn::infer>, nn::relu, models::basic_block<32, 32>,
                                    models::basic_block<32, 64, 2>, models::basic_block<64, 128, 2>,
                                    nn::global_avg_pool, nn::flatten<>, nn::dropout<0.1>, nn::linear<nn::infer, 10>>;

int main(int count, char** arguments) try {
  const flags given(count, arguments, 6);
  const fashion_mnist train(given.data, "train");
  const fashion_mnist test(given.data, "t10k");
  given.prepare_output();

  constexpr std::int64_t batch = 128;
  const std::int64_t steps = given.epochs * ((train.labels.size() + batch - 1) / batch);
  manual_seed(0);
  small_resnet model;
  optim::sgd sgd{model, {.lr = 0.1, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true}};
  optim::cosine_lr schedule{sgd, {.steps = steps, .warm_up = steps / 10}};

  auto step = training(backend::best, [&](auto pixels, auto labels) {
    auto loss = cross_entropy(cast<float>(model(cast<PRECISION>(pixels / 255))), labels, {.label_smoothing = 0.1});
    sgd.minimize(loss);
    schedule.step();
    return loss;
  });
  const auto count_correct = [&](auto pixels, auto labels) { return sum(argmax<1>(model(pixels / 255)) == labels); };

  progress bar(given.epochs, train.labels.size());
  for (int epoch = 0; epoch < given.epochs; ++epoch) {
    for (const auto& [pixels, labels] : batches({.size = batch, .shuffle = true}, train.images, train.labels)) {
      bar.advance(labels.size(), step(pixels, labels).item());
    }
  }
  save(model, given.out / "resnet.safetensors");

  std::printf("saved resnet.safetensors in %s\n", given.out.c_str());

  const auto accuracy_of = [&](auto tested) {
    std::int64_t correct = 0;
    for (const auto& [pixels, labels] : batches({.size = 250}, test.images, test.labels))
      correct += tested(pixels, labels).item();
    return 100 * static_cast<double>(correct) / static_cast<double>(test.labels.size());
  };
  std::printf("test accuracy: %.2f%%\n", accuracy_of(inference(backend::best, count_correct)));

  auto watch = calibration(backend::best, count_correct);
  int left = 4;
  for (const auto& [pixels, labels] : batches({.size = batch}, train.images, train.labels)) {
    watch(pixels, labels);
    if (--left == 0) break;
  }
  std::printf("in int8: %.2f%%\n", accuracy_of(int8_inference(backend::best, count_correct, watch.scales())));
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
