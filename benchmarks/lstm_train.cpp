// One step of SGD with momentum on the tagger in float16, with 64 sequences of 128 steps that are already on the
// device.

#include "tagger.hpp"
#include "timing.hpp"

namespace {

using namespace tenon;

template <class Backend, class T>
struct trainer {
  trainer(const tagger& start, const program_options& options) : model(start) {
    sgd.scale_loss({.init_scale = 1024});  // without it, most of these gradients would underflow
    step = training(
        Backend{},
        [this](auto x, auto labels) {
          auto loss = cross_entropy(model(x), labels);
          sgd.minimize(loss);
          return cast<float>(loss);
        },
        options);
  }

  tagger model;
  optim::sgd sgd{model, {.lr = 1e-3, .momentum = 0.9}};
  program<tensor<float, shape<>, Backend>(tensor<T, shape<64, 128, 256>, Backend>,
                                          tensor<std::int32_t, shape<8192>, Backend>)>
      step;
};

timing::workload make() {
  manual_seed(0);
  const tagger start;
  const auto sequences = randn<float16, shape<64, 128, 256>>();
  const auto labels = randint<std::int32_t, shape<8192>>(0, 64);
  const auto timed = std::make_shared<trainer<backend::best_t, float16>>(start, timing::options);
  const auto x = to(backend::best, sequences);
  const auto y = to(backend::best, labels);

  // Three steps must move the first layer as they do in float on the CPU, which the tests hold to PyTorch's.
  trainer<backend::eigen_t, float> reference(start, {});
  for (int round = 0; round < 3; ++round) {
    timing::check_agree("the loss", to(backend::eigen, timed->step(x, y)),
                        reference.step(cast<float>(sequences), labels), 1e-2);
  }
  const auto change = [&](const tagger& model) {
    return tensor(model.lstm.weights<0>().weight_ih.get() - start.lstm.weights<0>().weight_ih.get());
  };
  timing::check_agree("the update", change(timed->model), change(reference.model), 5e-2);

  const auto loss = std::make_shared<tensor<float, shape<>, backend::best_t>>();
  return {[=] { timed->step.into(*loss, x, y); }, [=] { benchmark::DoNotOptimize(loss->item()); },
          [=] { return timed->step.measure(x, y); }};
}

const bool added = timing::add("lstm_train", make);

}  // namespace
