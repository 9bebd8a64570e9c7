#include "../support/op_check.hpp"

namespace test {

TEST_CASE("flip, roll and repeat: PyTorch's numbers") {
  check_op<any4>("flip", [](auto x) { return flip<1, -1>(x); });
  check_op<any4>("roll", [](auto x) { return roll<1, 3>(x, -23, extent_of<3>(x) / 2); });
  check_op<any2>("repeat", [](auto x) { return repeat<2, 1, 3>(x); });
  check_op<any4>("repeat_interleave", [](auto x) { return repeat_interleave<-2>(x, 3); });
  check_op<any3>("repeat_counts", [](auto x) {
    return repeat_interleave<1>(x, tensor<std::int32_t, shape<3>>{2, 0, 3}, 5);
  });
  const auto x = make<shape<2>, bool>(true, false);
  CHECK_FAILS(data_error, "must be the size that was given",
              tensor(repeat_interleave<0>(x, make<shape<2>, std::int32_t>(1, 1), 3)));
  CHECK_FAILS(data_error, "the count is -1", tensor(repeat_interleave<0>(x, make<shape<2>, std::int32_t>(-1, 2), 2)));
}

TEST_CASE("unfold and fold: PyTorch's numbers") {
  check_op<any4>("unfold", [](auto x) { return unfold<window<3, 2>, dilation<1, 2>, padding<1>, stride<2, 1>>(x); });
  check_op<any4>("unfold_axis", [](auto x) { return unfold<1, 3, 2>(x); });
  check_op<any3>("fold", [](auto x) { return fold<window<3>, padding<1>, stride<2>, output_size<5, 6>>(x); });
  CHECK_ITEMS(fold<window<2>>(unfold<window<2>>(make<shape<1, 1, 3>>(1, 2, 3)), 3), 1, 4, 3);
}

}  // namespace test
