// Trains the last layer of a frozen ResNet-18 on a folder with one subfolder of images for each class. Every fifth
// image is held out for a test. What it writes is a model folder for `classify`.
//
//     fine_tune MODEL_FOLDER --data DIR [--epochs N] [--out DIR]

#include <dsl/io.hpp>
#include <tenon.hpp>

#include "../flags.hpp"
#include "../models/resnet.hpp"
#include "image_folder.hpp"

using namespace tenon;

namespace {

constexpr std::size_t batch_size = 16;

/// A layer's size is fixed when it is compiled, but the number of classes is not. So the head keeps its 1000 outputs,
/// and the spare ones get a bias that leaves them no probability and no gradient.
void restart_head(models::resnet18& model, std::size_t classes) {
  std::vector<float> bias(classes, 0);
  bias.resize(model_folder::most_classes, -1e4F);
  model.fc.weight.set(0);
  model.fc.bias.set(view<shape<model_folder::most_classes>>(bias));
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 2 || std::find(arguments + 2, arguments + count, std::string_view("--data")) == arguments + count) {
    throw std::runtime_error("usage: fine_tune MODEL_FOLDER --data DIR [--epochs N] [--out DIR]");
  }
  const flags given(count - 1, arguments + 1, 5);
  manual_seed(0);
  model_folder folder(arguments[1]);
  if (folder.architecture != "resnet18") throw std::runtime_error("it takes a resnet18, not a " + folder.architecture);
  if (*relative(absolute(given.out), absolute(given.data)).begin() != "..") {
    throw std::runtime_error("--out must be outside --data, or it would become a class");
  }
  image_folder data(given.data, folder);
  given.prepare_output();
  if (equivalent(given.out, folder.path)) {
    throw std::runtime_error("--out would overwrite the model that it starts from");
  }

  models::resnet18 model;
  load(model, folder.path);
  restart_head(model, data.classes.size());
  freeze(model);
  freeze(model.fc, false);
  set_mode(model, mode::eval);  // or batch norm would still change its statistics
  optim::adam adam{model, {.lr = 3e-3}};
  auto step = training(backend::best,
                       [&](auto images, auto labels) {
                         auto loss = cross_entropy(model(images), labels);
                         adam.minimize(loss);
                         return loss;
                       },
                       {.max_plans = 4});
  auto count_correct =
      inference(backend::best, [&](auto images, auto labels) { return sum(argmax<1>(model(images)) == labels); },
                {.max_plans = 4});

  std::vector<std::int64_t> train;
  std::vector<std::int64_t> test;
  std::vector<int> seen(data.classes.size());
  for (std::size_t number = 0; number < data.samples.size(); ++number) {
    (++seen[static_cast<std::size_t>(data.samples[number].label)] % 5 == 0 ? test : train)
        .push_back(static_cast<std::int64_t>(number));
  }

  batches shuffled({.size = std::ssize(train), .shuffle = true}, view(train));
  for (int epoch = 1; epoch <= given.epochs; ++epoch) {
    double loss = 0;
    std::size_t used = 0;
    const auto [order] = *shuffled.begin();
    data.for_each_batch(order.span(), batch_size, [&](const image_folder::batch& next) {
      loss += step(next.images, next.labels).item() * static_cast<double>(next.labels.size());
      used += next.labels.size();
    });
    if (used == 0) throw std::runtime_error("no image in " + given.data.string() + " could be read");
    std::printf("epoch %d/%d: loss %.4f over %zu images\n", epoch, given.epochs, loss / static_cast<double>(used),
                used);
    static_cast<void>(std::fflush(stdout));
  }
  save(model, given.out / "model.safetensors");
  folder.labels = data.classes;
  folder.describe_in(given.out);
  std::printf("saved %zu classes in %s\n", data.classes.size(), given.out.c_str());

  std::int64_t correct = 0;
  std::size_t tested = 0;
  data.for_each_batch(test, batch_size, [&](const image_folder::batch& next) {
    correct += count_correct(next.images, next.labels).item();
    tested += next.labels.size();
  });
  std::printf("right on %lld of %zu held-out images\n", static_cast<long long>(correct), tested);
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
