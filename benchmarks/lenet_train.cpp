// One step of SGD with momentum on LeNet, with a batch of 128 that is already on the device.

#include "../examples/lenet.hpp"
#include "timing.hpp"

namespace {

using namespace tenon;

template <class Backend>
struct trainer {
  trainer(const lenet& start, const program_options& options) : model(start) {
    step = training(
        Backend{},
        [this](auto images, auto labels) {
          auto loss = cross_entropy(model(images), labels);
          sgd.minimize(loss);
          return loss;
        },
        options);
  }

  lenet model;
  optim::sgd sgd{model, {.lr = 1e-3, .momentum = 0.9}};
  program<tensor<float, shape<>, Backend>(tensor<float, shape<128, 1, 28, 28>, Backend>,
                                          tensor<std::int32_t, shape<128>, Backend>)>
      step;
};

timing::workload make() {
  manual_seed(0);
  const lenet start;
  const auto images = randn<float, shape<128, 1, 28, 28>>();
  const auto labels = randint<std::int32_t, shape<128>>(0, 10);
  const auto timed = std::make_shared<trainer<backend::best_t>>(start, timing::options);
  const auto x = to(backend::best, images);
  const auto y = to(backend::best, labels);

  // Ten steps must move the first layer as the plain, unmerged steps on the CPU do, which the tests hold to PyTorch's.
  trainer<backend::eigen_t> reference(start, timing::plainly);
  for (int round = 0; round < 10; ++round) {
    timing::check_agree("the loss", to(backend::eigen, timed->step(x, y)), reference.step(images, labels), 1e-3);
  }
  const auto change = [&](const lenet& model) { return tensor(model.conv1.weight.get() - start.conv1.weight.get()); };
  timing::check_agree("the update", change(timed->model), change(reference.model), timing::on_gpu ? 5e-2 : 2e-3);

  const auto loss = std::make_shared<tensor<float, shape<>, backend::best_t>>();
  return {[=] { timed->step.into(*loss, x, y); }, [=] { benchmark::DoNotOptimize(loss->item()); },
          [=] { return timed->step.measure(x, y); }};
}

const bool added = timing::add("lenet_train", make);

}  // namespace
