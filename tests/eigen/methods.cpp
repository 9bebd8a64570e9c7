// Which of the CPU's kernels a convolution takes, and what they promise.

#include "../support/op_check.hpp"

namespace test {
namespace {

/// The output and all gradients of a 3 x 3 convolution, in one list, and the plan.
template <class T>
auto three_passes(const program_options& chosen, const auto& x, const auto& w, const auto& b) {
  auto step = training(
      backend::eigen,
      [](auto in, auto weight, auto bias) {
        auto y = conv<padding<1>>(in, weight, bias);
        auto loss = sum(y * y);
        return std::tuple(y, gradient(loss, in), gradient(loss, weight), gradient(loss, bias));
      },
      chosen);
  const auto [y, dx, dw, db] = step(cast<T>(x), cast<T>(w), cast<T>(b));
  return std::pair(std::vector{array_of(y).items, array_of(dx).items, array_of(dw).items, array_of(db).items},
                   step.describe());
}

/// A convolution in groups is one without, whose other weights are zeros. The input's gradient is added to another.
/// It fills in the channels of the extents.
template <int Groups, class Shape, class... Options>
void check_groups(extents image, extents window) {
  const auto passes = [](auto convolved, auto x, auto w, auto b) {
    auto y = convolved(x, w, b);
    auto loss = sum(y * y) + sum(x * x);
    return std::tuple(y, gradient(loss, x), gradient(loss, b), gradient(loss, w));
  };
  const auto grouped = [](auto... each) { return conv<groups<Groups>, Options...>(each...); };
  const auto dense = [](auto... each) { return conv<Options...>(each...); };
  const auto arrays = [](const auto&... y) { return std::vector{array_of(y).items...}; };
  auto step = training(backend::eigen, [&](auto... each) { return passes(grouped, each...); }, {.threads = 3});
  auto exact = training(backend::eigen, [&](auto... each) { return passes(dense, each...); });
  for (const std::int64_t each : {1, 2, 4, 8, 16}) {
    image[1] = window[0] = Groups * (window[1] = each);
    const auto x = randn<float, Shape>(image);
    const auto w = randn<float, Shape>(window);
    const auto b = randn<float, any1>(extents{window[0]});
    window[1] = window[0];
    tensor<double, Shape> all{window};
    const std::int64_t row = w.size() / window[0];
    const auto place_in_all = [&](std::int64_t place) {
      return (place / row * Groups + place / row / each) * row + place % row;
    };
    for (std::int64_t place = 0; place < w.size(); ++place) all.data()[place_in_all(place)] = w.data()[place];
    const auto found = std::apply(arrays, step(x, w, b));
    auto expected = std::apply(arrays, exact(tensor(cast<double>(x)), all, tensor(cast<double>(b))));
    for (std::int64_t place = 0; place < w.size(); ++place)
      expected[3].data()[place] = expected[3].data()[place_in_all(place)];
    expected[3].resize(found[3].size());
    for (std::size_t pass = 0; pass < found.size(); ++pass)
      CHECK_MESSAGE(distance(found[pass], expected[pass]) <= 1e-5, "pass ", pass, " with groups of ", each);
  }
  CHECK(mentions(step.describe(), "channel by channel"));
}

}  // namespace

TEST_CASE("narrow groups: any window, stride and number of channels, in all passes") {
  manual_seed(0);
  check_groups<3, any4, padding<1>>(extents{2, 0, 9, 19}, extents{0, 0, 3, 3});
  check_groups<3, any4, padding<1>>(extents{2, 0, 40, 7}, extents{0, 0, 2, 1});
  check_groups<3, any4, padding<1>>(extents{2, 0, 3, 290}, extents{0, 0, 1, 8});
  check_groups<19, any4, stride<2>, padding<2, 5>>(extents{2, 0, 6, 21}, extents{0, 0, 2, 7});
  check_groups<19, any4, stride<2>, padding<2, 5>>(extents{2, 0, 3, 4}, extents{0, 0, 5, 5});
  check_groups<5, any5, stride<1, 2, 3>, dilation<2>, padding<3>, flip_kernel>(extents{2, 0, 3, 4, 40},
                                                                               extents{0, 0, 3, 2, 4});
  check_groups<7, any3, stride<2>, dilation<2>, padding<4>>(extents{2, 0, 61}, extents{0, 0, 5});
  check_groups<7, any3, stride<2>, dilation<2>, padding<4>>(extents{2, 0, 161}, extents{0, 0, 71});
}

TEST_CASE("narrow groups: they end in the whole epilogue, and NaN stays in its group and its windows") {
  manual_seed(0);
  const auto block = [](auto x, auto w, auto each) {
    auto y = relu6(batch_norm(conv<padding<1>, groups<11>>(x, w), each, exp(each), each, each) + x);
    return silu(conv<stride<2>, padding<1>, groups<11>>(y, w, each));
  };
  auto fused = inference(backend::eigen, block);
  auto plain = inference(backend::eigen, block, {.merge = false});
  auto slopes = training(backend::eigen, [](auto x, auto w) { return gradient(sum(conv<groups<11>>(x, w)), w); });
  for (const int each : {1, 4}) {
    auto x = randn<float, any4>(extents{3, 11 * each, 30, 27});
    const auto w = randn<float, any4>(extents{11 * each, each, 3, 3});
    const auto factors = randn<float, any1>(extents{11 * each});
    x(1, each, 0, 26) = nan;
    const array found = array_of(fused(x, w, factors));
    CHECK(distance(found.items, array_of(plain(x, w, factors)).items) <= 1e-5);
    const auto count_nan = [](const array& all) {
      return std::ranges::count_if(all.items, [](double y) { return std::isnan(y); });
    };
    CHECK(count_nan(found) == 4 * each);
    CHECK(count_nan(array_of(slopes(x, w))) == each);
  }
  CHECK(mentions(fused.describe(), "conv + batch_norm + add + relu6 ["));
  CHECK(mentions(fused.describe(), "conv + silu ["));
}

TEST_CASE("Winograd: in three axes it takes the planes as channels, and an outlier stays in its windows") {
  manual_seed(0);
  const auto passes = [](auto x, auto w) {
    auto y = conv<padding<2, 1, 1>, dilation<2, 1, 1>>(x, w);
    return std::tuple(y, gradient(sum(y * y), x));
  };
  auto step = training(backend::eigen, passes);
  auto exact = training(backend::eigen, passes);
  for (const int planes : {1, 3}) {
    auto x = randn<float, any5>(extents{2, 32, 5, 17, 14});
    auto w = randn<float, any5>(extents{48, 32, planes, 3, 3});
    const auto [y, dx] = step(x, w);
    const auto [true_y, true_dx] = exact(tensor(cast<double>(x)), tensor(cast<double>(w)));
    CHECK(distance(array_of(y).items, array_of(true_y).items) <= 1e-5);
    CHECK(distance(array_of(dx).items, array_of(true_dx).items) <= 1e-5);
    x(1, 3, 4, 5, 1) = 1e20F;
    const auto beside = [](const auto& all) { return array_of(slice<4, 3, to_end>(all)).items; };
    CHECK(distance(beside(std::get<0>(step(x, w))), beside(true_y)) <= 1e-5);
    // With zeros in the filter, the direct method takes the whole layer.
    x(1, 3, 4, 5, 1) = w(0, 0, 0, 0, 0) = w(0, 0, 0, 0, 1) = 0;
    CHECK(distance(array_of(std::get<1>(step(x, w))).items,
                   array_of(std::get<1>(exact(tensor(cast<double>(x)), tensor(cast<double>(w))))).items) <= 1e-5);
  }
  CHECK(occurrences(step.describe(), "Winograd") == 4);
}

TEST_CASE("logarithms and angles: no element depends on its neighbours") {
  manual_seed(0);
  const tensor x = rand<float, shape<500, 2>>() * 20;
  tensor mixed = x;
  for (int row = 0; row < 500; ++row) mixed(row, 1) = row % 2 == 0 ? 0 : 4;
  const auto firsts = [](const auto& a) {
    const tensor all = stack<0>(tensor(log(a)), tensor(log2(a)), tensor(log10(a)), tensor(atan2(a, a * a)));
    return array_of(slice<2, 0, 1>(all)).items;
  };
  CHECK(firsts(x) == firsts(mixed));
}

TEST_CASE("memory: a step writes over an input that is done with, but only cell on cell") {
  manual_seed(0);
  const auto turned = [](auto a, auto b) { return a + transpose(softmax<1>(b)); };
  for (const bool merge : {true, false}) {
    for (const int side : {8, 300}) {
      const auto a = randn<float, any2>(extents{side, side});
      CHECK(array_of(inference(backend::eigen, turned, {.merge = merge})(a, a)).items ==
            array_of(inference(backend::eigen, turned, {.check_finite = true})(a, a)).items);
    }
  }
  auto run = inference(backend::eigen, [](auto a) { return argmax<1>(exp(softmax<1>(a))); });
  run.prepare(tensor<float, shape<100, 100>>{});
  const std::string plan = run.describe();
  CHECK_MESSAGE(std::stol(plan.substr(plan.find("arena of ") + 9)) < 60'000, plan);
}

TEST_CASE("logarithms: a power of the base gives its exponent") {
  tensor<float, any1> twos{extents{40}};
  tensor<float, any1> tens{extents{40}};
  for (int place = 0; place < 40; ++place)
    twos(place) = std::exp2(static_cast<float>(place)), tens(place) = static_cast<float>(std::pow(10.0, place % 11));
  const tensor places = cast<float>(arange(40));
  CHECK(array_of(log2(twos)).items == array_of(places).items);
  CHECK(array_of(log10(tens)).items == array_of(places % 11).items);
}

TEST_CASE("Winograd: it keeps five digits in all three passes, and gives the same bits on any number of threads") {
  struct layer {
    int batch, inputs, outputs, high, wide;
    const char* method;
  };
  manual_seed(0);
  for (const auto& [batch, inputs, outputs, high, wide, method] :
       {layer{1, 256, 128, 7, 7, "Winograd 2 x 2"}, layer{1, 128, 144, 14, 15, "Winograd 4 x 4"},
        layer{6, 32, 48, 31, 26, "Winograd 4 x 4"}, layer{3, 96, 80, 30, 30, "Winograd 4 x 4"},
        layer{1, 64, 64, 3, 3, "direct"}, layer{4, 33, 32, 16, 16, "direct"}}) {
    const int channels = inputs;
    CAPTURE(channels);
    const tensor x = relu(randn<float, any4>(extents{batch, inputs, high, wide}));
    const auto w = randn<float, any4>(extents{outputs, inputs, 3, 3});
    const auto b = randn<float, any1>(extents{outputs});
    const auto [exact, exact_plan] = three_passes<double>({}, x, w, b);
    const auto [found, plan] = three_passes<float>({.threads = 1, .deterministic = true}, x, w, b);
    CHECK(occurrences(plan, method) == 3);
    CHECK(occurrences(exact_plan, "direct") == 3);
    CHECK(occurrences(three_passes<float>({.winograd = false}, x, w, b).second, "direct") == 3);
    for (const int threads : {2, 7}) {
      CHECK(three_passes<float>({.threads = threads, .deterministic = true}, x, w, b).first == found);
      const auto shared = three_passes<float>({.threads = threads}, x, w, b).first;
      for (std::size_t pass = 0; pass < exact.size(); ++pass) CHECK(distance(shared[pass], exact[pass]) <= 1e-5);
    }
  }
}

TEST_CASE("Winograd: the gradients' long sums don't stall") {
  const auto x = full<float, any4>(0.1F, extents{2, 16, 500, 500});
  const auto w = full<float, any4>(0.1F, extents{32, 16, 3, 3});
  const auto b = full<float, any1>(0.1F, extents{32});
  const auto [found, plan] = three_passes<float>({.threads = 1}, x, w, b);
  const auto direct = three_passes<float>({.winograd = false}, x, w, b).first;
  CHECK(occurrences(plan, "Winograd") == 3);
  CHECK(distance(found[2], direct[2]) <= 1e-5);
  CHECK(distance(found[3], direct[3]) <= 1e-5);
}

TEST_CASE("direct convolution: of a wide dilation, only the cells under the taps are copied") {
  manual_seed(0);
  const auto x = randn<float, shape<1, 64, 21, 23>>();
  const auto w = randn<float, shape<5, 64, 3, 3>>();
  // All taps but the middle one lie in the padding.
  const auto passes = [](auto wide, const auto& in, const auto& weight) {
    auto loss = sum(wide * wide);
    return std::tuple(wide, gradient(loss, in), sum<2, 3>(gradient(loss, weight)));
  };
  auto step =
      training(backend::eigen,
               [&](auto in, auto weight) { return passes(conv<padding<300>, dilation<300>>(in, weight), in, weight); },
               {.threads = 1});
  const auto [y, dx, dw] = step(x, w);
  const auto [plain_y, plain_dx, plain_dw] = training(backend::eigen, [&](auto in, auto weight) {
    return passes(conv(in, weight), in, weight);
  })(x, slice<3, 1, 2>(slice<2, 1, 2>(w)));
  CHECK(distance(array_of(y).items, array_of(plain_y).items) <= 1e-5);
  CHECK(distance(array_of(dx).items, array_of(plain_dx).items) <= 1e-5);
  CHECK(distance(array_of(dw).items, array_of(plain_dw).items) <= 1e-5);
  const std::string plan = step.describe();
  CHECK(std::stol(plan.substr(plan.find("arena of ") + 9)) < 2'000'000);
}

TEST_CASE("packed weights: plans and clones share them, they follow the weights, and they go with the last plan") {
  nn::conv1d<64, 64, 1, no_bias> layer;
  nn::init::ones(layer.weight);
  using line = shape<1, 64, dynamic>;
  const auto first_of = [](auto& run, int length) { return run(full<float, line>(1, extents{length}))(0, 63, 0); };
  const auto forward = [&](auto x) { return layer(x); };
  const auto pack_count = [&] { return detail::access::contents(layer.weight)->form_count(); };
  {
    auto run = inference(backend::eigen, forward);
    auto twin = run.clone(backend::eigen);
    CHECK(first_of(run, 1) + first_of(run, 2) + first_of(twin, 3) == 3 * 64);
    CHECK(pack_count() == 1);
    nn::init::constant(layer.weight, 2);
    CHECK(first_of(twin, 3) + first_of(run, 2) + first_of(run, 1) == 3 * 128);
    // Read the other way round, it is another pack.
    auto back = inference(backend::eigen, [&](auto x) { return conv_transpose(x, layer.weight); });
    CHECK(first_of(back, 1) == 128);
    CHECK(pack_count() == 2);
  }
  CHECK(pack_count() == 0);
}

}  // namespace test
