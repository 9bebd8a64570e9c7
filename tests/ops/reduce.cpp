#include "../support/op_check.hpp"

namespace test {

TEST_CASE("reduce: PyTorch's numbers") {
  check_op<any4>("sum_all", [](auto x) { return sum(x); });
  check_op<any4>("sum_apart", [](auto x) { return sum<0, 2>(x); });
  check_op<any4>("sum_last_kept", [](auto x) { return sum<-1, keep_dims>(x); });
  check_op<any4>("mean_all", [](auto x) { return mean(x); });
  check_op<any4>("mean_middle", [](auto x) { return mean<2, 1>(x); });
}

TEST_CASE("reduce: argmax gives PyTorch's indices, among many ties") {
  auto search = inference(
      tag{}, [](auto x) { return std::tuple(argmax<1>(x), argmax<-1>(x), argmax(x)); }, options());
  const auto check = [](const auto& x) {
    CHECK(array_of(argmax<1>(x)).items == reference("argmax/1").items);
    CHECK(array_of(argmax<-1>(x)).items == reference("argmax/last").items);
    CHECK(array_of(argmax(x)).items == reference("argmax/all").items);
    CHECK(array_of(argmin<1, 3>(x)).items == reference("argmin/apart").items);
  };
  const auto x = to(tag{}, tensor_of<float, any4>(reference("argmax/x")));
  check(x);
  check(tensor<float, any4, tag, channels_last>(x));
}

TEST_CASE("reduce: for argmax the first NaN beats any number") {
  CHECK_ITEMS(argmax<1>(make<shape<2, 4>>(1, nan, inf, nan, -inf, -inf, -inf, -inf)), 1, 0);
}

TEST_CASE("reduce: a long float sum doesn't stall along any axis") {
  constexpr std::int64_t count = (1 << 25) + 64;
  const auto ones = to(tag{}, full<float, shape<count, 2>>(1));
  CHECK_ITEMS(sum(ones), 2.0 * count);
  CHECK_ITEMS(sum<0>(ones), count, count);
  CHECK_ITEMS(mean<1>(reshape<2, -1>(ones)), 1, 1);
  CHECK_ITEMS(mean(sum<0>(reshape<-1, 32>(ones * 0.1F))), count / 16.0 * 0.1F);
}

TEST_CASE("reduce: integers sum to int64") {
  const auto total = sum(make<shape<3>, std::int32_t>(2'000'000'000, 2'000'000'000, 1));
  static_assert(std::is_same_v<decltype(total.item()), std::int64_t>);
  CHECK(total.item() == 4'000'000'001);
}

TEST_CASE("reduce: over nothing") {
  const auto none = to(tag{}, tensor<float, shape<dynamic, 2>>{});
  CHECK_ITEMS(sum<0>(none), 0, 0);
  CHECK_ITEMS(mean(none), nan);
  CHECK(tensor(sum<1>(none)).size() == 0);
  CHECK_FAILS(shape_error, "arg forms: there must be an element", tensor(argmax<0>(none)));
}

TEST_CASE("reduce: variance and extremes give PyTorch's numbers") {
  check_op<any4>("var_all", [](auto x) { return var(x); });
  check_op<any4>("var_apart", [](auto x) { return var<0, 3, keep_dims>(x, {.correction = 0}); });
  check_op<any4>("max_apart", [](auto x) { return max<0, 2>(x); });
  check_op<any4>("min_last_kept", [](auto x) { return min<-1, keep_dims>(x); });
}

TEST_CASE("reduce: equals share the gradient of a maximum, and NaN beats any number") {
  CHECK_ITEMS(std::get<1>(with_gradients([](auto x) { return amax(x); }, make<shape<2, 2>>(1, 2, 2, 2))), 0, 1.0 / 3,
              1.0 / 3, 1.0 / 3);
  CHECK_ITEMS(amin<1>(make<shape<2, 2>>(1, nan, -inf, 2)), nan, -inf);
  CHECK(amax(make<shape<2>, std::int64_t>(std::int64_t{1} << 60, (std::int64_t{1} << 60) + 1)).item() ==
        (std::int64_t{1} << 60) + 1);
  CHECK_ITEMS(var(make<shape<1>>(3)), nan);
}

}  // namespace test
