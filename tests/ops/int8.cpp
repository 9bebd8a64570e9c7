#include "../support/bytes.hpp"

namespace test {
namespace {

using std::int32_t, std::int8_t, std::uint8_t;

/// Every sum is exact in `double`, where `conv` is held to PyTorch's numbers.
template <class T, class Shape, class... Options>
void check_sums(const extents& x_sizes, const extents& w_sizes, int zero_point, const char* on_the_gpu = "") {
  const auto x = random_bytes<T, Shape>(x_sizes);
  const auto w = random_bytes<int8_t, Shape>(w_sizes);
  const array exact = array_of(conv<Options...>(cast<double>(x) - zero_point, cast<double>(w)));
  auto sums = inference(
      tag{}, [&](auto a, auto b) { return int8_conv<int32_t, Options...>(a, b, {.zero_point = zero_point}); },
      options());
  const array found = array_of(sums(x, w));
  CHECK(found.extents == exact.extents);
  CHECK_MESSAGE(found.items == exact.items, sums.describe());
  if (on_gpu && options().conv.path == cudnn::conv_path::automatic) CHECK(mentions(sums.describe(), on_the_gpu));
}

}  // namespace

TEST_CASE("int8: the sums are those of plain integer loops, in either layout") {
  manual_seed(0);
  using image = shape<2, 20, 9, 11>;
  using filter = shape<70, 20, 3, 3>;
  const tensor<int8_t, image> x = random_bytes<int8_t, any4>(extents{2, 20, 9, 11});
  const tensor<int8_t, filter> w = random_bytes<int8_t, any4>(extents{70, 20, 3, 3});
  tensor<int32_t, shape<2, 70, 9, 11>> expected;
  for (int place = 0; place < expected.size(); ++place) {
    for (int term = 0; term < 20 * 9; ++term) {
      const int row = place / 11 % 9 + term / 3 % 3 - 1;
      const int column = place % 11 + term % 3 - 1;
      if (row < 0 || row >= 9 || column < 0 || column >= 11) continue;
      expected.data()[place] += x(place / (70 * 99), term / 9, row, column) * w.data()[place / 99 % 70 * 180 + term];
    }
  }
  const tensor<int8_t, image, backend::eigen_t, channels_last> x_last = x;
  const tensor<int8_t, filter, backend::eigen_t, channels_last> w_last = w;
  CHECK(array_of(int8_conv<int32_t, padding<1>>(to(tag{}, x), to(tag{}, w))).items == array_of(expected).items);
  CHECK(array_of(int8_conv<int32_t, padding<1>>(to(tag{}, x_last), to(tag{}, w_last))).items ==
        array_of(expected).items);
}

TEST_CASE("int8: the sums are exact for every option of a convolution") {
  manual_seed(0);
  for (const int channels : {1, 3, 16, 37}) {
    check_sums<int8_t, any4, stride<2>, padding<3>>(extents{2, channels, 31, 23}, extents{5 * channels, channels, 7, 5},
                                                    -3);
    check_sums<uint8_t, any4>(extents{3, channels, 40, 17}, extents{4 * channels, channels, 1, 1}, 200);
    check_sums<int8_t, any4, groups<3>, dilation<2, 40>, padding<2, 40>, flip_kernel>(extents{1, 3 * channels, 5, 9},
                                                                                      extents{9, channels, 2, 3}, 0);
  }
  check_sums<int8_t, any4, stride<2>, padding<3>>(extents{0, 2, 4, 4}, extents{2, 2, 1, 1}, 0);
  check_sums<uint8_t, any3, padding_same>(extents{2, 5, 700}, extents{33, 5, 4}, 128);
  check_sums<int8_t, any5, stride<2, 1, 3>, padding<1>>(extents{2, 6, 5, 4, 8}, extents{17, 6, 3, 2, 3}, 7);
}

TEST_CASE("int8: the sums are exact for the shapes that tensor cores take") {
  manual_seed(0);
  for (const int channels : {3, 16, 37, 160}) {
    for (const int side : {6, channels < 20 ? 190 : 7}) {
      check_sums<int8_t, any4, stride<2>, padding<3>>(extents{4, channels, side, side}, extents{72, channels, 3, 5}, 0,
                                                      "tiles");
    }
    check_sums<int8_t, any5, stride<2, 1, 3>, padding<1>>(extents{2, channels, 5, 4, 8}, extents{8, channels, 3, 2, 3},
                                                          0, "tiles");
  }
}

TEST_CASE("int8: no sum saturates at 16 bits, and padding holds the zero point") {
  using row = shape<1, 2>;
  CHECK_ITEMS(int8_linear<int32_t>(make<row, uint8_t>(255, 255), make<row, int8_t>(127, 127)), 64770);
  CHECK_ITEMS(int8_linear<int32_t>(make<row, int8_t>(-128, -128), make<row, int8_t>(-128, -128)), 32768);
  const auto grey = to(tag{}, full<uint8_t, shape<1, 1, 2, 2>>(128));
  const auto ones = to(tag{}, full<int8_t, shape<1, 1, 3, 3>>(1));
  CHECK_ITEMS((int8_conv<int32_t, padding<1>>(grey, ones, {.zero_point = 128})), 0, 0, 0, 0);
}

TEST_CASE("int8: scale, bias, side input and activation give the floating result to one step") {
  manual_seed(0);
  for (const int outputs : {5, 64, 96}) {
    const auto x = random_bytes<int8_t, any4>(extents{2, 32, 7, 9});
    const auto w = random_bytes<int8_t, any4>(extents{outputs, 32, 3, 3});
    const tensor scale = randn<float, any1>(extents{outputs}) * 1e-3;
    const tensor bias = randn<float, any1>(extents{outputs}) * 30;
    const auto side = random_bytes<int8_t, any4>(extents{2, outputs, 7, 9});
    const auto along_channels = [](const auto& each) { return cast<double>(unsqueeze<-1>(unsqueeze<-1>(each))); };
    const tensor plain =
        conv<padding<1>>(cast<double>(x), cast<double>(w)) * along_channels(scale) + along_channels(bias);
    const tensor summed = plain + cast<double>(side) * 0.7;
    auto run = inference(
        tag{},
        [&](auto a, auto b) {
          return std::tuple(int8_conv<int8_t, padding<1>>(a, w, scale, bias),
                            int8_conv<int8_t, padding<1>>(a, w, scale, bias, b, {.side_scale = 0.7, .low = 0}),
                            int8_conv<float, padding<1>>(a, w, scale, bias, b, {.side_scale = 0.7}),
                            int8_conv<float, padding<1>>(a, w, scale, bias, cast<float>(b),
                                                         {.side_scale = 0.7, .low = -9, .high = 200}));
        },
        options());
    const auto [bare, rectified, real, clipped] = run(x, side);
    if (on_gpu && outputs % 8 == 0 && options().conv.path != cudnn::conv_path::legacy) {
      CHECK_MESSAGE(
          occurrences(run.describe(), options().conv.path == cudnn::conv_path::graph ? "; engine " : "tiles of") == 4,
          run.describe());
    }
    CHECK(steps_between(array_of(bare), array_of(quantize(plain, 1))) <= 1);
    CHECK(steps_between(array_of(rectified), array_of(quantize(relu(summed), 1))) <= 1);
    CHECK(distance(array_of(real).items, array_of(summed).items) <= 1e-6);
    CHECK(distance(array_of(clipped).items, array_of(clamp(summed, -9, 200)).items) <= 1e-6);
  }
}

TEST_CASE("int8: a linear layer takes any leading axes") {
  manual_seed(0);
  for (const int rows : {1, 50}) {
    const auto x = random_bytes<uint8_t, any3>(extents{3, rows, 131});
    const auto w = random_bytes<int8_t, any2>(extents{77, 131});
    const auto each = randn<float, any1>(extents{77});
    const tensor exact = linear(cast<double>(x) - 9, cast<double>(w));
    CHECK(array_of(int8_linear<int32_t>(to(tag{}, x), to(tag{}, w), {.zero_point = 9})).items == array_of(exact).items);
    const tensor found =
        int8_linear<float>(to(tag{}, x), to(tag{}, w), to(tag{}, each), to(tag{}, each), {.zero_point = 9});
    CHECK(distance(array_of(found).items, array_of((exact + 1) * cast<double>(each)).items) <= 1e-6);
  }
}

TEST_CASE("int8: rounding takes ties to the even number and saturates, in every op") {
  const auto numbers = make<shape<8>>(0.5, 1.5, 2.5, -2.5, 300, -inf, 1e30, nan);
  CHECK_ITEMS(quantize(numbers, 1), 0, 2, 2, -2, 127, -128, 127, 0);
  CHECK_ITEMS(quantize<uint8_t>(numbers * 2, 2, 3), 3, 5, 5, 1, 255, 0, 255, 3);
  CHECK_ITEMS(dequantize(make<shape<2>, uint8_t>(0, 255), make<shape<2>>(2, 0.5), 3), -6, 126);
  CHECK_ITEMS(int8_add(make<shape<3>, int8_t>(1, 3, 100), 0.5, make<shape<3>, int8_t>(0, 0, 100), 1), 0, 2, 127);
  // Five copies fill whole vectors, and a part of one.
  const tensor bias = concat<0>(numbers, numbers, numbers, numbers, numbers);
  const tensor found = int8_linear<int8_t>(make<shape<1>, int8_t>(0), to(tag{}, tensor<int8_t, shape<40, 1>>{}),
                                           to(tag{}, full<float, shape<40>>(1)), bias);
  CHECK(array_of(found).items == array_of(quantize(bias, 1)).items);
}

TEST_CASE("int8: pooling gives the rounded floating result") {
  manual_seed(0);
  for (const int channels : {3, 24, 64}) {
    const auto x = to(tag{}, random_bytes<int8_t, any4>(extents{2, channels, 9, 8}));
    const auto y = to(tag{}, random_bytes<uint8_t, any3>(extents{2, channels, 9}));
    const auto largest = [](const auto& in) {
      return array_of(max_pool<window<3>, stride<2>, padding<1>, ceil_mode>(in)).items;
    };
    CHECK(largest(x) == largest(cast<float>(x)));
    CHECK(largest(y) == largest(cast<float>(y)));
  }
  const auto line = make<shape<1, 1, 4>, int8_t>(1, 2, -128, -125);
  CHECK_ITEMS(avg_pool<window<2>>(line), 2, -126);
  CHECK_ITEMS(global_avg_pool(line), -62);
}

TEST_CASE("int8: bad numbers and dynamic extents throw") {
  const auto x = make<shape<1, 2>, int8_t>(1, 2);
  const auto three = to(tag{}, tensor<float, any1>(extents{3}));
  CHECK_FAILS(data_error, "zero point 128", int8_linear<int32_t>(x, x, {.zero_point = 128}));
  CHECK_FAILS(data_error, "low must be at most high", int8_linear<float>(x, x, three, three, {.low = 1, .high = 0}));
  CHECK_FAILS(shape_error, "one element for each output channel", tensor(int8_linear<float>(x, x, three, three)));
  CHECK_FAILS(data_error, "above zero", quantize(three, 0));
}

}  // namespace test
