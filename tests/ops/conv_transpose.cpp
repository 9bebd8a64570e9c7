#include "../support/op_check.hpp"

namespace test {

TEST_CASE("conv_transpose: PyTorch's numbers") {
  check_op<any4, any4, any1>("conv_transpose",
                             [](auto x, auto w, auto b) { return conv_transpose<stride<2>>(x, w, b); });
  check_chain<any4, any4, any1>("conv_transpose_relu",
                                [](auto x, auto w, auto b) { return relu(conv_transpose<stride<2>>(x, w, b)); });
  check_op<any4, any4, any1>("conv_transpose_all_options", [](auto x, auto w, auto b) {
    return conv_transpose<stride<3, 2>, padding<1, 4>, output_padding<2, 1>, groups<2>, dilation<2, 3>, flip_kernel>(
        x, w, b);
  });
  check_op<any3, any3>("conv_transpose_1d",
                       [](auto x, auto w) { return conv_transpose<padding<3>, output_padding<2>, dilation<3>>(x, w); });
  check_op<any5, any5, any1>("conv_transpose_3d", [](auto x, auto w, auto b) {
    return conv_transpose<stride<2, 1, 3>, padding<1, 0, 2>, padding_end<0, 1, 1>>(x, w, b);
  });
}

TEST_CASE("conv_transpose: each group is a block of adjacent channels, also under a batch norm") {
  const auto y =
      conv_transpose<groups<2>>(make<shape<1, 4, 1>>(1, 10, 100, 1000), make<shape<4, 2, 1>>(1, 2, 3, 4, 5, 6, 7, 8));
  CHECK_ITEMS(y, 31, 42, 7500, 8600);
  const auto zeros = make<shape<4>>(0, 0, 0, 0);
  CHECK_ITEMS(batch_norm(y, zeros, zeros + 1, make<shape<4>>(1, 2, 3, 4), zeros, {.eps = 0}), 31, 84, 22500, 34400);
}

TEST_CASE("conv_transpose: output padding gives cells that hold real sums") {
  const auto x = make<shape<1, 1, 2>>(1, 10);
  const auto w = make<shape<1, 1, 3>>(1, 2, 3);
  CHECK_ITEMS((conv_transpose<stride<2>, padding<1>, output_padding<1>>(x, w)), 2, 13, 20, 30);
  CHECK_ITEMS(conv_transpose<padding_same>(x, w), 12, 23);
}

}  // namespace test
