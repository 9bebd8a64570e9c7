#include "../support/op_check.hpp"

namespace test {

namespace {

/// Applies f to a number in every lane of a vector and in the tail. Gives the value and the slope, which all must
/// share.
template <class Function>
std::vector<double> everywhere(Function f, float number) {
  const auto [y, dx] = with_gradients(f, to(tag{}, full<float, shape<35>>(number)));
  const std::vector<double> values = array_of(y).items;
  const std::vector<double> slopes = array_of(dx).items;
  CHECK(distance(values, std::vector(35, values[0])) == 0);
  CHECK(distance(slopes, std::vector(35, slopes[0])) == 0);
  return {values[0], slopes[0]};
}

}  // namespace

TEST_CASE("activation: PyTorch's numbers") {
  check_op<any2>("relu", [](auto x) { return relu(x); });
  check_op<any2>("tanh", [](auto x) { return tanh(x); });
  check_op<any2>("sigmoid", [](auto x) { return sigmoid(x); });
  check_op<any2>("relu6", [](auto x) { return relu6(x); });
  check_op<any2>("hardswish", [](auto x) { return hardswish(x); });
  check_op<any2>("hardsigmoid", [](auto x) { return hardsigmoid(x); });
  check_op<any2>("silu", [](auto x) { return silu(x); });
  check_op<any2>("gelu", [](auto x) { return gelu(x); });
  check_op<any2>("gelu_tanh", [](auto x) { return gelu_tanh(x); });
  check_op<any2>("leaky_relu", [](auto x) { return leaky_relu(x, 0.2); });
  check_op<any2>("clipped_relu", [](auto x) { return clipped_relu(x, 1.75); });
  check_op<any2>("elu", [](auto x) { return elu(x, 0.7); });
  check_op<any2>("softplus", [](auto x) { return softplus(x, {.beta = 2, .threshold = 9}); });
  check_op<any4, any1>("prelu", [](auto x, auto w) { return prelu(x, w); });
}

TEST_CASE("activation: values and gradients stay finite for large inputs") {
  for (const float large : {100.0F, 1e30F, inf}) {
    for (const float sign : {-1.0F, 1.0F}) {
      CHECK(distance(everywhere([](auto x) { return tanh(x); }, sign * large), {sign, 0}) <= 1e-6);
      CHECK(distance(everywhere([](auto x) { return sigmoid(x); }, sign * large), {sign > 0 ? 1.0 : 0.0, 0}) <= 1e-6);
    }
  }
}

TEST_CASE("activation: far out, the smooth ones are ReLU") {
  for (const float x : {-1e30F, -200.0F, 200.0F, 1e30F}) {
    const std::vector<double> expected{x > 0 ? x : 0, x > 0 ? 1.0 : 0.0};
    for (const std::vector<double>& found :
         {everywhere([](auto in) { return softplus(in); }, x), everywhere([](auto in) { return gelu(in); }, x),
          everywhere([](auto in) { return gelu_tanh(in); }, x), everywhere([](auto in) { return silu(in); }, x)}) {
      CHECK(distance({found[0]}, {expected[0]}) <= 1e-6);
      CHECK(distance({found[1]}, {expected[1]}) <= 1e-6);
    }
  }
}

TEST_CASE("activation: a clipped ReLU is flat at its ceiling, even one that 16 bits round down") {
  const auto [y, dx] = with_gradients([](auto x) { return clipped_relu(x, 0.7); }, make<shape<3>, bfloat16>(0, 0.5, 3));
  CHECK_ITEMS(y, 0, 0.5, 0.69921875);
  CHECK_ITEMS(dx, 0, 1, 0);
}

TEST_CASE("activation: the ends of the range") {
  CHECK_ITEMS(exp(make<shape<5>>(-inf, -200, 0, 200, nan)), 0, 0, 1, inf, nan);
  CHECK(tensor(exp(make<shape<>>(-inf))).item() == 0);
  CHECK_ITEMS(log(make<shape<6>>(0, -1, 1e-42, 1, inf, nan)), -inf, nan, std::log(double{1e-42F}), 0, inf, nan);
  CHECK_ITEMS(tanh(make<shape<2>>(nan, 1e-20)), nan, 1e-20);
  CHECK_ITEMS(sigmoid(make<shape<2>>(nan, 0)), nan, 0.5);
}

TEST_CASE("activation: relu passes NaN on, and its gradient at 0 is 0") {
  const auto [y, dx] = with_gradients([](auto x) { return relu(x); }, make<shape<4>>(nan, 0, -1, 1));
  CHECK_ITEMS(y, nan, 0, 0, 1);
  CHECK_ITEMS(dx, 1, 0, 0, 1);
}

}  // namespace test
