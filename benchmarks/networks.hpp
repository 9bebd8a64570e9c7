#pragma once

// Whole networks, with random weights. Inference is on the CPU, with row-major inputs.

#include <memory>
#include <vector>

#include "timing.hpp"

namespace timing {

/// A step takes the inputs in turn.
template <class Model, class Input>
workload inferring(const std::vector<Input>& inputs, double tolerance = 1e-4) {
  using namespace tenon;
  const auto model = std::make_shared<Model>();
  const auto forward = [model](auto x) { return (*model)(x); };
  auto planned = inference(backend::eigen, forward, options);
  const auto run = std::make_shared<decltype(planned)>(std::move(planned));
  const auto outputs = std::make_shared<std::vector<decltype((*run)(inputs[0]))>>();
  for (const Input& x : inputs) {
    outputs->push_back((*run)(x));
    if (checks) check_agree("the output", outputs->back(), inference(backend::eigen, forward, plainly)(x), tolerance);
  }
  return {[=] {
            for (std::size_t place = 0; place < inputs.size(); ++place) run->into((*outputs)[place], inputs[place]);
          },
          [] {}, [=] { return run->measure(inputs[0]); }};
}

/// Quantised after calibration on its input. Rounding moves the result by a few per cent.
template <class Model, class Input>
workload inferring_in_int8(const Input& x) {
  using namespace tenon;
  const auto model = std::make_shared<Model>();
  const auto forward = [model](auto in) { return (*model)(in); };
  auto watch = calibration(backend::eigen, forward, plainly);
  const auto exact = watch(x);
  auto planned = int8_inference(backend::eigen, forward, watch.scales(), options);
  const auto run = std::make_shared<decltype(planned)>(std::move(planned));
  const auto y = std::make_shared<decltype((*run)(x))>((*run)(x));
  check_agree("the output", *y, exact, 5e-2);
  return {[=] { run->into(*y, x); }, [] {}, [=] { return run->measure(x); }};
}

/// The squared error, unless the targets are labels.
struct usual_loss {
  auto operator()(const auto& model, auto x, auto wanted) const {
    if constexpr (std::is_integral_v<typename decltype(wanted)::value_type>) {
      return cross_entropy(tenon::cast<float>(model(x)), wanted);
    } else {
      return mse_loss(tenon::cast<float>(model(x)), wanted);
    }
  }
};

struct sgd_with_momentum {
  static auto of(auto& model) { return tenon::optim::sgd{model, {.lr = 1e-3, .momentum = 0.9}}; }
};

/// One step of the optimiser.
template <class Model, class Loss = usual_loss, class Optimizer = sgd_with_momentum, class Input, class Targets>
workload learning(Input inputs, Targets targets, const Model& initial = {},
                  const tenon::program_options& settings = options) {
  using namespace tenon;
  struct trainer {
    trainer(const Model& start, const program_options& chosen) : model(start) {
      step = training(
          backend::best,
          [this](auto x, auto wanted) {
            const auto loss = Loss{}(model, x, wanted);
            optimizer.minimize(loss);
            return loss;
          },
          chosen);
    }

    Model model;
    decltype(Optimizer::of(std::declval<Model&>())) optimizer = Optimizer::of(model);
    program<tensor<float, shape<>, backend::best_t>(Input, Targets)> step;
  };

  const auto timed = std::make_shared<trainer>(initial, settings);
  if (checks) {
    // The second loss tells of the first step's gradients. The GPU's 16 bits blur it, so there the fall over some
    // steps is compared.
    constexpr bool blurred = on_gpu;
    trainer reference(timed->model, plainly);
    const auto losses = [&](trainer& subject) {
      std::vector<float> all;
      for (int round = 0; round < (blurred ? 8 : 2); ++round) {
        manual_seed(round);
        all.push_back(subject.step(inputs, targets).item());
      }
      return std::pair{tensor<float, shape<>>{all[0]}, tensor<float, shape<>>{blurred ? all[0] - all.back() : all[1]}};
    };
    const auto found = losses(*timed);
    const auto expected = losses(reference);
    check_agree("the first loss", found.first, expected.first, blurred ? 1e-2 : 1e-4);
    check_agree("the progress", found.second, expected.second, blurred ? 0.2 : 2e-3);
  }
  const auto loss = std::make_shared<tensor<float, shape<>, backend::best_t>>();
  const auto batch = std::make_shared<std::pair<Input, Targets>>(std::move(inputs), std::move(targets));
  return {[=] { timed->step.into(*loss, batch->first, batch->second); }, [=] { static_cast<void>(loss->item()); },
          [=] { return timed->step.measure(batch->first, batch->second); }};
}

}  // namespace timing
