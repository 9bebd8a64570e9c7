#include "../support/op_check.hpp"

namespace test {

TEST_CASE("lrn: PyTorch's numbers") {
  check_op<any4>("lrn", [](auto x) { return lrn<5>(x, {.alpha = 0.8, .beta = 0.6, .k = 1.5}); });
  check_op<any3>("lrn_even", [](auto x) { return lrn<4>(x, {.alpha = 2, .beta = 1}); });
  check_op<any4>("lrn_within_channel",
                 [](auto x) { return lrn_within_channel<3>(x, {.alpha = 0.8, .beta = 0.6, .k = 1.5}); });
}

TEST_CASE("lrn: alpha is divided by the size, and an even window reaches towards the lower channels") {
  CHECK_ITEMS(lrn<2>(make<shape<1, 3, 1>>(1, 2, 3), {.alpha = 2, .beta = 1}), 1.0 / 2, 1.0 / 3, 3.0 / 14);
}

TEST_CASE("lrn: no extent is limited by a launch grid") {
  CHECK_ITEMS(mean(lrn<3>(to(tag{}, full<float, shape<70000, 1>>(1)), {.alpha = 3, .beta = 1})), 0.5);
  CHECK_ITEMS(mean(lrn<3>(to(tag{}, full<float, shape<1, 1, 70000>>(1)), {.alpha = 3, .beta = 1})), 0.5);
}

}  // namespace test
