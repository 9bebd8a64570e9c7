// Tenon's own convolution kernels, and cuDNN's merged ones, give what the CPU's plain steps give.

#include "../support/gpu_check.hpp"

namespace test {
namespace {

/// The three passes of `f`, with a second use of x whose gradient is added to the convolution's.
template <class T, class Function, class X, class Weight>
std::string check_passes(Function f, const X& x, const Weight& w) {
  const auto dy =
      coarse<typename X::shape_type>(extents(array_of(inference(backend::eigen, f, plainly)(x, w)).extents));
  const auto passes = [&](auto in, auto weight, auto slope) {
    auto y = f(in, weight);
    auto loss = sum(y * slope) + sum(in * detach(in));
    return std::tuple(y, gradient(loss, in), gradient(loss, weight));
  };
  auto step = training(tag{}, passes);
  const auto [y, dx, dw] = step(tensor(cast<T>(x)), tensor(cast<T>(w)), tensor(cast<T>(dy)));
  const auto [true_y, true_dx, true_dw] = training(backend::eigen, passes, plainly)(x, w, dy);
  INFO(step.describe());
  CHECK(distance(array_of(y).items, array_of(true_y).items) <= rounding<T>);
  CHECK(distance(array_of(dx).items, array_of(true_dx).items) <= rounding<T>);
  CHECK(distance(array_of(dw).items, array_of(true_dw).items) <= rounding<T>);
  return step.describe();
}

}  // namespace

TEST_CASE("tiles: every shape of tile does the whole tail, and NaN reaches only its own windows") {
  const pretending before_hopper;
  using layer = tiled_layer;
  manual_seed(0);
  for (const layer& each :
       {layer{1, 8, 1, 8, 3, "32 channels and 2 warps"}, layer{2, 24, 5, 40, 1, "32 channels and 1 warp"},
        layer{3, 32, 9, 72, 3, "32 channels and 4 warps"}, layer{1, 136, 7, 24, 3, "32 channels and 8 warps"},
        layer{5, 16, 91, 88, 1, "64 channels and 1 warp"}, layer{2, 3, 11, 16, 5, "32 channels and 2 warps"},
        layer{4, 5, 101, 48, 2, "64 channels and 1 warp"}}) {
    const auto [x, w, bias, other] = each.operands();
    const std::string plan = check_forward<float16>({}, block_end, x, w, bias, other);
    CHECK_MESSAGE(occurrences(plan, "  conv + batch_norm + add + relu6 [") == 1, plan);
    CHECK_MESSAGE(mentions(plan, std::string("; tiles of ") + each.kernel), plan);
    for (const cudnn::conv_path path : {cudnn::conv_path::graph, cudnn::conv_path::legacy}) {
      CHECK_FALSE(mentions(check_forward<float16>({.conv = {.path = path}}, block_end, x, w, bias, other), "tiles"));
    }
    check_forward<float16>({.autotune = true}, block_end, x, w, bias, other);
  }
}

TEST_CASE("tiles: they take any window over one to three axes") {
  const pretending before_hopper;
  manual_seed(0);
  const auto line = [](auto x, auto w) {
    return conv<dilation<3>, stride<2>, padding<4>, padding_end<1>, flip_kernel>(x, w);
  };
  const auto volume = [](auto x, auto w) { return relu(conv<stride<2, 1, 3>, padding<1, 0, 2>>(x, w)); };
  for (const int inputs : {16, 3}) {
    CHECK(mentions(
        check_forward<bfloat16>({}, line, coarse<any3>(extents{3, inputs, 41}), coarse<any3>(extents{8, inputs, 4})),
        "tiles"));
    CHECK(mentions(check_forward<bfloat16>({}, volume, coarse<any5>(extents{2, inputs, 5, 4, 7}),
                                           coarse<any5>(extents{16, inputs, 3, 2, 4})),
                   "tiles"));
  }
}

TEST_CASE("tiles: few channels are loaded in pairs where rows allow it, and NaN beside a window stays out of it") {
  const pretending before_hopper;
  manual_seed(0);
  const auto stem = [](auto x, auto w) { return conv<stride<2>, padding<3>>(x, w); };
  for (const int width : {20, 21}) {
    for (const int inputs : {1, 2, 3}) {
      for (const int window : {4, 7}) {
        auto x = coarse(extents{2, inputs, 9, width});
        x(0, 0, 1, 6) = x(1, inputs - 1, 8, 12) = x(1, 0, 0, 3) = nan;
        check_forward<bfloat16>({}, stem, x, coarse(extents{8, inputs, 2, window}));
      }
    }
  }
}

TEST_CASE("tiles: an input gradient with a stride of 1 is such a convolution too") {
  const pretending before_hopper;
  manual_seed(0);
  const auto uneven = [](auto x, auto w) { return conv<dilation<1, 2>, padding<3, 1>, padding_end<0, 2>>(x, w); };
  for (const int outputs : {24, 5}) {
    const std::string plan =
        check_passes<bfloat16>(uneven, coarse(extents{3, 16, 7, 9}), coarse(extents{outputs, 16, 3, 2}));
    CHECK_MESSAGE(occurrences(plan, "; tiles of") == (outputs == 24 ? 2 : 1), plan);
  }
}

TEST_CASE("tiles: float takes them only with TF32") {
  const pretending before_hopper;
  manual_seed(0);
  const auto x = coarse(extents{2, 12, 5, 6});
  const auto w = coarse(extents{40, 12, 3, 3});
  for (const bool tf32 : {false, true}) {
    const auto layer = [](auto in, auto weight) { return relu(conv<padding<1>>(in, weight)); };
    CHECK(mentions(check_forward<float>({.tf32 = tf32}, layer, x, w), "tiles") == tf32);
  }
}

TEST_CASE("tiles: a weight gradient with few weights, over any window, added to another, and with NaN") {
  const auto check = [](auto f, auto x, const auto& w) {
    const auto passes = [&](auto in, auto weight) {
      return gradient(sum(f(in, weight) * f(where(in == in, in, 0), detach(weight))) + sum(f(in * in, weight)), weight);
    };
    for (const bool with_nan : {false, true}) {
      if (with_nan) x.span()[x.span().size() - 1] = nan;
      const array expected = array_of(training(backend::eigen, passes, plainly)(x, w));
      auto single = training(tag{}, passes, {.tf32 = true, .deterministic = true});
      auto half = training(tag{}, passes, {.deterministic = true});
      CHECK(distance(array_of(single(x, w)).items, expected.items) <= 2e-3);
      CHECK(distance(array_of(half(tensor(cast<float16>(x)), tensor(cast<float16>(w)))).items, expected.items) <= 4e-3);
      CHECK(occurrences(single.describe() + half.describe(), "tiles over parts of the pixels") == 4);
    }
  };
  manual_seed(0);
  const auto padded = [](auto x, auto w) { return conv<padding<1>>(x, w); };
  check(padded, coarse(extents{1, 8, 1, 1}), coarse(extents{8, 8, 3, 3}));
  check(padded, coarse(extents{9, 24, 31, 29}), coarse(extents{72, 24, 3, 3}));
  check([](auto x, auto w) { return conv<stride<2, 3>, dilation<2, 1>, padding<0, 2>, flip_kernel>(x, w); },
        coarse(extents{3, 16, 19, 23}), coarse(extents{40, 16, 2, 5}));
  check([](auto x, auto w) { return conv<stride<2>, padding<3>, padding_end<1>>(x, w); },
        coarse<any3>(extents{5, 40, 77}), coarse<any3>(extents{16, 40, 4}));
}

TEST_CASE("small products: single pixels with odd channels get the whole tail") {
  const auto squeeze = [](auto x, auto w, auto each, auto other) {
    return relu6(batch_norm(conv(x, w, each), each, exp(cast<float>(each)), each, each) + other);
  };
  for (const int images : {1, 3}) {
    auto x = coarse(extents{images, 301, 1, 1});
    if (images > 1) x(1, 300, 0, 0) = nan;
    const std::string plan = check_forward<float16>({}, squeeze, x, coarse(extents{27, 301, 1, 1}),
                                                    coarse<any1>(extents{27}), coarse(extents{images, 27, 1, 1}));
    CHECK_MESSAGE(mentions(plan, "a warp for each output"), plan);
  }
}

TEST_CASE("pixel blocks: the weight gradient over few channels, for sizes that the stride divides and others") {
  manual_seed(0);
  const auto stem = [](auto x, auto w) { return conv<stride<2, 3>, padding<3, 1>>(x, w); };
  for (const int side : {12, 13, 17}) {
    auto x = coarse(extents{2, 3, side, side + 2});
    if (side == 17) x(1, 2, 16, 18) = nan;
    const std::string plan = check_passes<bfloat16>(stem, x, coarse(extents{16, 3, 7, 4}));
    CHECK_MESSAGE(occurrences(plan, "pixel blocks") == 1, plan);
  }
}

TEST_CASE("channelwise: depthwise and one-channel convolutions, in every pass") {
  manual_seed(0);
  const auto same = [](auto x, auto w) { return conv<padding<1>, groups<72>>(x, w); };
  const auto halving = [](auto x, auto w) { return conv<stride<2>, padding<1, 0>, groups<12>, flip_kernel>(x, w); };
  const auto single = [](auto x, auto w) { return conv<padding<0, 2>>(x, w); };
  const auto w = coarse<shape<72, 1, 3, 3>>();
  for (const int side : {3, 8, 45}) {
    auto x = coarse(extents{3, 72, side, side + 1});
    x(2, 70, side - 1, 1) = nan;
    CHECK(occurrences(check_passes<float>(same, x, w), "channel by channel") == 3);
    CHECK(occurrences(
              check_passes<bfloat16>(halving, coarse(extents{2, 12, side, side + 3}), coarse<shape<12, 1, 3, 2>>()),
              "channel by channel") == 3);
    CHECK(occurrences(check_passes<float>(single, coarse(extents{2, 1, side, side}), coarse<shape<8, 1, 2, 3>>()),
                      "channel by channel") == 2);
    const auto ending = [&](auto in, auto weight, auto each) {
      return relu6(batch_norm(same(in, weight), each, exp(each), each * 9, each) + in);
    };
    const std::string plan = check_forward<float>({}, ending, x, w, coarse<any1>(extents{72}));
    CHECK_MESSAGE((mentions(plan, "conv + batch_norm + add + relu6 [") && mentions(plan, "channel by channel")), plan);
    const auto gated = [&](auto in, auto weight) {
      value y = same(in, weight);
      return concat<0>(silu(y) * in, y);
    };
    const auto active = [&](auto in, auto weight) { return silu(same(in, weight)) * in; };
    check_forward<float>({}, gated, x, w);
    CHECK(mentions(check_forward<float>({}, active, x, w), "  conv + silu + multiply ["));
  }
}

TEST_CASE("channelwise: any window, over one to three axes") {
  manual_seed(0);
  const auto check_window = [&]<class T, class Shape, class... Options>(T /*type*/, Shape /*rank*/, const extents& x,
                                                                        const extents& w, Options... /*options*/) {
    const auto depthwise = [](auto in, auto weight) { return conv<Options...>(in, weight); };
    const std::string plan = check_passes<T>(depthwise, coarse<Shape>(x), coarse<Shape>(w));
    CHECK_MESSAGE(occurrences(plan, "channel by channel") == 3, plan);
  };
  check_window(float16{}, any4{}, extents{9, 96, 29, 31}, extents{96, 1, 7, 7}, padding<3>{}, groups<96>{});
  check_window(float{}, any4{}, extents{2, 7, 23, 20}, extents{7, 1, 5, 13}, stride<2, 3>{}, dilation<2, 1>{},
               padding<4, 1>{}, groups<7>{});
  check_window(bfloat16{}, any3{}, extents{3, 10, 100}, extents{10, 1, 31}, padding<15>{}, groups<10>{});
  check_window(float{}, any5{}, extents{2, 6, 5, 7, 9}, extents{6, 1, 3, 2, 3}, stride<2, 1, 2>{}, groups<6>{});
}

TEST_CASE("products and small groups: whichever candidate is the fastest is right") {
  manual_seed(0);
  const auto grouped = [](auto x, auto w) { return conv<padding<1>, groups<16>>(x, w); };
  const auto plain = [](auto x, auto w) { return conv<>(x, w); };
  const auto patches = [](auto x, auto w) { return conv<stride<4>>(x, w); };
  check_passes<bfloat16>(grouped, coarse(extents{4, 64, 19, 21}), coarse(extents{64, 4, 3, 3}));
  check_passes<bfloat16>(grouped, coarse(extents{4, 16, 39, 41}), coarse(extents{48, 1, 3, 3}));
  check_passes<float>(plain, coarse(extents{4, 136, 19, 21}), coarse(extents{200, 136, 1, 1}));
  check_passes<bfloat16>(patches, coarse(extents{4, 3, 97, 130}), coarse(extents{96, 3, 4, 4}));
}

}  // namespace test
