#include "../support/op_check.hpp"

namespace test {

TEST_CASE("maths: PyTorch's numbers") {
  check_op<any2>("exp", [](auto x) { return exp(x); });
  check_op<any2>("log", [](auto x) { return log(x); });
  check_op<any2>("log2", [](auto x) { return log2(x); });
  check_op<any2>("log10", [](auto x) { return log10(x); });
  check_op<any2>("log1p", [](auto x) { return log1p(x); });
  check_op<any2>("expm1", [](auto x) { return expm1(x); });
  check_op<any2>("sqrt", [](auto x) { return sqrt(x); });
  check_op<any2>("rsqrt", [](auto x) { return rsqrt(x); });
  check_op<any2>("reciprocal", [](auto x) { return reciprocal(x); });
  check_op<any2>("square", [](auto x) { return square(x); });
  check_op<any2>("erf", [](auto x) { return erf(x); });
  check_op<any2>("sin", [](auto x) { return sin(x); });
  check_op<any2>("cos", [](auto x) { return cos(x); });
  check_op<any2>("tan", [](auto x) { return tan(x); });
  check_op<any2>("asin", [](auto x) { return asin(x); });
  check_op<any2>("acos", [](auto x) { return acos(x); });
  check_op<any2>("atan", [](auto x) { return atan(x); });
  check_op<any2>("sinh", [](auto x) { return sinh(x); });
  check_op<any2>("cosh", [](auto x) { return cosh(x); });
  check_op<any2>("abs", [](auto x) { return abs(x); });
  check_op<any2>("floor", [](auto x) { return floor(x); });
  check_op<any2>("ceil", [](auto x) { return ceil(x); });
  check_op<any2>("round", [](auto x) { return round(x); });
  check_op<any2>("trunc", [](auto x) { return trunc(x); });
  check_op<any2>("sign", [](auto x) { return sign(x); });
  check_op<any3, any2>("pow", [](auto a, auto b) { return pow(a, b); });
  check_op<any2>("pow_number", [](auto x) { return pow(x, 3); });
  check_op<any3, any2>("atan2", [](auto a, auto b) { return atan2(a, b); });
}

TEST_CASE("maths: ties, zeros and integers") {
  CHECK_ITEMS(round(make<shape<4>>(0.5, 1.5, 2.5, -2.5)), 0, 2, 2, -2);
  CHECK_ITEMS(abs(make<shape<3>, std::int32_t>(-3, 0, 4)), 3, 0, 4);
  CHECK_ITEMS(sign(make<shape<4>>(-2, 0, 3, nan)), -1, 0, 1, 0);
  CHECK_ITEMS(sqrt(make<shape<4>>(0, inf, -1, 4)), 0, inf, nan, 2);
  CHECK(tensor(sqrt(make<shape<>>(0x1p-140))).item() == 0x1p-70F);
  CHECK_ITEMS(rsqrt(make<shape<2>>(0, inf)), inf, 0);
  const auto [y, dbase, dexponent] =
      with_gradients([](auto a, auto b) { return pow(a, b); }, make<shape<2>>(0, 0), make<shape<2>>(0, 2));
  CHECK_ITEMS(y, 1, 0);
  CHECK_ITEMS(dbase, 0, 0);
  CHECK_ITEMS(dexponent, 0, 0);
}

}  // namespace test
