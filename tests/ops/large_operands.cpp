// Operands this large get generated kernels, teams of threads and libraries. They are held to the CPU's plain steps.

#include "../support/op_check.hpp"

namespace test {
namespace {

/// Multiples of 1 / 8, which every floating type holds, and of which many are equal.
template <class Shape>
tensor<float, Shape> eighths(const extents& sizes) {
  tensor<float, Shape> x{sizes};
  detail::random_stream random = detail::random_stream::split();
  for (float& item : x.span()) item = static_cast<float>(random.below(255)) / 8 - 16;
  return x;
}

template <class Shape>
tensor<std::int64_t, Shape> places_below(std::int64_t end, const extents& sizes) {
  return randint<std::int64_t, Shape>(0, end, sizes);
}

/// `f` gives a tuple. The reference gets `double` in the place of each floating type. Returns the plan.
template <class Function, class... In>
std::string check_plainly(double tolerance, Function f, const In&... in) {
  const auto items = [](const auto&... y) { return std::vector<std::vector<double>>{array_of(y).items...}; };
  const auto widened = []<class X>(const X& x) {
    using T = typename X::value_type;
    return tensor(cast<std::conditional_t<std::is_integral_v<T>, T, double>>(x));
  };
  auto run = training(tag{}, f, options());
  const auto found = std::apply(items, run(in...));
  const auto expected = std::apply(items, training(backend::eigen, f, {.merge = false})(widened(in)...));
  for (std::size_t place = 0; place < found.size(); ++place)
    CHECK_MESSAGE(distance(found[place], expected[place]) <= tolerance, place, " of ", run.describe());
  return run.describe();
}

bool generates() {
  return on_gpu && options().merge && std::getenv("TENON_NVRTC") == nullptr;
}  // NOLINT(concurrency-mt-unsafe)

}  // namespace

TEST_CASE("large operands: each reducer along short, long and strided lines, with NaN in one") {
  const auto all = [](auto x) {
    auto twice = x * 2;
    return std::tuple(sum<1>(x), mean<1>(twice), twice, max<1>(x), min<1>(x), argmax<1>(x), argmin<1>(x),
                      var<1>(x + 1024), any<1>(x > 15), sum<1>(cast<std::int32_t>(x > 0)), sum<0, 2>(x * x), var(x));
  };
  for (const extents& sizes : {extents{2, 70001, 1}, extents{4099, 33, 1}, extents{1, 20011, 7}, extents{1, 3, 50001},
                               extents{130, 128, 8}, extents{600, 5, 48}}) {
    auto x = eighths<any3>(sizes);
    check_plainly(1e-5, all, x);
    x.data()[x.size() - 2] = nan;
    check_plainly(1e-5, all, x);
  }
  const auto some = [](auto x) { return std::tuple(mean<1>(x), max<1>(x), argmin<1>(x), var<1>(x), mean<0, 2>(x)); };
  for (const extents& sizes : {extents{9, 200, 96}, extents{3, 2, 33000}})
    check_plainly(8e-3, some, tensor(cast<bfloat16>(eighths<any3>(sizes))));
  check_plainly(1e-12, some, tensor(cast<double>(eighths<any3>(extents{5, 3000, 10}))));
}

TEST_CASE("large operands: a reduction over any axes takes in what comes before it") {
  const auto x = eighths<any4>(extents{6, 10, 55, 41});
  const std::string plan = check_plainly(
      1e-5, [](auto a) { return std::tuple(mean<0, 2, 3>(a * a)); }, x);
  if (generates()) CHECK_MESSAGE(mentions(plan, "1 steps"), plan);
  check_plainly(
      1e-5,
      [](auto a) {
        return std::tuple(mean<0, 2, 3>(a), sum<1, 3>(a), argmax<1, 3>(a),
                          gradient(sum(square(repeat<2, 1, 1, 3>(a))), a));
      },
      x);
}

TEST_CASE("large operands: group and instance norms in 16 bits, over groups of any width") {
  const auto f = [](auto x, auto w) {
    auto wide = group_norm<1>(x, w, w);
    auto narrow = relu(group_norm<6>(x));
    auto single = instance_norm(x, w, exp(w));
    return std::tuple(wide, narrow, single, gradient(sum(cast<float>(wide) * detach(cast<float>(square(x)))), x),
                      avg_pool<window<3>, stride<1>>(x));
  };
  for (const extents& sizes : {extents{1, 24, 150, 151}, extents{3, 18, 99, 101}}) {
    const std::string plan = check_plainly(
        8e-3, f, tensor<bfloat16, any4, backend::eigen_t, channels_last>(cast<bfloat16>(eighths<any4>(sizes))),
        tensor(eighths<any1>(extents{sizes[1]}) / 16));
    if (generates()) CHECK_MESSAGE(!mentions(plan, "factors"), plan);
  }
}

TEST_CASE("large operands: products whose parts would overflow") {
  auto x = eighths<any2>(extents{140, 1000});
  for (float& item : x.span()) item = 1 + item / 1024;
  for (int place = 0; place < 1000; ++place) x(3, place) = place % 2 == 0 ? 0x1p100F : 0x1p-100F;
  x(5, 700) = 0;
  const auto f = [](auto a) {
    auto tame = slice<0, 4, to_end>(a);
    return std::tuple(prod<1>(a), cumprod<1>(tame), cumprod<1>(slice<0, 3, 4>(a)),
                      gradient(sum(prod<1>(tame)) + sum(cumprod<1>(tame)), a));
  };
  check_plainly(1e-5, f, x);
}

TEST_CASE("large operands: gathers inside a region, their gradients, and their first bad index") {
  const auto table = eighths<any2>(extents{301, 24});
  auto indices = places_below<any2>(24, extents{301, 19});
  const auto f = [](auto w, auto i) {
    auto rows = embedding(i * 12, w);
    auto cells = gather<1>(w, i);
    auto columns = index_select<1>(w, i);
    return std::tuple(rows * 2, embedding_bag(i, w), cells + 1, sum<3>(unsqueeze<3>(columns) + 1), flip<0, 1>(w) - w,
                      scatter<1>(w, i, cells * 2),
                      gradient(sum(square(cells)) + sum(square(columns)) + sum(square(embedding(i, w))), w));
  };
  check_plainly(1e-5, f, table, indices);
  const auto bags = [](auto w, auto i) { return std::tuple(embedding_bag(i, w)); };
  const std::string plan = check_plainly(8e-3, bags, tensor(cast<bfloat16>(table)), indices);
  if (generates()) CHECK_MESSAGE((mentions(plan, "embedding + cast + mean") && mentions(plan, "in place")), plan);

  auto run = training(tag{}, f, options());
  for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{1} << 40}) {
    indices(300, 18) = bad;
    CHECK(mentions(thrown<data_error>([&] { array_of(std::get<0>(run(table, indices))); }), "at position 5718"));
  }
}

