// The products, attention and norms that are generated give what the plain steps give.

#include "../support/gpu_check.hpp"

namespace test {
namespace {

bool is_hopper() { return detail::gpu::capability_of(0) == 90; }

/// The results of a training program, and its plan.
struct outcome {
  std::vector<std::vector<double>> results;
  std::string plan;
};

template <class Function, class... In>
outcome outcome_of(const program_options& settings, Function f, const In&... in) {
  manual_seed(1);
  auto step = training(tag{}, f, settings);
  const auto items = [](const auto&... y) { return std::vector<std::vector<double>>{array_of(y).items...}; };
  return {std::apply(items, step(in...)), step.describe()};
}

/// Holds a program to the unmerged one. Returns its plan.
template <class Function, class... In>
std::string check_unmerged(double tolerance, const program_options& settings, Function f, const In&... in) {
  const outcome found = outcome_of(settings, f, in...);
  const outcome expected = outcome_of({.merge = false}, f, in...);
  for (std::size_t place = 0; place < found.results.size(); ++place)
    CHECK_MESSAGE(distance(found.results[place], expected.results[place]) <= tolerance, place, " of ", found.plan);
  return found.plan;
}

void check_on_hopper(const std::string& plan, const std::string& part, int count = 1) {
  CHECK_MESSAGE(occurrences(plan, part) == (is_hopper() ? count : 0), part, " in ", plan);
}

template <class T = bfloat16>
tensor<T, any2> matrix(int rows, int columns) {
  return cast<T>(coarse<any2>(extents{rows, columns}));
}

}  // namespace

TEST_CASE("generated products: each kind of tiling does the whole epilogue, and NaN reaches only its own windows") {
  using layer = tiled_layer;
  const auto block = [](auto x, auto w, auto each, auto other) {
    value clamped = block_end(x, w, each, other);
    return silu(clamped);
  };
  manual_seed(0);
  for (const layer& each :
       {layer{1, 8, 1, 8, 3, "64 x 16"}, layer{2, 24, 5, 41, 1, "64 x 16"}, layer{1, 264, 7, 72, 3, " parts"},
        layer{5, 16, 91, 86, 1, "3 at a time"}, layer{9, 72, 61, 136, 3, "3 cells a step, 3 at a time"},
        layer{9, 520, 61, 250, 1, "2 at a time"}, layer{8, 16, 200, 13, 3, "256 x 16"}}) {
    const auto [x, w, bias, other] = each.operands();
    const std::string plan = check_forward<float16>({}, block, x, w, bias, other);
    check_on_hopper(plan, "  conv + batch_norm + add + relu6 + silu [");
    check_on_hopper(plan, each.kernel);
    if (each.images == 2) check_forward<float16>({.autotune = true}, block, x, w, bias, other);
  }
}

TEST_CASE("generated products: any window over one to three axes, either way round, and TF32") {
  manual_seed(0);
  const auto line = [](auto x, auto w) {
    return conv<dilation<3>, stride<2>, padding<4>, padding_end<1>, flip_kernel>(x, w);
  };
  const auto volume = [](auto x, auto w) { return relu(conv<stride<2, 1, 3>, padding<1, 0, 2>>(x, w)); };
  const auto back = [](auto x, auto w) {
    return conv_transpose<dilation<1, 2>, padding<0, 1>, padding_end<2, 3>, output_padding<0, 1>>(x, w);
  };
  for (const std::string& plan :
       {check_forward<bfloat16>({}, line, coarse<any3>(extents{3, 16, 41}), coarse<any3>(extents{8, 16, 4})),
        check_forward<float>({.tf32 = true}, volume, coarse<any5>(extents{2, 12, 5, 4, 7}),
                             coarse<any5>(extents{18, 12, 3, 2, 4})),
        check_forward<bfloat16>({}, back, coarse(extents{3, 24, 7, 9}), coarse(extents{24, 72, 3, 3}))})
    check_on_hopper(plan, "warpgroup tiles");
}

TEST_CASE("generated products: a transposed convolution with a stride, whose phases may differ in length") {
  manual_seed(0);
  const auto check = [](auto f, auto x, const auto& w) {
    x.span()[x.span().size() / 2] = nan;
    check_on_hopper(check_forward<float16>({}, f, x, w), "warpgroup tiles");
    check_on_hopper(check_forward<float>({.tf32 = true}, f, x, w), "warpgroup tiles");
  };
  const auto even = [](auto x, auto w) { return tanh(conv_transpose<stride<2>, padding<1>>(x, w) / 16); };
  check(even, coarse(extents{1, 264, 4, 5}), coarse(extents{264, 24, 4, 4}));
  check(even, coarse(extents{7, 16, 45, 47}), coarse(extents{16, 3, 4, 4}));
  check(even, coarse(extents{9, 72, 31, 33}), coarse(extents{72, 136, 3, 3}));
  check(even, coarse(extents{1, 136, 3, 3}), coarse(extents{136, 8, 3, 5}));
  check([](auto x, auto w) { return conv_transpose<stride<3>, padding<2>, output_padding<2>, flip_kernel>(x, w); },
        coarse<any3>(extents{3, 24, 50}), coarse<any3>(extents{24, 16, 7}));
  check([](auto x, auto w) { return conv_transpose<stride<2, 1, 3>, dilation<1, 2, 1>, padding<0, 1, 0>>(x, w); },
        coarse<any5>(extents{2, 8, 3, 4, 5}), coarse<any5>(extents{8, 10, 2, 3, 4}));
}

TEST_CASE("generated products: a tuning file's choice is taken without timing") {
  const auto layer = [](auto x, auto w) { return std::tuple(tanh(linear(x, w))); };
  const auto x = matrix(9, 72), w = matrix(40, 72);
  const std::string path = scratch_path("tilings");
  check_unmerged(1e-2, {.autotune = true, .autotune_file = path}, layer, x, w);
  CHECK(mentions(check_unmerged(1e-2, {.autotune_file = path}, layer, x, w), "(timed before)"));

  // Windows that differ only in their dilation are offered different tilings.
  const auto dilated = [](auto in, auto filter) {
    return std::tuple(conv<dilation<64>, padding<64>>(conv<padding<1>>(in, filter), filter));
  };
  const tensor<bfloat16, any3> line = cast<bfloat16>(coarse<any3>(extents{2, 64, 300})),
                               filter = cast<bfloat16>(coarse<any3>(extents{64, 64, 3}));
  CHECK_FALSE(
      mentions(check_unmerged(1e-2, {.autotune = true, .autotune_file = path}, dilated, line, filter), "stale"));
}

TEST_CASE("generated products: a region keeps what a second reader needs, and adds up a bias's gradient") {
  const auto passes = [](auto x, auto up, auto bias, auto down, auto dy) {
    value y = linear(gelu(linear(x, up, bias)), down) + x;
    auto loss = sum(y * dy);
    return std::tuple(y, gradient(loss, x), gradient(loss, up), gradient(loss, bias), gradient(loss, down));
  };
  manual_seed(0);
  for (const auto& [rows, narrow, wide] : {std::tuple{3, 8, 24}, {131, 520, 72}, {20011, 40, 264}}) {
    auto x = matrix(rows, narrow);
    const tensor<bfloat16, any1> bias = cast<bfloat16>(coarse<any1>(extents{wide}));
    for (const bool with_nan : {false, true}) {
      if (with_nan) x(rows - 1, 3) = nan;
      const std::string plan =
          check_unmerged(2e-2, {}, passes, x, matrix(wide, narrow), bias, matrix(narrow, wide), matrix(rows, narrow));
      check_on_hopper(plan, "  linear + gelu [");
      check_on_hopper(plan, "  linear + gradient + sum [");
      CHECK_FALSE(mentions(plan, "then generated"));
    }
    if (rows < 1000)
      check_unmerged(2e-2, {.autotune = true, .workspace_limit = 0}, passes, x, matrix(wide, narrow), bias,
                     matrix(narrow, wide), matrix(rows, narrow));
  }
}

TEST_CASE("generated products: they add up what a batch norm needs, also where the mean dwarfs the spread") {
  const auto passes = [](auto x, auto w, auto bias, auto each, auto dy) {
    value first = conv<padding<1>>(x, w, bias);
    value hidden = relu(batch_norm(first, each, each));
    value y = batch_norm(conv<padding<1>>(hidden, w)) + hidden;
    auto loss = sum(y * dy);
    return std::tuple(y, first, gradient(loss, x), gradient(loss, w), gradient(loss, each));
  };
  manual_seed(0);
  for (const auto& [channels, side, shift] : {std::tuple{8, 3, 0}, {24, 71, 0}, {136, 41, 0}, {24, 71, 100}}) {
    const auto drawn = [](const extents& size) { return tensor<float16, any4>(cast<float16>(coarse(size))); };
    const extents size{5, channels, side, side + 1};
    const tensor<float16, any1> bias = cast<float16>(coarse<any1>(extents{channels}) * 0 + shift);
    const tensor<float, any1> each = coarse<any1>(extents{channels}) + 1;
    const std::string plan = check_unmerged(2e-2, {}, passes, drawn(size), drawn(extents{channels, channels, 3, 3}),
                                            bias, each, drawn(size));
    check_on_hopper(plan, "  conv + sums [", 2);
    check_on_hopper(plan, "  conv_input_gradient + add + sums [");
  }
}

TEST_CASE("generated attention: it gives what its general twin does, with any mask and dropout") {
  const auto passes = [](auto mask, auto dy, auto... in) {
    auto y = scaled_dot_product_attention(in..., mask, attention_options{.dropout_p = 0.2, .is_causal = true});
    auto loss = sum(y * dy);
    return std::tuple(y, gradient(loss, in)...);
  };
  manual_seed(0);
  for (const auto& [queries, keys, depth, width] : {std::tuple{5, 7, 8, 24}, {200, 132, 72, 128}, {130, 320, 64, 64}}) {
    const auto drawn = [](const extents& size) { return randn<bfloat16, any4>(size); };
    const auto q = drawn(extents{2, 6, queries, depth}), k = drawn(extents{2, 2, keys, depth}),
               dy = drawn(extents{2, 6, queries, width});
    const auto v = drawn(extents{2, 2, keys, width});
    tensor<bool, any4> mask = rand<float, any4>(extents{2, 1, queries, keys}) > 0.3;
    for (int place = 0; place < queries * std::min(keys, 64); ++place)
      mask(1, 0, place % queries, place / queries) = false;
    check_on_hopper(check_unmerged(2e-2, {}, passes, mask, dy, q, k, v), "warpgroup tiles", 2);
  }
}

TEST_CASE("opened norms: they fuse with the casts, sums, joins and activations around them") {
  const auto rows = [](auto x, auto other, auto each, auto dy) {
    value stream = x + cast<float>(other);
    value y = cast<bfloat16>(layer_norm(stream, each, each));
    auto loss = sum(cast<float>(y * dy));
    return std::tuple(y, stream, gradient(loss, x), gradient(loss, each));
  };
  const auto channels = [](auto x, auto each) {
    value joined = concat<1>(x, x * 2);
    value both = concat<0>(each, each);
    return std::tuple(silu(batch_norm(joined, both, exp(both), both, both)), tanh(batch_norm(x, each, each)),
                      silu(group_norm<3>(x)));
  };
  manual_seed(0);
  for (const auto& [count, size] : {std::pair{2, 6}, {301, 771}, {3, 4104}}) {
    tensor<float, any2> x = matrix<float>(count, size) + 1000;
    const auto each = coarse<any1>(extents{size});
    for (const bool with_nan : {false, true}) {
      if (with_nan) x(1, 2) = nan;
      const std::string plan = check_unmerged(1e-2, {}, rows, x, matrix(count, size), each, matrix(count, size));
      CHECK_MESSAGE(mentions(plan, "  cast + add + layer_norm"), plan);
      CHECK_MESSAGE(!mentions(plan, "  cast ["), plan);
    }
    const std::string plan = check_unmerged(1e-5, {}, channels, coarse<any3>(extents{count, size, 7}), each);
    CHECK_MESSAGE(mentions(plan, "normalise + silu"), plan);
  }
}

TEST_CASE("fp8: products are near those in 16 bits, at any scale and whatever came before") {
  const auto passes = [](auto x, auto w, auto bias, auto dy) {
    value y = linear(x, w, bias);
    auto loss = sum(y * dy);
    return std::tuple(y, gradient(loss, x), gradient(loss, w));
  };
  manual_seed(0);
  const auto x = matrix(208, 144), w = matrix(272, 144), dy = matrix(208, 272);
  const tensor<bfloat16, any1> bias = cast<bfloat16>(coarse<any1>(extents{272}));
  const program_options narrow{.deterministic = true, .fp8 = true};
  const bool has_fp8 = detail::gpu::capability_of(0) >= 89;
  CHECK(occurrences(check_unmerged(8e-2, narrow, passes, x, w, bias, dy), "  to_fp8") == (has_fp8 ? 3 : 0));
  CHECK_FALSE(mentions(check_unmerged(1e-2, narrow, passes, matrix(207, 144), w, bias, matrix(207, 272)), "fp8"));
  const auto clamped = [](auto in, auto weight) { return std::tuple(relu(linear(in, weight))); };
  CHECK(mentions(check_unmerged(8e-2, narrow, clamped, matrix(1024, 144), w), "fp8_product") == has_fp8);

  auto step = training(tag{}, passes, narrow);
  const array first = array_of(std::get<2>(step(x, w, bias, dy)));
  for (const float scale : {0x1p-40F, 0x1p30F, 1.0F, 0.0F}) {
    std::vector<double> scaled = first.items;
    for (double& item : scaled) item *= scale;
    CHECK(array_of(std::get<2>(step(x, w, bias, tensor<bfloat16, any2>(dy * scale)))).items == scaled);
  }
  tensor<bfloat16, any2> bad = x * 1;
  bad(5, 6) = inf;
  CHECK_FALSE(std::isfinite(array_of(std::get<0>(step(bad, w, bias, dy))).items[5 * 272]));
}

}  // namespace test
