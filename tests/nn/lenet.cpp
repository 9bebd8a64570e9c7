#include <dsl/io.hpp>

#include "../../examples/lenet.hpp"
#include "../support/support.hpp"

namespace test {

namespace {

auto images_at(int step) {
  return tensor_of<float, shape<128, 1, 28, 28>>(reference(detail::text({"lenet/", step, "/images"})));
}
auto labels_at(int step) {
  return tensor_of<std::int32_t, shape<128>>(reference(detail::text({"lenet/", step, "/labels"})));
}

lenet pytorch_lenet() {
  lenet model;
  load(model, reference_path("lenet.safetensors"));
  return model;
}

/// Ten steps of SGD. Returns the loss after them.
double train(lenet& model, const program_options& settings) {
  optim::sgd sgd{model, {.lr = 0.05, .momentum = 0.9}};
  auto step = training(
      tag{},
      [&](auto images, auto classes) {
        auto loss = cross_entropy(model(images), classes);
        sgd.minimize(loss);
        return loss;
      },
      settings);
  for (int round = 0; round < 10; ++round) step(images_at(round), labels_at(round));
  return cross_entropy(model(to(tag{}, images_at(10))), to(tag{}, labels_at(10))).item();
}

struct predictions {
  TENON_MODULE(predictions, (state<float, shape<128, 1, 28, 28>>, images), (state<std::int32_t, shape<128>>, classes));
};

}  // namespace

TEST_CASE("lenet: PyTorch's loss and gradients") {
  const lenet model = pytorch_lenet();
  auto step = training(
      tag{},
      [&](auto images, auto classes) {
        auto loss = cross_entropy(model(images), classes);
        const auto of = [&](const auto& layer) {
          return std::tuple(gradient(loss, layer.weight), gradient(loss, layer.bias));
        };
        return std::tuple_cat(std::tuple(loss), of(model.conv1), of(model.conv2), of(model.fc1), of(model.fc2));
      },
      options());
  const auto found =
      std::apply([](const auto&... x) { return std::vector{array_of(x)...}; }, step(images_at(0), labels_at(0)));
  CHECK(distance(found[0].items, reference("lenet/0/loss").items) <= 1e-4);
  std::size_t place = 1;
  for (const auto& item : detail::variables_of(model)) {
    CHECK_MESSAGE(distance(found[place++].items, reference("lenet/" + item.name).items) <= 2e-3, item.name);
  }
}

// tests/io/test_pytorch.py has PyTorch load what this saves.
TEST_CASE("lenet: PyTorch's loss after ten steps") {
  lenet model = pytorch_lenet();
  CHECK(distance({train(model, options())}, reference("lenet/10/loss").items) <= 1e-3);

  predictions made;
  made.images.set(images_at(10));
  made.classes.set(inference(
      tag{}, [&](auto images) { return argmax<1>(model(images)); }, options())(images_at(10)));
  const std::string prefix = on_gpu ? "cuda-" : "cpu-";
  save(model, reference_path(prefix + "trained.safetensors"));
  save(made, reference_path(prefix + "predictions.safetensors"));
}

TEST_CASE("lenet: deterministic runs are equal bit for bit, with any number of threads") {
  std::vector<std::string> files;
  for (const int threads : {1, 3}) {
    program_options settings = options();
    settings.deterministic = true;
    settings.threads = threads;
    lenet model = pytorch_lenet();
    train(model, settings);
    save(model, scratch_path("run.safetensors"));
    files.push_back(read_file(scratch_path("run.safetensors")));
  }
  CHECK((files[0] == files[1]));
}

}  // namespace test