TEST_CASE("large operands: a bad divisor or probability is found") {
  auto divisors = places_below<any1>(7, extents{70001});
  for (std::int64_t& item : divisors.span()) item += 1;
  const auto divide = [](auto a) { return std::tuple((a * 5 - 20) % a, floor_divide(100, a)); };
  check_plainly(0, divide, divisors);
  divisors(70000) = 0;
  CHECK(mentions(thrown<data_error>([&] { array_of(std::get<0>(inference(tag{}, divide, options())(divisors))); }),
                 "at position 70000"));
  auto odds = full<float, any1>(1, extents{70001});
  auto draw = inference(
      tag{}, [](auto p) { return sum(bernoulli(p)); }, options());
  CHECK(draw(odds).item() == 70001);
  odds(9) = 2;
  CHECK(mentions(thrown<data_error>([&] { return draw(odds).item(); }), "at position 9 "));
}

TEST_CASE("large operands: sorts and selections of any length, with ties") {
  const auto f = [](auto x) {
    return std::tuple(argsort(x), argsort(cast<std::int64_t>(x), {.descending = true}), top_k<40>(x).second,
                      top_k<3>(x * 0).second);
  };
  for (const extents& sizes : {extents{70, 41}, extents{9, 300}, extents{3, 1792}, extents{2, 1793}, extents{2, 20011}})
    check_plainly(0, f, eighths<any2>(sizes));
  const auto rising = [](auto x) { return std::tuple(top_k<600>(x).second, top_k<600>(cumsum<1>(abs(x))).second); };
  check_plainly(0, rising, eighths<any2>(extents{2, 9000}));
}

