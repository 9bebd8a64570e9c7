#include "../support/support.hpp"

namespace test {

TEST_CASE("clipping: over two groups it gives PyTorch's norms and weights") {
  using vector = shape<1031>;
  const auto start = tensor_of<float, vector>(reference("optim/start"));
  const auto other = tensor_of<float, vector>(reference("optim/x"));
  nn::parameter<vector> a{start};
  nn::parameter<vector> b{other};
  optim::sgd sgd{a, {.lr = 0.2}};
  sgd.add_group(b, {.lr = 0.05, .momentum = 0.5, .weight_decay = 0.1});
  sgd.clip_grad_norm(1.5);
  auto step = training(
      tag{}, [&] { sgd.minimize(sum(square(a * b))); }, options());
  std::vector<double> norms;
  for (int round = 0; round < 20; ++round) {
    step();
    norms.push_back(sgd.grad_norm.item());
  }
  CHECK(distance(norms, reference("optim/clipped/norms").items) <= 1e-4);
  CHECK_REFERENCE(a.get() - start, "optim/clipped/a");
  CHECK_REFERENCE(b.get() - other, "optim/clipped/b");
}

TEST_CASE("clipping: more gradients than one launch takes, and a limit set after recording") {
  std::array<nn::parameter<shape<>>, 400> all;
  optim::sgd sgd{all, {.lr = 1}};
  auto step = training(
      tag{},
      [&](auto x) {
        for (const auto& w : all) x = x + w;
        sgd.minimize(x);
      },
      options());
  step(make<shape<>>(0));
  sgd.clip_grad_norm(2);
  step(make<shape<>>(0));
  CHECK_ITEMS(sgd.grad_norm.get(), 20);
  CHECK_ITEMS(all.back().get(), -1.1);
}

TEST_CASE("loss scaling: it saves a gradient that float16 would lose, and skips a step that overflows") {
  for (const bool accumulates : {false, true}) {
    nn::parameter<shape<>> w;
    optim::adam adam{w, {.lr = 1, .eps = 0}};
    adam.scale_loss({.init_scale = 1024, .growth_interval = 2});
    auto step = training(
        tag{},
        [&](auto factor) {
          decltype(factor) bound = w;
          const value narrow = cast<float16>(bound);
          const auto loss = cast<float>(narrow) * factor;
          accumulates ? (adam.accumulate(loss), adam.step()) : adam.minimize(loss);
        },
        options());
    step(make<shape<>>(100));
    CHECK(w.item() == 0);
    CHECK(adam.loss_scale.item() == 512);
    step(make<shape<>>(0x1p-28));
    CHECK(adam.grad_norm.item() == 0x1p-28F);
    CHECK_ITEMS(w.get(), -1);  // so the skipped step left the moments and their count alone
    step(make<shape<>>(0x1p-28));
    CHECK(adam.loss_scale.item() == 1024);
  }
}

TEST_CASE("loss scaling: it can't start while unscaled gradients wait") {
  nn::parameter<shape<>> w;
  optim::sgd sgd{w};
  training(tag{}, [&](auto x) { sgd.accumulate(w * x); })(make<shape<>>(1));
  CHECK_FAILS(error, "between accumulate and step", sgd.scale_loss());
}

}  // namespace test
