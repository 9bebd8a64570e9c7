#include "../support/op_check.hpp"

namespace test {

TEST_CASE("compare: PyTorch's numbers") {
  check_op<any3, any2>("maximum", [](auto a, auto b) { return maximum(a, b); });
  check_op<any3, any2>("minimum", [](auto a, auto b) { return minimum(a, b); });
  check_op<any2>("clamp", [](auto x) { return clamp(x, -0.5, 1.25); });
  check_op<any3, any2, any1>("clamp_tensors", [](auto x, auto low, auto high) { return clamp(x, low, high); });
  check_op<any3, any2>("where", [](auto a, auto b) { return where(a > b, a * 2, b); });
}

TEST_CASE("compare: each relation, with NaN") {
  const auto x = make<shape<4>>(1, 2, 3, nan);
  static_assert(std::is_same_v<decltype(x < 2)::value_type, bool>);
  CHECK_ITEMS(x < 2, 1, 0, 0, 0);
  CHECK_ITEMS(x <= 2, 1, 1, 0, 0);
  CHECK_ITEMS(2 > x, 1, 0, 0, 0);
  CHECK_ITEMS(x >= 2, 0, 1, 1, 0);
  CHECK_ITEMS(x == 2, 0, 1, 0, 0);
  CHECK_ITEMS(x != 2, 1, 0, 1, 1);
  CHECK_ITEMS((x > 1) & (x < 3), 0, 1, 0, 0);
  CHECK_ITEMS((x < 3) | (x > 1), 1, 1, 1, 0);
  CHECK_ITEMS((x < 3) ^ (x > 1), 1, 0, 1, 0);
  CHECK_ITEMS(!isnan(x), 1, 1, 1, 0);
  CHECK_ITEMS(isfinite(make<shape<3>>(3e38, -inf, nan)), 1, 0, 0);
  CHECK_ITEMS(maximum(x, 2), 2, 2, 3, nan);
  CHECK_ITEMS(minimum(2, x), 1, 2, 2, nan);
  CHECK_ITEMS(clamp(x, 1.5, 2), 1.5, 2, 2, nan);
  CHECK_ITEMS(where(x > 1, 0.5, -1), -1, 0.5, 0.5, -1);
}

TEST_CASE("compare: a number is not cut to fit integers, and is rounded like a 16-bit tensor") {
  CHECK_ITEMS((make<shape<2>, std::uint8_t>(44, 255) < 300), 1, 1);
  CHECK_ITEMS((make<shape<2>, std::int32_t>(2, 3) > 2.5), 0, 1);
  CHECK_ITEMS((make<shape<2>, float16>(0.1, 0.2) == 0.1), 1, 0);
}

TEST_CASE("compare: gradients at ties") {
  const auto [y, da, db] =
      with_gradients([](auto a, auto b) { return maximum(a, b); }, make<shape<3>>(1, 2, 3), make<shape<>>(2));
  CHECK_ITEMS(da, 0, 0.5, 1);
  CHECK_ITEMS(db, 1.5);
  CHECK_ITEMS(std::get<1>(with_gradients([](auto x) { return clamp(x, 1, 2); }, make<shape<4>>(0, 1, 2, 3))), 0, 1, 1,
              0);
}

TEST_CASE("compare: a number that may be the result must fit the element type") {
  const auto x = make<shape<2>, std::uint8_t>(1, 200);
  CHECK_ITEMS(clamp(x, 2, 255), 2, 200);
  CHECK_ITEMS(minimum(x, 300.0), 1, 200);
  CHECK_FAILS(data_error, "clamp: the number is outside the range", clamp(x, 0, 300));
  CHECK_FAILS(data_error, "maximum: the number is outside the range", maximum(x, -1));
  CHECK_FAILS(data_error, "where: the number is outside the range", where(x > 1, x, 256));
  CHECK_FAILS(data_error, "pad: the number is outside the range", (pad<1, 0>(x, -inf)));
  constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();
  CHECK(amax(pad<1, 0>(cast<std::int64_t>(x), largest)).item() == largest);
}

}  // namespace test
