#include "../support/bytes.hpp"

namespace test {
namespace {

template <int Lanes, class Shape = any4>
using in_lanes = tensor<std::int8_t, Shape, backend::eigen_t, channels_blocked<Lanes>>;

template <int Lanes>
void check_convolution(int inputs, int outputs) {
  const auto x = random_bytes(extents{2, inputs, 7, 9});
  const auto w = random_bytes(extents{outputs, inputs, 3, 3});
  const auto side = random_bytes(extents{2, outputs, 4, 5});
  const tensor bias = randn<float, any1>(extents{outputs}) * 30;
  const auto layers = [&](auto a, auto b, auto c) {
    return std::tuple(
        int8_conv<std::int32_t, stride<2>, padding<1>>(a, b),
        int8_conv<std::int8_t, stride<2>, padding<1>>(a, b, 1e-3, bias),
        int8_conv<std::int8_t, stride<2>, padding<1>>(a, b, 1e-3, bias, c, {.side_scale = 0.7, .low = 0}),
        int8_conv<std::int8_t, stride<2>, padding<1>>(a, b, 1e-3, bias, c, {.zero_point = 3, .high = 20}));
  };
  auto run = inference(tag{}, layers, options());
  const auto [sums, bare, rectified, shifted] = run(in_lanes<Lanes>(x), in_lanes<Lanes>(w), in_lanes<Lanes>(side));
  static_assert(std::is_same_v<typename decltype(bare)::layout_type, channels_blocked<Lanes>>);
  const auto exact = [&](int zero_point) {
    return conv<stride<2>, padding<1>>(cast<double>(x) - zero_point, cast<double>(w));
  };
  const auto scaled = [&](int zero_point, double side_scale) {
    return tensor(exact(zero_point) * 1e-3 + cast<double>(unsqueeze<-1>(unsqueeze<-1>(bias))) +
                  cast<double>(side) * side_scale);
  };
  CHECK(steps_between(array_of(sums), array_of(exact(0))) == 0);
  CHECK(steps_between(array_of(bare), array_of(quantize(scaled(0, 0), 1))) <= 1);
  CHECK(steps_between(array_of(rectified), array_of(quantize(relu(scaled(0, 0.7)), 1))) <= 1);
  CHECK(steps_between(array_of(shifted), array_of(quantize(clamp(scaled(3, 1), -200, 20), 1))) <= 1);
  const std::string described = "x int8x" + std::to_string(Lanes) + " nchw_vect_c";
  CHECK_MESSAGE(occurrences(run.describe(), described) == (on_gpu ? 2 : 0), run.describe());
}

}  // namespace

TEST_CASE("channels_blocked: a block's channels are neighbours, and indices are as in any layout") {
  in_lanes<4, shape<1, 8, 2>> x{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  CHECK(std::ranges::equal(x.span(), std::array{0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15}));
  CHECK((x(0, 5, 1) == 11 && x(0, -1, 0) == 14 && x.extent(1) == 8 && x.extent(-1) == 2 && x.size() == 16));
  x(0, 0, 0) = 20;
  CHECK_ITEMS(sum<1>(cast<std::int32_t>(to(tag{}, x))), 76, 64);
  CHECK_FAILS(shape_error, "index 8 is outside axis 1", x(0, 8, 0));
  CHECK_FAILS(shape_error, "must leave no remainder", in_lanes<4>(extents{1, 6, 2, 2}));
  CHECK_FAILS(shape_error, "must leave no remainder", in_lanes<32>(random_bytes(extents{1, 8, 2, 2})));
}

TEST_CASE("channels_blocked: it converts to and from every layout, outside a program and inside") {
  manual_seed(0);
  const auto x = random_bytes(extents{3, 64, 5, 2});
  const tensor<std::int8_t, any4, tag, channels_blocked<32>> wide = to(tag{}, x);
  const tensor<std::int8_t, any4, tag, channels_blocked<4>> narrow = wide;
  const tensor<std::int8_t, any4, tag, channels_last> last = narrow;
  CHECK(array_of(last).items == array_of(x).items);
  CHECK(to(backend::eigen, wide)(2, 37, 3, 1) == x(2, 37, 3, 1));

  auto regroup = inference(
      tag{}, [](auto in) { return in_blocks<4>(max_pool<window<1>>(in)); }, options());
  in_lanes<4> out{extents{3, 64, 5, 2}};
  regroup.into(out, wide);
  CHECK(std::ranges::equal(out.span(), to(backend::eigen, narrow).span()));
}

TEST_CASE("channels_blocked: an erased program takes and gives it") {
  using blocks = in_lanes<4, shape<1, 8, 1>>;
  program<blocks(blocks)> rectify = inference(
      tag{},
      [](auto in) {
        static_assert(decltype(in)::lanes == 4);
        return in_blocks<4>(relu(in));
      },
      options());
  blocks x{1, -2, 3, -4, 5, -6, 7, -8};
  CHECK_ITEMS(rectify(x), 1, 0, 3, 0, 5, 0, 7, 0);
  CHECK_ITEMS(rectify(tensor<std::int8_t, shape<1, 8, 1>>(x)), 1, 0, 3, 0, 5, 0, 7, 0);
  rectify.into(x, x);
  CHECK_ITEMS(x, 1, 0, 3, 0, 5, 0, 7, 0);
}

TEST_CASE("channels_blocked: a convolution's sums are exact, and its rounded result is within a step") {
  manual_seed(0);
  check_convolution<4>(12, 20);
  check_convolution<32>(64, 32);
}

}  // namespace test
