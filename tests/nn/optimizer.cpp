#include "../support/support.hpp"

namespace test {

namespace {

using scalar = nn::parameter<shape<>>;

struct two_scalars {
  TENON_MODULE(two_scalars, (scalar, a), (scalar, b));
};

template <class Optimizer, class Options>
void check_optimizer(const std::string& name, const Options& settings) {
  using row = shape<1031>;
  const auto start = tensor_of<float, row>(reference("optim/start"));
  nn::parameter<row> w(start);
  Optimizer optimizer{w, settings};
  auto step = training(
      tag{}, [&](auto x) { optimizer.minimize(sum(tanh(w * x))); }, options());
  for (int round = 0; round < 20; ++round) step(tensor_of<float, row>(reference("optim/x")));
  CHECK_MESSAGE(distance(array_of(w.get() - start).items, reference("optim/" + name).items) <= 1e-4, name);
}

}  // namespace

TEST_CASE("optimizer: twenty steps move the weights as PyTorch's do") {
  check_optimizer<optim::sgd>("sgd", optim::sgd_options{.lr = 0.1});
  check_optimizer<optim::sgd>("momentum", optim::sgd_options{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01});
  check_optimizer<optim::sgd>("nesterov", optim::sgd_options{.lr = 0.1, .momentum = 0.8, .nesterov = true});
  check_optimizer<optim::adam>("adam", optim::adam_options{});
  check_optimizer<optim::adam>("adam_tuned",
                               optim::adam_options{.lr = 0.05, .betas = {0.8, 0.95}, .eps = 1e-3, .weight_decay = 0.1});
  check_optimizer<optim::adamw>("adamw", optim::adamw_options{});
  check_optimizer<optim::adamw>(
      "adamw_tuned", optim::adamw_options{.lr = 0.05, .betas = {0.8, 0.95}, .eps = 1e-3, .weight_decay = 0.5});
  check_optimizer<optim::rmsprop>("rmsprop", optim::rmsprop_options{});
  check_optimizer<optim::rmsprop>(
      "rmsprop_tuned",
      optim::rmsprop_options{
          .lr = 0.002, .alpha = 0.9, .eps = 1e-3, .weight_decay = 0.1, .momentum = 0.7, .centered = true});
}

TEST_CASE("optimizer: a shared weight has one update, after which reads see it") {
  scalar w(2);
  optim::sgd sgd{w, {.lr = 0.1}};
  auto step = training(
      tag{},
      [&](auto x) {
        auto before = w * x;
        auto y = w * (w * x);
        sgd.minimize(y);
        return std::tuple(gradient(y, w), before, w * x);
      },
      options());
  const auto [slope, before, after] = step(make<shape<>>(1));
  CHECK_ITEMS(slope, 4);
  CHECK_ITEMS(before, 2);
  CHECK_ITEMS(after, 1.6);
  CHECK_ITEMS(w, 1.6);
}

TEST_CASE("optimizer: Adam counts once a step, and a replay sees the current rate") {
  two_scalars model;
  optim::adam adam{model, {.lr = 0.1}};
  auto step = training(
      tag{}, [&] { adam.minimize(model.a + model.b); }, options());
  step();
  CHECK_ITEMS(model.a, -0.1);
  CHECK_ITEMS(model.b, -0.1);
  for (int round = 2; round <= 10; ++round) {
    if (round == 5) adam.lr.set(0.01);
    step();
  }
  CHECK_ITEMS(model.a, -0.46);
}

TEST_CASE("optimizer: accumulating twice doubles the gradient, and a step clears it") {
  scalar w;
  optim::sgd sgd{w, {.lr = 1}};
  auto apply = training(
      tag{}, [&] { sgd.step(); }, options());
  auto gather = training(
      tag{}, [&](auto x) { sgd.accumulate(w * x); }, options());
  auto finish = training(
      tag{}, [&](auto x) { sgd.minimize(w * x); }, options());
  apply();
  finish(make<shape<>>(1));
  gather(make<shape<>>(3));
  gather(make<shape<>>(3));
  CHECK_ITEMS(w, -1);
  apply();
  CHECK_ITEMS(w, -7);
  gather(make<shape<>>(10));
  finish(make<shape<>>(100));
  CHECK_ITEMS(w, -117);
}

TEST_CASE("optimizer: it leaves frozen parameters alone") {
  two_scalars model;
  optim::sgd sgd{model, {.lr = 1}};
  auto step = training(
      tag{}, [&](auto x) { sgd.minimize((model.a + model.b) * x); }, options());
  step(make<shape<>>(1));
  freeze(model.a);
  step(make<shape<>>(1));
  freeze(model, false);
  step(make<shape<>>(1));
  CHECK_ITEMS(model.a, -2);
  CHECK_ITEMS(model.b, -3);
}

TEST_CASE("optimizer: more parameters than one launch takes") {
  std::array<nn::parameter<shape<3>>, 70> many;
  optim::adam adam{many, {.lr = 0.5}};
  auto step = training(
      tag{},
      [&](auto x) {
        value total = sum(x);
        for (const auto& w : many) total = total + sum(w * x);
        adam.minimize(total);
      },
      options());
  step(make<shape<3>>(1, -1, 1));
  step(make<shape<3>>(1, -1, 1));
  for (const auto& w : many) CHECK_ITEMS(w, -1, 1, -1);
}

TEST_CASE("optimizer: a bad label leaves the model, the moments and the states as they were") {
  nn::parameter<shape<1, 2>> w;
  state<float> calls;
  optim::adam adam{w, {.lr = 0.1}};
  auto step = training(
      tag{},
      [&](auto classes) {
        assign(calls, calls + 1);
        auto loss = cross_entropy(w, classes);
        adam.minimize(loss);
        return loss;
      },
      options());
  tensor<float, shape<>, tag> loss;
  const auto bad = make<shape<1>, std::int32_t>(2);
  CHECK_FAILS(data_error, "label 2", step(bad));
  CHECK_FAILS(data_error, "label 2", (step.into(loss, bad), loss.item()));
  CHECK_ITEMS(w, 0, 0);
  step(make<shape<1>, std::int32_t>(0));
  CHECK_ITEMS(w, 0.1, -0.1);
  CHECK(calls.item() == 1);
}

TEST_CASE("optimizer: mistakes are named") {
  two_scalars model;
  CHECK_FAILS(error, "sgd: lr must be", optim::sgd(model, {.lr = -1}));
  CHECK_FAILS(error, "nesterov needs a momentum", optim::sgd(model, {.nesterov = true}));
  CHECK_FAILS(error, "betas", optim::adam(model, {.betas = {0.9, 1}}));
  optim::sgd sgd{model.a};
  CHECK_FAILS(error, "none of its parameters",
              training(tag{}, [&](auto x) { sgd.minimize(model.b * x); })(make<shape<>>(1)));
  CHECK_FAILS(error, "only inside", sgd.step());
}

TEST_CASE("optimizer: a parameter passed by value still trains") {
  scalar w(1);
  optim::sgd sgd{w, {.lr = 0.1}};
  auto step = training(
      tag{},
      [&](auto x) {
        decltype(x) penalty = [](auto weight) { return weight * weight; }(w);
        sgd.minimize(w * x + penalty);
        return w;
      },
      options());
  CHECK_ITEMS(step(make<shape<>>(1)), 0.7);
}

TEST_CASE("optimizer: a parameter with nothing accumulated is left alone") {
  two_scalars model;
  optim::adam adam{model, {.lr = 0.1}};
  auto first = training(
      tag{}, [&](auto x) { adam.accumulate(model.a * x), adam.step(); }, options());
  auto second = training(
      tag{}, [&](auto x) { adam.minimize(model.b * x); }, options());
  for (int round = 0; round < 2; ++round) {
    first(make<shape<>>(1));
    second(make<shape<>>(1));
    second(make<shape<>>(1));
  }
  CHECK_ITEMS(model.a, -0.2);
  CHECK_ITEMS(model.b, -0.4);
}

TEST_CASE("optimizer: Adam takes a huge gradient, in vector lanes and in the tail") {
  for (const auto& [slope, moved] : {std::pair{1e20, -0.1}, {1e30, 0}}) {
    nn::parameter<shape<19>> w;
    optim::adam adam{w, {.lr = 0.1}};
    training(
        tag{}, [&](auto x) { adam.minimize(sum(w * x)); }, options())(make<shape<>>(slope));
    CHECK(distance(array_of(w).items, std::vector(19, moved)) <= 1e-6);
  }
}

TEST_CASE("optimizer: what a group doesn't name comes from the optimiser") {
  nn::parameter<shape<>> first(1), second(1), third(1), fourth(1);
  optim::adamw adamw{first, {.lr = 0.25, .weight_decay = 1}};
  CHECK(adamw.add_group(second, {.weight_decay = 0}).item() == 0.25);
  adamw.add_group(third, {.lr = 0.125, .betas = {0.5, 0.5}});
  CHECK(adamw.add_group(fourth, optim::adamw_options{.weight_decay = 0}).item() == 1e-3F);
  training(
      tag{}, [&](auto x) { adamw.minimize(x * (first + second + third)); }, options())(make<shape<>>(1));
  CHECK_ITEMS(first, 0.5);
  CHECK_ITEMS(second, 0.75);
  CHECK_ITEMS(third, 0.75);
}

}  // namespace test
