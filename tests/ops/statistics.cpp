#include "../support/op_check.hpp"

namespace test {

TEST_CASE("cumsum, cumprod and prod: PyTorch's numbers") {
  check_op<any3>("cumsum_middle", [](auto x) { return cumsum<1>(x); });
  check_op<any2>("cumsum_last", [](auto x) { return cumsum<-1>(x); });
  check_op<any3>("cumprod", [](auto x) { return cumprod<1>(x); });
  check_op<any3>("prod", [](auto x) { return prod<0, 2, keep_dims>(x); });
  check_op<any3>("prod_all", [](auto x) { return prod(x); });
  CHECK_ITEMS(cumsum<0>(make<shape<3>, std::uint8_t>(200, 200, 1)), 200, 400, 401);
  CHECK_ITEMS(cumprod<0>(make<shape<3>, std::int8_t>(100, -100, 2)), 100, -10000, -20000);
  CHECK_ITEMS(prod<0>(to(tag{}, tensor<float, shape<0, 2>>{})), 1, 1);
  CHECK(select<0>(cumsum<0>(make<shape<>>(0) + full<float>(1, 1 << 25)), -1).item() == 1 << 25);
}

TEST_CASE("logsumexp, stddev and norms: PyTorch's numbers") {
  check_op<any4>("logsumexp", [](auto x) { return logsumexp<1, 3>(x); });
  check_op<any4>("std", [](auto x) { return tenon::std<1, 2, keep_dims>(x); });
  check_op<any4>("norm", [](auto x) { return norm<0, 3>(x); });
  check_op<any4>("norm_p", [](auto x) { return norm(x, 3); });
  check_op<any4>("normalize", [](auto x) { return normalize(x); });
  check_op<any4>("normalize_p", [](auto x) { return normalize<-1>(x, {.p = 1}); });
}

TEST_CASE("logsumexp, stddev and norms: infinities, and gradients at zero") {
  CHECK_ITEMS(logsumexp<1>(make<shape<4, 2>>(-inf, -inf, inf, 0, 1e30, 0, nan, 0)), -inf, inf, 1e30, nan);
  const auto flat = [](auto x) { return norm(x) + norm(x, 0.5) + stddev(x); };
  CHECK_ITEMS(std::get<1>(with_gradients(flat, make<shape<2>>(0, 0))), 0, 0);
  CHECK_ITEMS(normalize<0>(make<shape<2>>(0, 0)), 0, 0);
  CHECK_ITEMS(norm(make<shape<2>, float16>(3000, 4000)), 5000);
  CHECK_FAILS(data_error, "p must be finite and above zero", norm(make<shape<1>>(1), inf));
}

TEST_CASE("any and all") {
  const auto x = make<shape<3, 2>>(0, 0, nan, 0, 1, -2);
  CHECK_ITEMS(any<1>(x), 0, 1, 1);
  CHECK_ITEMS(all<1>(x), 0, 0, 1);
  const auto none = to(tag{}, tensor<bool, shape<0>>{});
  CHECK((all(none) & !any(none)).item());
}

TEST_CASE("sort: PyTorch's numbers, with equals in their order and NaN as the largest") {
  check_op<any3>("sort", [](auto x) { return sort<1>(x, {.descending = true}).first; });
  const auto x = to(tag{}, tensor_of<float, any3>(reference("argsort/x")));
  CHECK(array_of(argsort<1>(x)).items == reference("argsort/up").items);
  CHECK(array_of(argsort<1>(cast<std::int32_t>(x) - 25, {.descending = true})).items ==
        reference("argsort/down").items);
  CHECK(array_of(searchsorted(sort(select<1>(select<0>(x, 0), 0)).first, x)).items ==
        reference("searchsorted/left").items);
  CHECK(array_of(searchsorted(sort(transpose(x)).first, transpose(x), {.right = true})).items ==
        reference("searchsorted/right").items);
  CHECK_ITEMS(argsort(make<shape<6>>(0., -nan, -0., inf, -1, -inf)), 5, 4, 0, 2, 3, 1);
}

TEST_CASE("remainders and bits: PyTorch's numbers") {
  check_op<any2, any2>("remainder", [](auto a, auto b) { return a % b; });
  check_op<any2>("floor_divide", [](auto x) { return floor_divide(x, 0.75) * x; });
  const auto a = to(tag{}, tensor_of<std::int32_t, any1>(reference("whole/a")));
  const auto b = to(tag{}, tensor_of<std::int64_t, any1>(reference("whole/b")));
  const auto all_ops = [](auto x, auto y) {
    return stack<0>(x % y, floor_divide(x, y), x & y, x | y, x ^ y, ~x, x << (y & 7), x >> (y & 7));
  };
  CHECK(array_of(inference(tag{}, all_ops, options())(a, b)).items == reference("whole/all").items);
  const auto lowest = make<shape<1>, std::int64_t>(std::numeric_limits<std::int64_t>::lowest());
  CHECK_ITEMS((concat<0>(lowest % -1, floor_divide(lowest, -1) - lowest, lowest >> 64, lowest << -1)), 0, 0, -1, 0);
  CHECK_ITEMS((~make<shape<2>, bool>(true, false)), 0, 1);
  CHECK_ITEMS(floor_divide(make<shape<1>>(1), 0.1), 9);
  CHECK_FAILS(data_error, "divided by zero", a % 0);
  CHECK_FAILS(data_error, "divisor at position 1 must not be zero",
              tensor(floor_divide(7, make<shape<2>, std::int32_t>(1, 0))));
}

}  // namespace test
