#include "../support/op_check.hpp"

namespace test {

TEST_CASE("gradient: branches and shared values give PyTorch's numbers") {
  check_chain<any2, any2>("branches", [](auto x, auto w) {
    auto h = tanh(matmul(x, w));
    return sigmoid(matmul(h, w)) * h + matmul(x, w) + h;
  });
}

TEST_CASE("gradient: shares are added, never assigned") {
  const auto three = make<shape<>>(3);
  CHECK_ITEMS(std::get<1>(with_gradients([](auto x) { return x * x; }, three)), 6);
  CHECK_ITEMS(std::get<1>(with_gradients([](auto x) { return x + x; }, three)), 2);

  const auto input = to(tag{}, randn<float, shape<2, 2, 4, 4>>());
  const auto check = [&](auto f) {
    auto slopes = training(
        tag{},
        [&](auto x) {
          return std::tuple(gradient(sum(f(x)), x) + 1, gradient(sum(f(x)) + sum(x), x),
                            gradient(sum(x) + sum(f(x)), x));
        },
        options());
    const auto [alone, first, second] = slopes(input);
    CHECK(distance(array_of(first).items, array_of(alone).items) <= 1e-6);
    CHECK(distance(array_of(second).items, array_of(alone).items) <= 1e-6);
  };
  check([](auto x) { return relu(x); });
  check([](auto x) { return conv(x, x); });
  check([](auto x) { return max_pool<window<2>>(x); });
  check([](auto x) { return log_softmax<1>(x); });
  check([](auto x) { return linear(flatten(x), flatten(x)); });
}

TEST_CASE("gradient: a named value is computed once, and differentiated once") {
  auto step = training(
      tag{},
      [](auto x) {
        auto h = exp(x);
        auto loss = sum(h * h) + sum(h);
        return gradient(loss, x);
      },
      options());
  CHECK_ITEMS(step(make<shape<1>>(0)), 3);
  CHECK(occurrences(step.describe(), "  exp ") == 1);
}

TEST_CASE("gradient: it is zero for what the loss doesn't depend on") {
  const auto [y, da, db] =
      with_gradients([](auto a, auto /*b*/) { return a; }, make<shape<1>>(5), make<shape<2>>(1, 2));
  CHECK_ITEMS(da, 1);
  CHECK_ITEMS(db, 0, 0);
}

TEST_CASE("gradient: an expression over parameters alone serves two programs") {
  const nn::parameter<shape<>> w(3);
  const auto penalty = w * w;
  for (int program_number = 0; program_number < 2; ++program_number) {
    CHECK_ITEMS(training(
                    tag{}, [&](auto x) { return gradient(x * w + penalty, w); }, options())(make<shape<>>(1)),
                7);
  }
}

TEST_CASE("gradient: one that nobody needs isn't computed") {
  const nn::conv2d<2, 3, 1> layer;
  auto step = training(
      tag{}, [&](auto x) { return gradient(sum(layer(x)), layer.bias); }, options());
  CHECK_ITEMS(step(tensor<float, shape<1, 2, 2, 2>>{}), 4, 4, 4);
  CHECK_FALSE(mentions(step.describe(), "conv"));
}

TEST_CASE("gradient: a share is added by the kernel that computes it") {
  const auto twice = [](auto x, auto w) {
    auto h = conv(x, w);
    auto loss = sum(tanh(conv(h, w))) + sum(exp(h));
    return std::tuple(gradient(loss, x), gradient(loss, w));
  };
  program_options chosen = options();
  chosen.merge = true;
  auto merged = training(tag{}, twice, chosen);
  chosen.merge = false;
  auto apart = training(tag{}, twice, chosen);
  const auto x = randn<float, shape<2, 4, 3, 3>>();
  const auto w = randn<float, shape<4, 4, 1, 1>>();
  CHECK(distance(array_of(std::get<0>(merged(x, w))).items, array_of(std::get<0>(apart(x, w))).items) <= 1e-5);
  CHECK(distance(array_of(std::get<1>(merged(x, w))).items, array_of(std::get<1>(apart(x, w))).items) <= 1e-5);
  CHECK(mentions(merged.describe(), "conv_input_gradient + add"));
  CHECK(mentions(merged.describe(), "conv_weight_gradient + add"));
  CHECK_FALSE(mentions(merged.describe(), "  add [2"));
  CHECK_FALSE(mentions(apart.describe(), "+ add"));
}

TEST_CASE("gradient: a chain of 2,000 steps needs no recursion") {
  auto step = training(
      tag{},
      [](auto x) {
        value h = x;
        for (int layer = 0; layer < 2000; ++layer) h = relu(h) + 1;
        return std::tuple(h, gradient(h, x));
      },
      options());
  const auto [y, dx] = step(make<shape<>>(1));
  CHECK_ITEMS(y, 2001);
  CHECK_ITEMS(dx, 1);
}

}  // namespace test
