// As train_lenet, with each batch divided among several processes.
//
//     mpirun -n RANKS --bind-to none train_lenet_ranks [--epochs N] [--out DIR] [--data DIR]

#include <tenon_distributed.hpp>

#include "flags.hpp"
#include "lenet_results.hpp"
#include "progress.hpp"

using namespace tenon;

int main(int count, char** arguments) try {
  const flags given(count, arguments, 5);
  const fashion_mnist train(given.data, "train");
  const fashion_mnist test(given.data, "t10k");
  const distributed::world world;
  world.on_root([&] { given.prepare_output(); });

  manual_seed(0);
  lenet model;
  optim::adam adam{model, {.lr = 1e-3}};
  world.replicate(model, adam);

  auto step = training(backend::best, [&](auto pixels, auto labels) {
    auto loss = cross_entropy(model(pixels / 255), labels);
    adam.minimize(loss);
    return loss;
  });

  progress bar(given.epochs, train.labels.size());
  for (int epoch = 0; epoch < given.epochs; ++epoch) {
    for (const auto& [pixels, labels] : world.batches({.size = 128, .shuffle = true}, train.images, train.labels)) {
      const double loss = step(pixels, labels).item();
      const auto samples = static_cast<double>(labels.size());
      const auto sums = world.all_reduce(tensor<double, shape<2>>{samples, samples > 0 ? samples * loss : 0});
      if (world.rank() == 0) bar.advance(static_cast<std::int64_t>(sums(0)), sums(1) / sums(0));
    }
  }
  world.on_root([&] { save_and_test(model, test, given.out); });
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
