#include "../support/support.hpp"

namespace test {

namespace {

/// Steps a schedule of two groups between calls, and then inside a program.
template <class Schedule, class Options>
void check_schedule(const std::string& name, const Options& given) {
  for (const bool inside : {false, true}) {
    nn::linear<1, 1> layer;
    optim::sgd sgd{layer.weight, {.lr = 0.5}};
    const state<float>& second = sgd.add_group(layer.bias, {.lr = 0.125});
    Schedule schedule{sgd, given};
    auto step = training(
        tag{},
        [&](auto x) {
          sgd.minimize(sum(layer(x)));
          if (inside) schedule.step();
        },
        options());
    std::vector<double> rates;
    for (int round = 0; round < 12; ++round) {
      rates.insert(rates.end(), {sgd.lr.item(), second.item()});
      layer.bias.set(0);
      step(make<shape<1>>(1));
      CHECK(layer.bias.item() == -rates.back());
      if (!inside) schedule.step();
    }
    CHECK_MESSAGE(distance(rates, reference("optim/" + name).items) <= 1e-6, listed(rates));
    CHECK(schedule.steps.item() == 12);
  }
}

}  // namespace

TEST_CASE("schedule: the rates are PyTorch's") {
  check_schedule<optim::step_lr>("step", optim::step_lr_options{.step_size = 3, .gamma = 0.5});
  check_schedule<optim::warm_up_lr>("warm_up", optim::warm_up_lr_options{.steps = 4, .start_factor = 0.25});
  check_schedule<optim::cosine_lr>(
      "cosine", optim::cosine_lr_options{.steps = 12, .min_lr = 0.01, .warm_up = 3, .start_factor = 0.1});
}

TEST_CASE("schedule: mistakes are named") {
  nn::linear<1, 1> layer;
  optim::adam adam{layer.weight};
  CHECK_FAILS(error, "is in a group already", &adam.add_group(layer));
  CHECK_FAILS(error, "must be at least 1", optim::cosine_lr(adam, {.steps = 5, .warm_up = 5}));
  const optim::step_lr schedule{adam, {.step_size = 1}};
  CHECK_FAILS(error, "has one already", optim::warm_up_lr(adam, {.steps = 5}));
  CHECK_FAILS(error, "before a schedule is made", &adam.add_group(layer.bias));
}

TEST_CASE("schedule: another may follow one that is gone, and a further group may be empty") {
  nn::linear<1, 1, no_bias> layer;
  optim::sgd sgd{layer, {.lr = 1}};
  sgd.add_group(parameters(layer, [](const auto& each) { return each.rank() == 1; }));
  optim::step_lr(sgd, {.step_size = 1, .gamma = 0.5}).step();
  optim::step_lr(sgd, {.step_size = 1, .gamma = 0.25}).step();
  layer.weight.set(0);
  training(tag{}, [&](auto x) { sgd.minimize(sum(layer(x))); })(make<shape<1>>(1));
  CHECK(layer.weight.item() == -0.125);
}

TEST_CASE("schedule: seek goes by the rate that the user gave, and one set by hand is not overwritten") {
  nn::parameter<shape<>> w;
  optim::sgd sgd{w, {.lr = 1}};
  {
    optim::step_lr first{sgd, {.step_size = 1, .gamma = 0.5}};
    first.step();
    first.step();
  }
  optim::step_lr again{sgd, {.step_size = 1, .gamma = 0.5}};
  auto step = training(
      tag{}, [&] { again.step(); }, options());
  step.prepare();
  again.seek(2);
  CHECK(sgd.lr.item() == 0.25);
  step();
  CHECK(sgd.lr.item() == 0.125);
  sgd.lr.set(8);
  CHECK_FAILS(error, "set by hand", again.step());
  CHECK_FAILS(error, "set by hand", step());
  again.seek(0);
  step();
  CHECK(sgd.lr.item() == 4);
}

}  // namespace test
