// The CPU's kernels for rows, panels and filters that don't fill a vector.

#include "../support/op_check.hpp"

namespace test {
namespace {

/// The function gives two ways to the same tensor. Returns the plan.
template <class Function, class... In>
std::string check_same(double tolerance, Function f, const In&... in) {
  auto run = training(backend::eigen, f, {.threads = 3});
  const auto [found, expected] = run(in...);
  CHECK_MESSAGE(distance(array_of(found).items, array_of(expected).items) <= tolerance, run.describe());
  return run.describe();
}

}  // namespace

TEST_CASE("few outputs: a convolution gives what it gives among many, and NaN stays in its windows") {
  manual_seed(0);
  const auto forward = [](auto x, auto w, auto b) {
    const auto f = [&](auto weight, auto bias) { return relu(conv<padding<1>, stride<1, 2>>(x, weight, bias)); };
    return std::tuple(f(w, b), narrow<1>(f(repeat<5, 1, 1, 1>(w), repeat<5>(b)), 0, extent_of<0>(b)));
  };
  const auto transposed = [](auto x, auto w) {
    const auto f = [&](auto weight) { return conv_transpose<stride<2>, padding<1>>(x, weight); };
    return std::tuple(f(w), narrow<1>(f(repeat<1, 5, 1, 1>(w)), 0, extent_of<1>(w)));
  };
  for (const std::int64_t outputs : {1, 3, 4}) {
    auto x = randn<float, any4>(extents{2, 48, 9, 21});
    x(1, 47, 4, 20) = nan;
    const std::string plans[] = {check_same(1e-5, forward, x, randn<float, any4>(extents{outputs, 48, 3, 2}),
                                            randn<float, any1>(extents{outputs})),
                                 check_same(1e-5, transposed, x, randn<float, any4>(extents{48, outputs, 4, 3}))};
    for (const std::string& plan : plans) CHECK_MESSAGE((outputs > 1 || occurrences(plan, "dot products") == 1), plan);
  }
}

TEST_CASE("short panels: attention with a bias gives what its formula gives, in both directions") {
  manual_seed(0);
  const auto passes = [](auto q, auto k, auto wide) {
    auto bias = slice<3, 1, to_end>(wide);
    const auto both = [&](auto y) {
      auto loss = sum(y * y);
      return concat<2>(y, gradient(loss, q), gradient(loss, k));
    };
    return std::tuple(both(scaled_dot_product_attention(q, k, k, bias)),
                      both(matmul(softmax<3>(matmul(q, permute<0, 1, 3, 2>(k)) * 0.2F + bias), k)));
  };
  for (const auto& [queries, keys] : {std::pair{5, 1}, {49, 49}, {69, 15}, {130, 101}, {197, 200}}) {
    auto bias = randn<float, any4>(extents{2, 3, queries, keys + 1});
    if (keys > 1) bias(1, 2, queries - 1, keys) = -std::numeric_limits<float>::infinity();
    const auto q = randn<float, any4>(extents{2, 3, queries, 25});
    const auto k = randn<float, any4>(extents{2, 3, keys, 25});
    check_same(1e-5, passes, q, k, bias);
    check_same(1e-5, passes, q, k, tensor<float, any4, backend::eigen_t, channels_last>(bias));
  }
}

TEST_CASE("short rows: layer norm and softmax give what their formulas give, and NaN stays in its row") {
  manual_seed(0);
  for (const std::int64_t length : {3, 16, 24, 49, 200}) {
    auto x = randn<float, any2>(extents{1003, length});
    x(500, length - 1) = nan;
    check_same(
        1e-5,
        [](auto a, auto w) {
          auto centred = a - mean<1, keep_dims>(a);
          auto shares = exp(a) / sum<1, keep_dims>(exp(a));
          return std::tuple(
              concat<1>(layer_norm(a, w, w), softmax<1>(a), log_softmax<1>(a)),
              concat<1>(centred / sqrt(mean<1, keep_dims>(square(centred)) + 1e-5F) * w + w, shares, log(shares)));
        },
        x, randn<float, any1>(extents{length}));
  }
}

TEST_CASE_TEMPLATE("short rows: 16 bits give what float does, whatever part of a vector is left", T, float16,
                   bfloat16) {
  manual_seed(0);
  auto run = inference(backend::eigen, [](auto a, auto w) {
    const auto all = [&](auto x) {
      return concat<0>(cast<T>(layer_norm(x, w, w)), cast<T>(sum<0, keep_dims>(x)), cast<T>(max<0, keep_dims>(x)));
    };
    return std::tuple(all(a), all(cast<float>(a)));
  });
  for (std::int64_t length = 1; length <= 18; ++length) {
    const auto [found, expected] = run(randn<T, any2>(extents{37, length}), randn<float, any1>(extents{length}));
    CHECK_MESSAGE(distance(array_of(found).items, array_of(expected).items) <= 1.0 / 128, length);
  }
}

TEST_CASE("odd rows: a broadcast meets each cell once, also in place") {
  for (const std::int64_t length : {5, 19, 301}) {
    tensor<float, any2> x{extents{3, length}};
    tensor<float, any1> row{extents{length}};
    for (std::int64_t place = 0; place < length; ++place) row(place) = static_cast<float>(place);
    x = x + row;
    const tensor<float, any2> y = x + row;
    int wrong = 0;
    for (std::int64_t place = 0; place < y.size(); ++place)
      wrong += y.data()[place] != static_cast<float>(2 * (place % length)) ? 1 : 0;
    CHECK_MESSAGE(wrong == 0, length);
  }
}

TEST_CASE("short rows: they are flipped, and bytes are widened") {
  auto run = inference(backend::eigen, [](auto a) { return cast<double>(flip<1>(a)); });
  for (const std::int64_t length : {1, 7, 15, 41}) {
    tensor<std::uint8_t, any2> x{extents{131, length}};
    for (std::int64_t place = 0; place < x.size(); ++place) x.data()[place] = static_cast<std::uint8_t>(place % 251);
    const auto y = run(x);
    int wrong = 0;
    for (std::int64_t place = 0; place < x.size(); ++place)
      wrong += y.data()[place] != x(place / length, length - 1 - place % length) ? 1 : 0;
    CHECK_MESSAGE(wrong == 0, length);
  }
}

TEST_CASE("short rows: copies of a few rows at a time, and of repeated ones") {
  manual_seed(0);
  const auto rows = randn<bfloat16, any2>(extents{20011, 7});
  check_same(
      0, [](auto a) { return std::tuple(repeat<1, 3>(a), concat<1>(a, a, a)); }, rows);

  const tensor<bfloat16, any4, backend::eigen_t, channels_last> image = randn<bfloat16, any4>(extents{3, 20, 29, 31});
  auto run = inference(backend::eigen,
                       [](auto a) { return std::tuple(pixel_shuffle<2>(a), upsample_nearest<scale_factor<2>>(a)); },
                       {.threads = 3});
  const auto [shuffled, larger] = run(image);
  int wrong = 0;
  for (int place = 0; place < 3 * 20 * 58 * 62; ++place) {
    const int column = place % 62, row = place / 62 % 58, channel = place / 62 / 58 % 20, sample = place / 62 / 58 / 20;
    const float expected = image(sample, channel, row / 2, column / 2);
    wrong += larger(sample, channel, row, column) != expected ? 1 : 0;
    if (channel % 4 == row % 2 * 2 + column % 2)
      wrong += shuffled(sample, channel / 4, row, column) != expected ? 1 : 0;
  }
  CHECK(wrong == 0);
}

}  // namespace test
