#include "../support/op_check.hpp"

namespace test {

namespace {

auto loss_and_slope() {
  return training(
      tag{},
      [](auto logits, auto classes) {
        auto loss = cross_entropy(logits, classes);
        return std::tuple(loss, gradient(loss, logits));
      },
      options());
}

}  // namespace

TEST_CASE("cross_entropy: PyTorch's numbers") {
  check_op<any2, labels<any1>>("cross_entropy", [](auto x, auto y) { return cross_entropy(x, y); });
  check_op<any4, labels<any3>>("cross_entropy_pixels", [](auto x, auto y) { return cross_entropy(x, y); });
}

TEST_CASE("cross_entropy: it stays accurate for huge logits") {
  CHECK_ITEMS(cross_entropy(make<shape<1, 2>>(1e8, 1e8), make<shape<1>, std::uint8_t>(1)), std::log(2));
}

TEST_CASE("cross_entropy: ignored labels leave the divisor as well as the sum") {
  auto step = loss_and_slope();
  const auto zeros = make<shape<2, 2>>(0, 0, 0, 0);
  const auto [loss, slope] = step(zeros, make<shape<2>, std::int64_t>(0, -100));
  CHECK_ITEMS(loss, std::log(2));
  CHECK_ITEMS(slope, -0.5, 0.5, 0, 0);
  const auto [no_loss, no_slope] = step(zeros, make<shape<2>, std::int64_t>(-100, -100));
  CHECK_ITEMS(no_loss, nan);
  CHECK_ITEMS(no_slope, 0, 0, 0, 0);
  CHECK_ITEMS(cross_entropy(make<shape<2, 2>>(0, 0, 0, 9), make<shape<2>, std::uint8_t>(1, 0), {.ignore_index = 0}),
              std::log(2));
}

TEST_CASE("cross_entropy: a label out of range is an error") {
  auto step = loss_and_slope();
  const auto logits = to(tag{}, tensor<float, shape<2, 3>>{});
  CHECK_FAILS(data_error, "label 3 at position 1 is out of range for 3 classes",
              step(logits, make<shape<2>, std::int64_t>(0, 3)));
  CHECK_FAILS(data_error, "label -1 at position 0", step(logits, make<shape<2>, std::int64_t>(-1, 3)));
  CHECK_FAILS(data_error, "label 4294967296", step(logits, make<shape<2>, std::int64_t>(0, 4294967296)));
  CHECK_ITEMS(std::get<0>(step(logits, make<shape<2>, std::int64_t>(0, 2))), std::log(3));
}

}  // namespace test
