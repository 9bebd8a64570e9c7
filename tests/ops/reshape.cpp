#include "../support/op_check.hpp"

namespace test {

TEST_CASE("reshape: PyTorch's numbers") {
  check_op<shape<2, 3, 5, 7>>("reshape", [](auto x) { return reshape<7, -1, 3>(x); });
  check_op<any4>("flatten", [](auto x) { return flatten(x); });
  check_op<any4>("transpose", [](auto x) { return flatten<0, 1>(transpose<1, 3>(x)); });
}

TEST_CASE("reshape: static extents stay static") {
  const tensor<float, shape<dynamic, 4, 5>> x{extents{3}};
  static_assert(std::is_same_v<decltype(flatten(x))::shape_type, shape<dynamic, 20>>);
  static_assert(std::is_same_v<decltype(transpose(x))::shape_type, shape<dynamic, 5, 4>>);
  CHECK_FAILS(shape_error, "reshape: the number of elements must stay the same: 60 == 40", tensor(reshape<2, 20>(x)));
}

TEST_CASE("reshape: no gradient flows through detach") {
  const auto [y, dx] = with_gradients([](auto x) { return x * detach(x); }, make<shape<2>>(3, 4));
  CHECK_ITEMS(y, 9, 16);
  CHECK_ITEMS(dx, 3, 4);
}

TEST_CASE("reshape: permuting and squeezing give PyTorch's numbers") {
  check_op<any4>("permute", [](auto x) { return flatten<-2>(unsqueeze<1>(permute<2, 0, -1, 1>(x))); });
  check_op<any4>("squeeze", [](auto x) { return unflatten<0, 2, -1>(squeeze<0, 2>(x)); });
  check_op<any4>("pixel_shuffle", [](auto x) { return pixel_shuffle<3>(x); });
}

TEST_CASE("expand: it gives PyTorch's numbers") {
  check_op<any3>("expand", [](auto x) { return expand<1, -1>(x, x); });
}

}  // namespace test
