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

TEST_CASE("maths: each result has six digits of its own, however small it is") {
  std::vector<float> points{0, inf, -inf, nan};
  for (int step = -1500; step <= 200; ++step) {
    for (const float sign : {-1.0F, 1.0F}) points.push_back(sign * std::exp2(static_cast<float>(step) / 23));
  }
  const auto x = to(tag{}, view(points));
  // Rounding x^2 costs an exponential of it that much.
  const auto check = [&](const char* name, const auto& y, double (*exact)(double), double steepness = 0) {
    const std::vector<double> found = array_of(y).items;
    for (std::size_t place = 0; place < points.size(); ++place) {
      const double at = points[place];
      const double expected = static_cast<float>(exact(at));
      if (std::abs(expected) < 1e-36 && std::abs(found[place]) < 1e-36) continue;
      const double tolerance = 1e-6 + (std::abs(at) < 20 ? steepness * at * at : 0);
      CHECK_MESSAGE(distance({found[place]}, {expected}) <= tolerance, std::string(name), " of ", at);
    }
  };
  check("expm1", expm1(x), &std::expm1);
  check("log1p", log1p(x), &std::log1p);
  check("erf", erf(x), &std::erf);
  check(
      "gelu", gelu(x), [](double at) { return at * std::erfc(-at / std::numbers::sqrt2) / 2; }, 2e-7);
  check("softplus", softplus(x), [](double at) { return at > 20 ? at : std::log1p(std::exp(at)); });
  CHECK_ITEMS(sin(make<shape<4>>(1e-20, 1e9, inf, nan)), 1e-20, std::sin(1e9), nan, nan);
  CHECK_ITEMS(cos(make<shape<3>>(0, 1e9, inf)), 1, std::cos(1e9), nan);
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
