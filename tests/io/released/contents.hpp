#pragma once

// What the files in this folder hold. write.cpp saved it with commit 4b6808c, and ../released.cpp loads it.

#include <dsl/io.hpp>
#include <tenon.hpp>

namespace test::released {

using namespace tenon;

struct tied_network {
  TENON_MODULE(tied_network, (nn::embedding<3, 2>, embed), (nn::batch_norm<2>, norm));
  static constexpr nn::tie tied[] = {{"head.weight", "embed.weight"}};
};

/// Has every kind of state that training has. Three passes are nine batches.
template <class Optimizer, class Schedule, class Curve>
struct run {
  run(const typename Optimizer::options& first, const typename Optimizer::options& second, const Curve& curve)
      : optimizer(parameters(model, [](const auto& each) { return !each.name().starts_with("3."); }), first) {
    optimizer.add_group(get<3>(model), second);
    optimizer.clip_grad_norm(0.5);
    optimizer.scale_loss({.init_scale = 4, .growth_interval = 2});
    schedule.emplace(optimizer, curve);
  }

  static tensor<float, shape<12, 3>> samples() {
    tensor<float, shape<12, 3>> made;
    for (int place = 0; place < made.size(); ++place) made.data()[place] = static_cast<float>(place * place % 17) / 8;
    return made;
  }

  /// Updates after every second batch, and stops once `last` batches are done.
  void train(int last) {
    auto gather = training(backend::eigen, [this](auto x) { optimizer.accumulate(mse_loss(model(x), x)); });
    auto update = training(backend::eigen, [this] { optimizer.step(), schedule->step(); });
    while (data.passes() < 3) {
      for (const auto& [x] : data) {
        gather(x);
        done.set(done.item() + 1);
        if (done.item() % 2 == 0) update();
        if (done.item() == last) return;
      }
    }
  }

  void save_to(const std::string& path) const { save_checkpoint(path, model, optimizer, *schedule, data, done, spare); }
  void resume(const std::string& path) { load_checkpoint(path, model, optimizer, *schedule, data, done, spare); }

  nn::sequential<nn::linear<3, 4, no_bias>, nn::batch_norm<4>, nn::dropout<0.25>, nn::linear<4, 3>> model;
  Optimizer optimizer;
  std::optional<Schedule> schedule;
  batches<tensor<float, shape<dynamic, 3>>> data{{.size = 4, .shuffle = true}, samples()};
  state<std::int32_t> done;
  nn::parameter<shape<>> spare;
};

/// Calls `visit(name, run)` with a new run of each optimiser.
void each_run(const auto& visit) {
  visit("sgd", run<optim::sgd, optim::step_lr, optim::step_lr_options>(
                   {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01, .nesterov = true},
                   {.lr = 0.2, .momentum = 0, .weight_decay = 0, .nesterov = false},
                   {.step_size = 1, .gamma = 0.5, .warm_up = 1, .start_factor = 0.5}));
  visit("adam", run<optim::adam, optim::cosine_lr, optim::cosine_lr_options>(
                    {.lr = 0.1, .betas = {0.8, 0.9}, .eps = 1e-3, .weight_decay = 0.01},
                    {.lr = 0.05, .betas = {0.9, 0.999}, .eps = 1e-4, .weight_decay = 0}, {.steps = 6, .min_lr = 0.01}));
  visit("adamw", run<optim::adamw, optim::cosine_lr, optim::cosine_lr_options>(
                     {.lr = 0.1, .betas = {0.8, 0.9}, .eps = 1e-3, .weight_decay = 0.1},
                     {.lr = 0.05, .betas = {0.9, 0.999}, .eps = 1e-4, .weight_decay = 0}, {.steps = 6, .warm_up = 3}));
  visit("rmsprop", run<optim::rmsprop, optim::warm_up_lr, optim::warm_up_lr_options>(
                       {.lr = 0.02, .alpha = 0.9, .eps = 1e-3, .weight_decay = 0.01, .momentum = 0.5, .centered = true},
                       {.lr = 0.01, .alpha = 0.99, .eps = 1e-4, .weight_decay = 0, .momentum = 0, .centered = false},
                       {.steps = 4, .start_factor = 0.25}));
}

}  // namespace test::released
