#include <numeric>

#include "../support/op_check.hpp"

namespace test {

TEST_CASE("conv: PyTorch's numbers") {
  check_op<any4, any4, any1>("conv", [](auto x, auto w, auto b) { return conv<padding<1>>(x, w, b); });
  check_op<shape<2, 4, 9, 6>, shape<8, 4, 3, 2>, shape<8>>("conv_static",
                                                           [](auto x, auto w, auto b) { return relu(conv(x, w, b)); });
  check_op<any4, any4, any1>("conv_all_options", [](auto x, auto w, auto b) {
    return conv<groups<2>, dilation<2, 3>, stride<3, 2>, padding<1, 4>>(x, w, b);
  });
  check_op<any4, any4, any1>("conv_same_flipped",
                             [](auto x, auto w, auto b) { return conv<padding_same, flip_kernel>(x, w, b); });
  check_op<any3, any3>("conv_1d", [](auto x, auto w) { return conv<stride<2>, groups<3>>(x, w); });
  check_op<any5, any5, any1>("conv_3d",
                             [](auto x, auto w, auto b) { return conv<stride<2, 1, 3>, padding<1, 0, 2>>(x, w, b); });
}

TEST_CASE("conv: merged with its neighbours, it still gives PyTorch's numbers") {
  check_chain<any4, any4>("residual", [](auto x, auto w) {
    auto h = relu(conv<padding_same>(x, w)) + x;
    return conv<padding_same>(h, w) + h;
  });
  check_chain<any4, any4, any1>(
      "pooled", [](auto x, auto w, auto b) { return max_pool<window<3>, stride<2>>(relu(conv(x, w, b))); });
}

TEST_CASE("conv: same padding puts the extra cell at the end") {
  const auto [y, dx, dw] = with_gradients([](auto x, auto w) { return conv<padding_same>(x, w); },
                                          make<shape<1, 1, 3>>(1, 2, 3), make<shape<1, 1, 2>>(1, 10));
  CHECK_ITEMS(y, 21, 32, 3);
  CHECK_ITEMS(dx, 1, 11, 11);
  CHECK_ITEMS(dw, 6, 5);
}

TEST_CASE("conv: cells that the stride leaves over get zero gradient") {
  const auto [y, dx, dw] = with_gradients([](auto x, auto w) { return conv<stride<3>>(x, w); },
                                          make<shape<1, 1, 7>>(1, 2, 3, 4, 5, 6, 7), make<shape<1, 1, 2>>(1, 10));
  CHECK_ITEMS(y, 21, 54);
  CHECK_ITEMS(dx, 1, 10, 0, 1, 10, 0, 0);
}

TEST_CASE("conv: a strided view gives the results of its dense copy") {
  std::vector<float> numbers(18);
  std::iota(numbers.begin(), numbers.end(), 1.0F);
  auto apply = inference(
      tag{}, [](auto x, auto w) { return conv(x, w); }, options());
  CHECK_ITEMS(
      apply(view<shape<1, 2, 3, 3>>(numbers.data()), view<shape<2, 2, 2, 2>>(numbers.data(), strides{4, 8, 2, 1})), 548,
      600, 704, 756, 788, 872, 1040, 1124);
}

TEST_CASE("conv: relu merged into it passes NaN on") {
  for (const bool tf32 : {false, true}) {
    program_options chosen = options();
    chosen.tf32 = tf32;
    auto layer = inference(
        tag{}, [](auto x, auto w, auto b) { return relu(conv<padding<1>>(x, w, b)); }, chosen);
    for (const int channels : {1, 32, 128}) {
      tensor<float, any4> x{extents{16, channels, 14, 14}};
      x(3, 0, 5, 5) = nan;
      const auto y =
          layer(x, full<float, any4>(1, extents{channels, channels, 3, 3}), full<float, any1>(-1, extents{channels}));
      CHECK(std::isnan(y(3, channels - 1, 5, 5)));
      CHECK(y(4, 0, 5, 5) == 0);
    }
    CHECK(occurrences(layer.describe(), "conv + relu") == (chosen.merge ? 3 : 0));
  }
}

TEST_CASE("conv: float is full single precision") {
  tensor<float, shape<64, 64, 1, 1>> identity;
  for (int channel = 0; channel < 64; ++channel) identity(channel, channel, 0, 0) = 1;
  const auto y = inference(
      tag{}, [](auto x, auto w) { return conv(x, w); }, options())(full<float, shape<8, 64, 16, 16>>(1 + 0x1p-12),
                                                                   identity);
  CHECK(array_of(y).items == std::vector(131072, 1.000244140625));
}

TEST_CASE("conv: an empty batch gives zero gradients") {
  const auto [y, dx, dw, db] =
      with_gradients([](auto x, auto w, auto b) { return conv(x, w, b); }, tensor<float, shape<dynamic, 1, 3, 3>>{},
                     tensor<float, shape<2, 1, 1, 1>>{1, 2}, tensor<float, shape<2>>{3, 4});
  CHECK(y.size() == 0);
  CHECK_ITEMS(dw, 0, 0);
  CHECK_ITEMS(db, 0, 0);
}

TEST_CASE("conv: a wrong dynamic extent throws") {
  auto apply = inference(
      tag{}, [](auto x, auto w) { return conv(x, w); }, options());
  const tensor<float, any4> w{extents{4, 3, 5, 5}};
  CHECK_FAILS(shape_error, "input channels: 2 == 3", apply(tensor<float, any4>{extents{1, 2, 8, 8}}, w));
  CHECK_FAILS(shape_error, "dilated window: 4 >= 5", apply(tensor<float, any4>{extents{1, 3, 8, 4}}, w));
}

TEST_CASE("conv: on the CPU, the gradients' long sums don't stall") {
  const auto slopes = [](auto x, auto w, auto b) {
    auto loss = mean(conv(x, w, b));
    return std::tuple(gradient(loss, w), gradient(loss, b));
  };
  auto step = training(backend::eigen, slopes, {.threads = 1});
  for (const extents& sizes : {extents{1, 1, 1, 48'000}, extents{1, 1, 1, 20'000'000}, extents{250, 1, 224, 224}}) {
    const auto [dw, db] =
        step(full<float, any4>(1, sizes), tensor<float, shape<1, 1, 1, 1>>{1}, tensor<float, shape<1>>{0});
    CHECK(distance({dw.item(), db.item()}, {1, 1}) <= 1e-4);
  }
}

TEST_CASE("conv: unequal padding and depthwise give PyTorch's numbers") {
  check_op<any4, any4, any1>("conv_uneven", [](auto x, auto w, auto b) {
    return conv<stride<2, 1>, padding<3, 0>, padding_end<1, 2>>(x, w, b);
  });
  check_op<any4, any4, any1>("conv_depthwise",
                             [](auto x, auto w, auto b) { return conv<stride<2>, padding<1>, groups<24>>(x, w, b); });
}

TEST_CASE("conv: long rows, 1 x 1 filters and padding wider than the filter give PyTorch's numbers") {
  check_chain<any3, any3, any1>("conv_depthwise_1d",
                                [](auto x, auto w, auto b) { return conv<dilation<3>, groups<32>>(x, w, b); });
  check_chain<any3, any3, any1>("conv_dilated_1d",
                                [](auto x, auto w, auto b) { return conv<dilation<40>, padding<40>>(x, w, b); });
  check_chain<any4, any4, any1>("conv_odd_padding",
                                [](auto x, auto w, auto b) { return conv<padding<0, 3>>(x, w, b); });
  check_chain<any4, any4, any1>("conv_pointwise", [](auto x, auto w, auto b) { return conv(x, w, b); });
}

}  // namespace test
