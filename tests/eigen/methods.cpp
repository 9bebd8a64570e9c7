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

}  // namespace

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
