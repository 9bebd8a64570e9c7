#include "../support/op_check.hpp"

namespace test {

TEST_CASE("arithmetic: PyTorch's numbers") {
  check_op<any3, any2>("add", [](auto a, auto b) { return a + b; });
  check_op<any3, any2>("subtract", [](auto a, auto b) { return a - b; });
  check_op<any3, any2>("multiply", [](auto a, auto b) { return a * b; });
  check_op<any3, any2>("divide", [](auto a, auto b) { return a / exp(b); });
  check_op<any3, any2>("chain", [](auto a, auto b) { return (2 - tanh(-a * b + 1)) / 3 * a; });
}

TEST_CASE("arithmetic: a broadcast operand's gradient is summed back to its shape") {
  const auto [y, da, db] =
      with_gradients([](auto a, auto b) { return a + b; }, make<shape<2, 1>>(1, 2), make<shape<1, 3>>(10, 20, 30));
  CHECK_ITEMS(y, 11, 21, 31, 12, 22, 32);
  CHECK_ITEMS(da, 3, 3);
  CHECK_ITEMS(db, 2, 2, 2);
}

TEST_CASE("arithmetic: types promote as in PyTorch") {
  const auto bytes = make<shape<2>, std::uint8_t>(255, 3);
  const auto whole = make<shape<2>, std::int32_t>(-7, 2);
  static_assert(std::is_same_v<decltype(bytes + 1)::value_type, std::uint8_t>);
  static_assert(std::is_same_v<decltype(bytes * 0.5)::value_type, float>);
  static_assert(std::is_same_v<decltype(whole / 2)::value_type, float>);
  static_assert(std::is_same_v<decltype(whole + bytes)::value_type, std::int32_t>);
  static_assert(std::is_same_v<decltype(bytes + cast<std::int8_t>(whole))::value_type, std::int32_t>);
  CHECK_ITEMS(bytes + 1, 0, 4);
  CHECK_ITEMS(whole / 2, -3.5, 1);
  CHECK_ITEMS(bytes / 256, 255 / 256.0, 3 / 256.0);
  CHECK_ITEMS(765 / bytes, 3, 255);
  CHECK_ITEMS(whole + bytes, 248, 5);
  CHECK_ITEMS(cast<std::int32_t>(make<shape<2>>(-1.9, 2.9)), -1, 2);
  CHECK_ITEMS(cast<bool>(whole - 2), 1, 0);
}

TEST_CASE("arithmetic: a gradient passes through a cast") {
  const auto [y, dx] = with_gradients([](auto x) { return cast<double>(x) * 3; }, make<shape<2>>(1, 2));
  CHECK_ITEMS(y, 3, 6);
  CHECK_ITEMS(dx, 3, 3);
}

TEST_CASE("arithmetic: a chain is one kernel") {
  auto chain = inference(
      tag{}, [](auto a, auto b) { return tanh(a * b + 1) / (exp(-a) + relu(b)); }, options());
  CHECK_ITEMS(chain(make<shape<2>>(0, 0), make<shape<>>(3)), std::tanh(1) / 4, std::tanh(1) / 4);
  CHECK(mentions(chain.describe(), ": 1 steps") == options().merge);
}

TEST_CASE("arithmetic: dynamic extents that don't broadcast throw the compiler's sentence") {
  const auto a = to(tag{}, tensor<float, any1>{extents{3}});
  const auto b = to(tag{}, tensor<float, any1>{extents{4}});
  CHECK_FAILS(shape_error, "must be equal or 1: 3 == 4 is false (given [3] and [4])", tensor(a + b));
  CHECK_FAILS(shape_error, "must be equal or 1: 3 == 4", inference(tag{}, [](auto x, auto y) { return x + y; })(a, b));
}

}  // namespace test
