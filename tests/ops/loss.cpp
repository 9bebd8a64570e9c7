#include "../support/op_check.hpp"

namespace test {

TEST_CASE("loss: PyTorch's numbers") {
  check_op<any2, any2>("mse_loss", [](auto x, auto y) { return mse_loss(x, y); });
  check_op<any2, any2>("l1_loss", [](auto x, auto y) { return l1_loss<reduction::sum>(x, y); });
  check_op<any2, any2>("huber_loss", [](auto x, auto y) { return huber_loss<reduction::none>(x, y, {.delta = 0.75}); });
  check_op<any2, any2>("binary_cross_entropy", [](auto x, auto y) { return binary_cross_entropy_with_logits(x, y); });
  check_op<any2, any2, any2, any1>("binary_cross_entropy_weighted", [](auto x, auto y, auto w, auto positive) {
    return binary_cross_entropy_with_logits(x, y, detach(w), detach(positive));
  });
  check_op<any2, any2>("kl_div", [](auto x, auto y) { return kl_div<reduction::batch_mean>(x, y); });
  check_op<any2, any2>("kl_div_logs",
                       [](auto x, auto y) { return kl_div<reduction::sum>(x, y, {.log_target = true}); });
}

TEST_CASE("loss: huge logits, zero targets and large 16-bit misses") {
  CHECK_ITEMS(
      binary_cross_entropy_with_logits<reduction::none>(make<shape<3>>(1e4, -1e4, 1e4), make<shape<3>>(1, 1, 0)), 0,
      1e4, 1e4);
  CHECK_ITEMS(kl_div<reduction::sum>(make<shape<2>>(-1, -2), make<shape<2>>(0, 1)), 2);
  CHECK_ITEMS(mse_loss(make<shape<1>, float16>(1000), make<shape<1>, float16>(0)), 1e6);
}

TEST_CASE("loss: a target is never broadcast") {
  const auto x = to(tag{}, tensor<float, any2>{extents{3, 3}});
  const auto target = to(tag{}, tensor<float, any2>{extents{3, 1}});
  CHECK_FAILS(shape_error, "the target must have the shape of the input", mse_loss(x, target).item());
  CHECK_FAILS(data_error, "delta must be more than zero", huber_loss(x, x, {.delta = 0}));
}

}  // namespace test
