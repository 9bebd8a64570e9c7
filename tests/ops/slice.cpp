#include "../support/op_check.hpp"

namespace test {

TEST_CASE("slice: PyTorch's numbers") {
  check_op<any4>("slice", [](auto x) { return slice<-1, -6, -1, 2>(slice<1, 1>(x)); });
  check_op<any4>("split", [](auto x) {
    const auto [a, b, c] = split<-1, 2, 4, 1>(x);
    return concat<-1>(b, a, a) + c;
  });
  check_op<any4, any4, any4>("concat", [](auto a, auto b, auto c) { return concat<1>(a, b, c); });
  check_op<any2, any2>("stack", [](auto a, auto b) { return stack<-2>(a, b); });
}

TEST_CASE("pad: PyTorch's numbers") {
  check_op<any4>("pad", [](auto x) { return pad<1, 2, -1, 3, 0, 1>(x, 1.5); });
  check_op<any4>("pad_reflect", [](auto x) { return pad<3, 1, 2, 3, pad_mode::reflect>(x); });
  check_op<any5>("pad_replicate", [](auto x) { return pad<pad_mode::replicate, 9, -1, 0, 2, 1, 1>(x); });
}

TEST_CASE("slice: static extents stay static, and parts may be empty or of any type") {
  const auto x = make<shape<5>, std::uint8_t>(1, 2, 3, 4, 5);
  static_assert(std::is_same_v<decltype(slice<0, -99, 99, 2>(x))::shape_type, shape<3>>);
  CHECK_ITEMS((concat<0>(slice<0, 3, 1>(x), slice<0, 3>(x), make<shape<1>>(0.5))), 4, 5, 0.5);
  CHECK_ITEMS((pad<2, 1, pad_mode::reflect>(x)), 3, 2, 1, 2, 3, 4, 5, 4);
  CHECK_ITEMS((pad<1, -4>(x, 9)), 9, 1);
  const auto open = to(tag{}, tensor<float, any1>{extents{4}});
  CHECK_FAILS(shape_error, "the sizes must add up", tensor(std::get<0>(split<0, 2, 3>(open))));
  CHECK_FAILS(shape_error, "must be less than the extent", tensor(pad<4, 0, pad_mode::reflect>(open)));
}

}  // namespace test
