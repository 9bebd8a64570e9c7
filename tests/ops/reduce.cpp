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
  for (const placing how : {placing::row_major, placing::channels_last, placing::gapped}) {
    const auto [middle, last, all] = search(placed<float, any4>(reference("argmax/x"), how).viewed());
    CHECK(array_of(middle).items == reference("argmax/1").items);
    CHECK(array_of(last).items == reference("argmax/last").items);
    CHECK(array_of(all).items == reference("argmax/all").items);
  }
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
  CHECK_FAILS(shape_error, "argmax: there must be an element", tensor(argmax<0>(none)));
}

}  // namespace test