TEST_CASE("large operands: softmax over short rows, and cross-entropy over a few long ones") {
  for (const int columns : {7, 16})
    check_plainly(
        1e-5, [](auto x) { return std::tuple(softmax<1>(x), log_softmax<1>(x)); },
        eighths<any2>(extents{17001, columns}));
  const auto f = [](auto x, auto labels) {
    auto loss = cross_entropy(x, labels) + cross_entropy(x, labels, {.label_smoothing = 0.1});
    return std::tuple(loss, gradient(loss, x));
  };
  for (const int rows : {1, 5, 300}) {
    const int classes = rows < 9 ? 50257 : 4099;
    check_plainly(1e-5, f, eighths<any2>(extents{rows, classes}), places_below<any1>(classes, extents{rows}));
  }
}

TEST_CASE("large operands: pooling and resizing row-major images, with few and wide windows") {
  const auto f = [](auto x) {
    auto pooled = adaptive_max_pool<2, 3>(x);
    auto mean = adaptive_avg_pool<2, 3>(x);
    auto blurred = avg_pool<window<3>, stride<2>, padding<1>>(x);
    auto padded = pad<2, 3, 1, 2, pad_mode::reflect>(x);
    return std::tuple(pooled, mean, blurred, padded, upsample_linear<scale_factor<2>>(x), global_max_pool(x),
                      gradient(sum(pooled) + sum(square(mean)) + sum(square(blurred)) + sum(square(padded)), x));
  };
  for (const extents& sizes : {extents{3, 3, 21, 133}, extents{1, 41, 9, 50}}) {
    auto x = eighths<any4>(sizes);
    check_plainly(1e-5, f, x);
    x(0, 1, 2, 3) = x(0, 1, 3, 40) = nan;
    check_plainly(1e-5, f, x);
  }
}

TEST_CASE("large operands: spectra keep NaN inside its line") {
  const auto f = [](auto x) {
    return std::tuple(rfft(x), irfft(rfft(x), extent_of<1>(x)), gradient(sum(square(rfft(x))), x));
  };
  for (const int length : {400, 997, 1994, 4096}) {
    auto x = eighths<any2>(extents{6, length});
    x(2, 5) = nan;
    auto run = training(tag{}, f, options());
    const auto [spectrum, signal, slope] = run(x);
    const auto others = [](const auto& y) { return array_of(concat<0>(slice<0, 0, 2>(y), slice<0, 3, 6>(y))).items; };
    const auto expected = training(backend::eigen, f)(tensor(cast<double>(x)));
    CHECK(distance(others(spectrum), others(std::get<0>(expected))) <= 1e-5);
    CHECK(distance(others(signal), others(x)) <= 1e-5);
    CHECK(distance(others(slope), others(std::get<2>(expected))) <= 1e-5);
  }
}

TEST_CASE("large operands: a few right sides of a large matrix") {
  auto a = eighths<any3>(extents{2, 70, 70});
  for (int row = 0; row < 70; ++row) a(0, row, 69 - row) = a(1, row, row) = 999;
  const auto f = [](auto m, auto b) { return std::tuple(solve(m, b), gradient(sum(square(solve(m, b))), b)); };
  check_plainly(1e-5, f, a, eighths<any3>(extents{2, 70, 3}));
}

}  // namespace test
