#include <dsl/io.hpp>

#include "../support/support.hpp"

namespace test {

namespace {

struct tower {
  TENON_MODULE(tower, (nn::conv2d<4, 6, dims{1, 3}, no_bias, groups<2>>, stem),
               (std::array<nn::linear<2, 2>, 2>, blocks), (state<std::int64_t>, seen), (int, depth));
};

}  // namespace

TEST_CASE("module: members have PyTorch's names and shapes") {
  std::string listing;
  for (const auto& item : detail::variables_of(tower{})) {
    listing += detail::text({item.name, item.subject->layout.extents, " "});
  }
  CHECK(
      listing ==
      "stem.weight[6, 2, 1, 3] blocks.0.weight[2, 2] blocks.0.bias[2] blocks.1.weight[2, 2] blocks.1.bias[2] seen[] ");
}

TEST_CASE("module: weights start as PyTorch's do, uniform within 1 / sqrt(fan in)") {
  const nn::conv2d<25, 400, 2> layer;
  const auto weight = layer.weight.get();
  CHECK(std::ranges::max(weight.span()) == doctest::Approx(0.1).epsilon(1e-3));
  CHECK(std::ranges::min(weight.span()) == doctest::Approx(-0.1).epsilon(1e-3));
  CHECK(mean(layer.bias * layer.bias).item() * 300 == doctest::Approx(1).epsilon(0.15));
}

TEST_CASE("module: derived copies follow every kind of change") {
  nn::conv2d<1, 1, 1, no_bias> layer;
  layer.weight.set(1);
  const auto one = make<shape<1, 1, 1, 1>>(1);
  auto single = inference(
      tag{}, [&](auto x) { return layer(x); }, options());
  auto precise = inference(
      tag{}, [&](auto x) { return layer(cast<double>(x)); }, options());
  const auto check = [&](double expected) {
    CHECK_ITEMS(single(one), expected);
    CHECK_ITEMS(precise(one), expected);
    CHECK_ITEMS(layer(tensor<float, shape<1, 1, 1, 1>>{1}), expected);
  };
  check(1);
  layer.weight = layer.weight * 2;
  check(2);
  optim::sgd sgd{layer, {.lr = 1}};
  training(
      tag{}, [&](auto x) { sgd.minimize(-sum(layer(x))); }, options())(one);
  check(3);

  auto copy = layer;
  copy.weight.set(4);
  check(3);
  layer = copy;
  check(4);
  copy.weight.set(5);
  layer = std::move(copy);
  check(5);
  save(layer, scratch_path("five"));
  layer.weight.set(6);
  check(6);
  load(layer, scratch_path("five"));
  check(5);
}

TEST_CASE("module: swapping and moving keep programs and optimisers attached") {
  nn::parameter<shape<>> mine(1);
  nn::parameter<shape<>> other(2);
  optim::sgd sgd{mine, {.lr = 1}};
  auto step = training(
      tag{}, [&](auto x) { sgd.minimize(mine * x); }, options());
  step(make<shape<>>(-10));
  std::swap(mine, other);
  step(make<shape<>>(-10));
  CHECK(mine.item() == 12);
  CHECK(other.item() == 11);
  const auto moved = std::move(mine);
  step(make<shape<>>(-10));
  CHECK(moved.item() == 22);
}

namespace {

struct with_stray_layer {
  TENON_MODULE(with_stray_layer, (nn::linear<1, 2>, listed));
  nn::linear<2, 3> stray;
};

struct with_layers_elsewhere {
  TENON_MODULE(with_layers_elsewhere, (nn::linear<1, 2>, listed));
  int depth = 1;
  std::vector<nn::linear<2, 2>> blocks;
};

struct with_other_data {
  std::vector<int> sizes;
  TENON_MODULE(with_other_data, (nn::linear<1, 2>, listed));
  nn::kv_cache<1, 1, 2, 2> cache;
  std::shared_ptr<nn::linear<1, 1>> teacher = std::make_shared<nn::linear<1, 1>>();
};

struct with_derived_layer : with_other_data {
  nn::batch_norm<2, nn::no_affine> stray;
};

}  // namespace

TEST_CASE("module: a layer beside TENON_MODULE is refused") {
  std::array<with_stray_layer, 1> model;
  with_derived_layer derived;
  with_other_data plain;
  save(plain, scratch_path("plain"));
  CHECK_FAILS(error, "beside TENON_MODULE", optim::sgd{model});
  CHECK_FAILS(error, "beside TENON_MODULE", parameters(model[0]));
  CHECK_FAILS(error, "beside TENON_MODULE", save(model, scratch_path("stray")));
  CHECK_FAILS(error, "beside TENON_MODULE", load(derived, scratch_path("plain")));
  CHECK_FAILS(error, "std::array", optim::sgd{with_layers_elsewhere{}});
  CHECK(parameters(plain).size() == 2);
}

}  // namespace test
