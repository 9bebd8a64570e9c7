#include <dsl/io.hpp>

#include "../support/support.hpp"

namespace test {
namespace {

struct assorted {
  TENON_MODULE(assorted, (std::array<nn::linear<2, 2, no_bias>, 2>, pair),
               (nn::sequential<nn::batch_norm<2>, nn::relu>, chain), (nn::gru<2, 2, no_bias>, memory),
               (nn::parameter<shape<>, double>, wide));
};

struct echo {
  TENON_MODULE(echo, (nn::linear<1, 1, no_bias>, second), (nn::linear<1, 1, no_bias>, first));

  auto operator()(auto x) const { return second(first(x)); }
};

echo tied_echo(float weight) {
  echo made;
  made.first.weight.set(weight);
  nn::tie(made.second.weight, made.first.weight);
  return made;
}

struct mixed_widths {
  TENON_MODULE(mixed_widths, (nn::parameter<shape<2>, double>, wide), (nn::parameter<shape<>>, thin));
};

}  // namespace

TEST_CASE("for_each_parameter: it meets each parameter in order, with its name and its twins") {
  assorted model;
  const assorted other;
  std::string names;
  nn::for_each_parameter(
      [&](const std::string& name, auto& own, const auto& theirs) { names += name + " ", own = theirs * 2; }, model,
      other);
  CHECK(names ==
        "pair.0.weight pair.1.weight chain.0.weight chain.0.bias memory.weight_ih_l0 memory.weight_hh_l0 wide ");
  CHECK(array_of(model.memory.weights<0>().weight_hh.get()).items ==
        array_of(other.memory.weights<0>().weight_hh * 2).items);
}

TEST_CASE("for_each_parameter: an optimiser and an average of the user's, which other programs see") {
  echo model;
  model.first.weight.set(2);
  model.second.weight.set(3);
  const echo average = model;
  auto step = training(
      tag{},
      [&](auto x) {
        const auto loss = sum(model(x));
        nn::for_each_parameter([&](auto& w) { assign(w, w - 0.5 * gradient(loss, w)); }, model);
      },
      options());
  auto follow = inference(
      tag{}, [&] { nn::for_each_parameter([](auto& a, auto& w) { assign(a, (a + w) / 2); }, average, model); },
      options());
  auto predict = inference(
      tag{}, [&](auto x) { return concat<0>(model(x), average(x)); }, options());
  const auto x = make<shape<1>>(1);
  CHECK_ITEMS(predict(x), 6, 6);
  step(x);
  follow.reset();
  follow();
  CHECK_ITEMS(predict(x), 0.5 * 2, 1.25 * 2.5);
}

TEST_CASE("tie: one gradient, one update and one count, under both names in files") {
  echo model = tied_echo(2);
  CHECK(parameters(model).size() == 1);
  CHECK(summary(model, shape<1>{}).parameters == 1);
  optim::sgd sgd{model, {.lr = 0.1}};
  training(
      tag{}, [&](auto x) { sgd.minimize(sum(model(x))); }, options())(make<shape<1>>(1));
  CHECK_ITEMS(concat<0>(model.first.weight, model.second.weight), 1.6, 1.6);
  save(model, scratch_path("tied.safetensors"));
  echo apart;
  load(apart, scratch_path("tied.safetensors"));
  CHECK_ITEMS(apart.second.weight.get(), 1.6);
  apart.first.weight.set(5);
  save(apart, scratch_path("apart.safetensors"));
  CHECK_FAILS(file_error, "are tied in the model, but differ", load(model, scratch_path("apart.safetensors")));

  auto predict = inference(
      tag{}, [&](auto x) { return apart(x); }, options());
  CHECK_ITEMS(predict(make<shape<1>>(1)), 8);
  nn::tie(apart.second.weight, apart.first.weight);
  CHECK_ITEMS(predict(make<shape<1>>(1)), 25);
}

TEST_CASE("tie: copies and swaps of a module keep it, and share nothing") {
  echo model = tied_echo(2);
  const auto both = [](const echo& each) { return tensor(concat<0>(each.first.weight, each.second.weight)); };
  for (int round = 0; round < 2; ++round) {
    std::vector<echo> copies(2, model);
    copies.push_back(copies[0]);
    for (std::size_t place = 0; place < copies.size(); ++place) copies[place].first.weight.set(place);
    for (std::size_t place = 0; place < copies.size(); ++place)
      CHECK_ITEMS(both(copies[place]), 1. * place, 1. * place);
  }
  echo other = tied_echo(7);
  std::swap(model, other);
  CHECK_ITEMS(both(model), 7, 7);
  CHECK_ITEMS(both(other), 2, 2);
  other.second.weight.set(3);
  CHECK_ITEMS((concat<0>(both(model), both(other))), 7, 7, 3, 3);
}

TEST_CASE("tie: a module that is assigned takes the ties of its source, and loses no weight") {
  const auto both = [](const echo& each) { return tensor(concat<0>(each.first.weight, each.second.weight)); };
  echo tied = tied_echo(9);
  echo apart;
  apart.first.weight.set(1);
  apart.second.weight.set(2);
  auto predict = inference(
      tag{}, [&](auto x) { return concat<0>(tied(x), apart(x)); }, options());
  CHECK_ITEMS(predict(make<shape<1>>(1)), 81, 2);
  std::swap(tied, apart);
  CHECK_ITEMS((concat<0>(both(tied), both(apart))), 1, 2, 9, 9);
  CHECK(std::pair(parameters(tied).size(), parameters(apart).size()) == std::pair<std::size_t, std::size_t>(2, 1));
  CHECK_ITEMS(predict(make<shape<1>>(1)), 2, 81);
  apart = tied;
  CHECK_ITEMS(both(apart), 1, 2);

  tied = tied_echo(1);
  optim::sgd sgd{tied, {.lr = 1}};
  auto step = training(
      tag{}, [&](auto x) { sgd.minimize(sum(tied(x))); }, options());
  for (const float weight : {3.F, 4.F}) {
    tied = tied_echo(weight);
    step(make<shape<1>>(1));
    CHECK_ITEMS(both(tied), -weight, -weight);
  }
}

TEST_CASE("double parameters: steps too small for float count, through clipping, accumulation and a checkpoint") {
  mixed_widths model;
  nn::init::constant(model.wide, 1 + 0x1p-40);
  optim::adam adam{model, {.lr = 0x1p-34, .eps = 0}};
  adam.clip_grad_norm(1);
  const auto loss = [&](auto x) { return sum(model.wide * x) + model.thin * 12; };
  auto step = training(
      tag{}, [&](auto x) { adam.minimize(loss(x)); }, options());
  auto gather_only = training(
      tag{}, [&](auto x) { adam.accumulate(loss(x)); }, options());
  auto finish = training(
      tag{}, [&] { adam.step(); }, options());
  const auto x = make<shape<2>, double>(3, -4);
  step(x);
  CHECK_ITEMS(adam.grad_norm.get(), 13);
  gather_only(x);
  save_checkpoint(scratch_path("wide.safetensors"), model, adam);
  for (int round = 0; round < 2; ++round) {
    finish();
    finish();
    CHECK(distance(array_of((model.wide - 1) * 0x1p34).items, {0x1p-6 - 2, 0x1p-6 + 2}) <= 1e-5);
    CHECK(distance(array_of(model.thin * 0x1p34).items, {-2}) <= 1e-5);
    load_checkpoint(scratch_path("wide.safetensors"), model, adam);
  }
}

}  // namespace test
