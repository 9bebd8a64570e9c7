#include "../support/op_check.hpp"

namespace test {
namespace {

using few = shape<dynamic, dynamic>;

auto sdpa(const auto&... operands) { return scaled_dot_product_attention(operands...); }

/// The same tensor with `count` times its rows, which takes the kernels for many queries.
template <class T>
auto repeated_rows(const tensor<T, few>& rows, std::int64_t count) {
  tensor<T, few> all{extents{rows.extent(0) * count, rows.extent(1)}};
  for (std::int64_t place = 0; place < all.size(); ++place) all.data()[place] = rows.data()[place % rows.size()];
  return all;
}

}  // namespace

TEST_CASE("attention: PyTorch's numbers") {
  check_op<any4, any4, any4>("attention", [](auto q, auto k, auto v) { return sdpa(q, k, v); });
  check_op<any4, any4, any4>("attention_causal", [](auto q, auto k, auto v) {
    return sdpa(q, k, v, attention_options{.is_causal = true, .scale = 0.2});
  });
  check_op<any4, any4, any4, labels<any4>>("attention_selected", [](auto q, auto k, auto v, auto mask) {
    return sdpa(q, k, v, mask > 0, attention_options{.is_causal = true});
  });
  check_op<any4, any4, any4, any4>("attention_biased", [](auto... in) { return sdpa(in...); });
  check_chain<any2, any2, any2, any2>("attention_plain_matrices", [](auto... in) { return sdpa(in...); });
}

TEST_CASE("attention: a fully masked query gives zeros and finite gradients") {
  auto run = training(
      tag{},
      [](auto q, auto k, auto v, auto mask) {
        auto y = sdpa(q, k, v, mask);
        auto loss = sum(y);
        return std::tuple(y, gradient(loss, q), gradient(loss, k), gradient(loss, v));
      },
      options());
  const tensor<float, few> zeros = tensor<float, shape<2, 1>>{};
  const tensor<float, few> values = tensor<float, shape<2, 1>>{1, 3};
  const tensor<bool, few> kept = tensor<bool, shape<2, 2>>{true, true, false, false};
  const tensor<float, few> added = where(kept, 0, -inf);
  for (const std::int64_t count : {1, 20}) {
    const auto check = [&](const auto& mask) {
      const auto [y, dq, dk, dv] = run(repeated_rows(zeros, count), zeros, values, repeated_rows(mask, count));
      CHECK(array_of(y).items == array_of(repeated_rows<float>(tensor<float, shape<2, 1>>{2, 0}, count)).items);
      CHECK_ITEMS(dv / count, 0.5, 0.5);
      CHECK(array_of(dq).items == std::vector<double>(static_cast<std::size_t>(2 * count)));
      CHECK_ITEMS(dk, 0, 0);
    };
    check(kept);
    check(added);
  }
}

TEST_CASE("attention: a causal mask starts at the top left, and true keeps a key") {
  const auto zeros = make<shape<3, 1>>(0, 0, 0);
  CHECK_ITEMS(sdpa(make<shape<2, 1>>(0, 0), zeros, make<shape<3, 1>>(1, 2, 3), attention_options{.is_causal = true}), 1,
              1.5);
  CHECK_ITEMS(
      sdpa(make<shape<1, 1>>(0), make<shape<2, 1>>(0, 0), make<shape<2, 1>>(1, 3), make<shape<2>, bool>(true, false)),
      1);
}

TEST_CASE("attention: huge scores, NaN, and no keys or queries") {
  auto run = training(
      tag{},
      [](auto q, auto k, auto v, auto mask) {
        auto y = sdpa(q, k, v, mask);
        return std::tuple(sum<0>(y), gradient(sum(y), v));
      },
      options());
  const tensor<float, few> two = tensor<float, shape<2, 1>>{1, 3};
  const tensor<float, few> none{extents{0, 1}};
  const auto all = [](float number, std::int64_t rows) {
    return repeated_rows<float>(full<float, shape<1, 1>>(number), rows);
  };
  for (const std::int64_t count : {1, 20}) {
    // The transformers library hides a key with the lowest float, which would swallow the logarithm of a row's sum.
    const auto [y, dv] = run(all(0, count), two, two, all(std::numeric_limits<float>::lowest(), 1));
    CHECK_ITEMS(y / count, 2);
    CHECK_ITEMS(dv / count, 0.5, 0.5);
    CHECK_ITEMS(std::get<0>(run(all(1e4, count), two, two, all(0, 1))) / count, 3);
    CHECK_ITEMS(std::get<0>(run(all(nan, count), two, two, all(0, 1))), nan);
    CHECK_ITEMS(std::get<0>(run(all(1, count), none, none, all(0, 1))), 0);
  }
  CHECK_ITEMS(std::get<1>(run(none, two, two, all(0, 1))), 0, 0);
  CHECK_FAILS(shape_error, "the mask's extents", run(all(0, 3), two, two, all(0, 2)));
  CHECK_FAILS(shape_error, "the same heads and length: 3 == 2", run(two, two, all(0, 3), all(0, 1)));
}

TEST_CASE("attention: however huge the scores, the gradient's weights are the forward pass's, and sum to 1") {
  const auto check = []<class T>(T /*type*/, double tolerance, const program_options& settings) {
    auto step = training(
        tag{},
        [](auto q, auto k, auto v, auto dy) {
          auto y = sdpa(cast<T>(q), cast<T>(k), cast<T>(v));
          return std::tuple(y, gradient(sum(cast<double>(y) * dy), v));
        },
        settings);
    for (const std::pair<int, int>& rows_of : {std::pair{1, 8}, {3, 200}, {40, 256}}) {
      const int queries = rows_of.first;
      for (const double size : {30.0, 1e3, 1e4}) {
        const auto drawn = [](int rows) { return randn<double, any4>(extents{2, 2, rows, 64}); };
        auto q = drawn(queries);
        const tensor k = drawn(rows_of.second) * size;
        // The last head stays ordinary.
        for (double& item : q.span().first(static_cast<std::size_t>(q.size() / 4 * 3))) item *= size;
        for (double& item : q.span().last(static_cast<std::size_t>(q.size() / 4))) item /= size;
        const auto v = drawn(rows_of.second);
        const auto [y, dv] = step(q, k, v, full<double, any4>(1, extents{2, 2, queries, 64}));
        INFO(queries, " queries times ", size, ", ", sizeof(T), " bytes");
        CHECK(distance(array_of(sum<2>(dv) / queries).items, std::vector(256, 1.0)) <= tolerance);
        // Both are the weights times v, summed over the queries.
        CHECK(distance(array_of(sum<2>(dv * v)).items, array_of(sum<2>(cast<double>(y))).items) <= 2 * tolerance);
      }
    }
  };
  manual_seed(0);
  check(float{}, 1e-5, options());
  check(double{}, 1e-12, options());
  check(bfloat16{}, 1e-2, options());
  program_options steady = options();
  steady.deterministic = true;  // the forward pass may then be cuDNN's and the gradient Tenon's
  check(bfloat16{}, 1e-2, steady);
  check(float16{}, 2e-3, options());
}

TEST_CASE("attention: in 16 bits the gradients are right when all of a query's scores are far below zero") {
  const auto check = []<class T>(T /*type*/, std::int64_t queries, std::int64_t keys, bool is_causal) {
    const auto passes = [=]<class Number>(Number /*type*/) {
      return [=](auto dy, auto... in) {
        auto y = sdpa(cast<Number>(in)..., attention_options{.is_causal = is_causal});
        auto loss = sum(cast<float>(y) * dy);
        return std::tuple(gradient(loss, in)...);
      };
    };
    auto step = training(tag{}, passes(T{}), options());
    auto exact = training(backend::eigen, passes(float{}));
    const auto drawn = [](std::int64_t rows) { return tensor(cast<float>(randn<T, any4>(extents{1, 2, rows, 64}))); };
    auto q = drawn(queries), k = drawn(keys);
    const auto v = drawn(keys), dy = drawn(queries);
    for (const float score : {-32.0F, -128.0F}) {
      for (int row = 0; row < queries; ++row) q(0, 1, row, 0) = 32;
      for (int row = 0; row < keys; ++row) k(0, 1, row, 0) = score / 4;
      const auto [dq, dk, dv] = step(dy, q, k, v);
      const auto [true_dq, true_dk, true_dv] = exact(dy, q, k, v);
      INFO(queries, " queries, ", keys, " keys, scores near ", score);
      CHECK(std::isfinite(sum(dq).item()));
      // The first feature of dq is a sum that cancels, times a large key.
      CHECK(distance(array_of(slice<3, 1>(dq)).items, array_of(slice<3, 1>(true_dq)).items) <= 3e-2);
      CHECK(distance(array_of(dk).items, array_of(true_dk).items) <= 3e-2);
      CHECK(distance(array_of(dv).items, array_of(true_dv).items) <= 3e-2);
    }
  };
  manual_seed(0);
  check(bfloat16{}, 448, 448, false);
  check(bfloat16{}, 192, 192, true);
  check(float16{}, 192, 64, true);
  check(float16{}, 5, 100, false);
}

TEST_CASE("attention: hidden keys, keys that no query reaches, and a cache's stale contents may be anything") {
  const auto check = []<class T>(T /*type*/, int queries, float poison) {
    const auto drawn = [](int rows) { return randn<T, shape<1, 2, dynamic, 16>>(extents{rows}); };
    const auto spoilt = [&](auto rows, int first) {
      for (int place = 0; place < rows.size(); ++place) {
        if (place / 16 % rows.extent(2) >= first) rows.data()[place] = T(poison);
      }
      return rows;
    };
    const auto q = drawn(queries), k = drawn(100), v = drawn(100);
    tensor<bool, shape<100>> seen;
    for (int key = 0; key < 45; ++key) seen(key) = true;
    auto masked = inference(
        tag{}, [](auto... in) { return sdpa(in...); }, options());
    CHECK(array_of(masked(q, spoilt(k, 45), v, seen)).items == array_of(masked(q, k, v, seen)).items);

    const attention_options causal{.is_causal = true};
    auto ahead = inference(
        tag{}, [&](auto... in) { return sdpa(in..., causal); }, options());
    CHECK(distance(array_of(ahead(q, spoilt(k, queries), spoilt(v, queries))).items, array_of(ahead(q, k, v)).items) <=
          2e-3);

    nn::kv_cache<1, 2, 100, 16, T> cache;
    auto next = inference(
        tag{}, [&](auto... in) { return sdpa(in..., cache, causal); }, options());
    const auto two_calls = [&] {
      cache.clear();
      next(q, q, q);
      return array_of(next(q, q, q)).items;
    };
    const std::vector<double> expected = two_calls();
    cache.clear();
    next(k, spoilt(k, 0), spoilt(v, 0));
    CHECK(two_calls() == expected);
  };
  manual_seed(0);
  for (const int queries : {1, 37}) {
    for (const float poison : {nan, inf}) {
      check(float{}, queries, poison);
      check(float16{}, queries, poison);
    }
  }
}

TEST_CASE("attention: its dropout is that of the weights, in both directions") {
  const auto fused = [](auto q, auto k, auto v) {
    return sdpa(q, k, v, attention_options{.dropout_p = 0.25, .scale = 1});
  };
  const auto composed = [](auto q, auto k, auto v) {
    return matmul(dropout(softmax<-1>(matmul(q, transpose(k))), 0.25), v);
  };
  using heads = shape<2, 3, dynamic, 8>;
  const auto k = to(tag{}, randn<float, heads>(extents{101}));
  const auto v = to(tag{}, randn<float, heads>(extents{101}));
  for (const std::int64_t queries : {2, 70}) {
    const auto q = to(tag{}, randn<float, heads>(extents{queries}));
    const auto seeded = [&](auto f) {
      manual_seed(1);
      return std::apply([](const auto&... each) { return std::vector{array_of(each)...}; }, with_gradients(f, q, k, v));
    };
    const std::vector<array> found = seeded(fused);
    const std::vector<array> expected = seeded(composed);
    for (std::size_t place = 0; place < found.size(); ++place) {
      CHECK(distance(found[place].items, expected[place].items) <= 1e-4);
    }
    CHECK(distance(array_of(fused(q, k, v)).items, found[0].items) > 0.1);
  }
  check_differences("attention", recorded<double, any4, any4, any4>(fused));
  CHECK_FAILS(data_error, "between 0 and 1", sdpa(k, k, v, attention_options{.dropout_p = 1.5}));
}

TEST_CASE("attention: in 16 bits, dropout, extreme masks and a cache give what they do in float") {
  const auto arrays = [](const auto&... each) { return std::vector{array_of(each).items...}; };
  const auto drawn = [](std::int64_t heads, std::int64_t rows) {
    return randn<float16, any4>(extents{2, heads, rows, 16});
  };
  manual_seed(0);
  const auto q = drawn(4, 70), k = drawn(2, 101), v = drawn(2, 101), dy = drawn(4, 70);
  auto mask = randn<float, few>(extents{70, 101});
  for (int key = 0; key < 101; ++key) {
    mask(3, key) = -inf;
    mask(69, key) = std::numeric_limits<float>::lowest();
    if (key < 40) mask(50, key) = -inf;
  }
  const auto trained = [&]<class T>(T /*type*/) {
    auto step = training(
        tag{},
        [](auto slope, auto added, auto... in) {
          auto y = sdpa(cast<T>(in)..., added, attention_options{.dropout_p = 0.25});
          auto loss = sum(cast<float>(y) * slope);
          return std::tuple(y, gradient(loss, added), gradient(loss, in)...);
        },
        options());
    manual_seed(1);
    auto found = std::apply(arrays, step(dy, mask, q, k, v));
    CHECK(occurrences(step.describe(), "on tensor cores") == (on_gpu && sizeof(T) == 2 ? 2 : 0));
    return found;
  };
  const auto expected = trained(float{});
  const auto found = trained(float16{});
  for (std::size_t place = 0; place < found.size(); ++place) CHECK(distance(found[place], expected[place]) <= 1e-2);

  const auto continued = [&]<class T>(T /*type*/) {
    nn::kv_cache<2, 2, 150, 16, T> cache;
    auto next = inference(
        tag{}, [&](auto... in) { return sdpa(cast<T>(in)..., cache, attention_options{.is_causal = true}); },
        options());
    manual_seed(2);
    const auto first = drawn(2, 70), second = drawn(2, 70);
    next(q, first, second);
    return array_of(next(dy, second, first)).items;
  };
  CHECK(distance(continued(float16{}), continued(float{})) <= 1e-2);
}

TEST_CASE("attention: heads whose features aren't in eights give in 16 bits what they do in float") {
  const auto draw = [](std::int64_t heads, std::int64_t length, std::int64_t features) {
    return tensor<float, any4>(cast<float>(cast<bfloat16>(randn<float, any4>(extents{5, heads, length, features}))));
  };
  tensor q = draw(4, 163, 20);
  const tensor k = draw(2, 170, 20);
  const tensor v = draw(2, 170, 13);
  const tensor bias = transpose<2, 3>(draw(4, 170, 163)) + 0;
  const auto in = [&]<class T>(T /*type*/) {
    const auto attend = [](auto a, auto b, auto c, auto added) {
      return square(cast<float>(scaled_dot_product_attention(cast<T>(a), cast<T>(b), cast<T>(c), added)));
    };
    return std::apply([](const auto&... each) { return std::vector{array_of(each)...}; },
                      with_gradients(attend, q, k, v, bias));
  };
  q(4, 3, 162, 19) = 9;
  const std::vector<array> own = in(bfloat16{});
  const std::vector<array> wanted = in(float{});
  for (std::size_t place = 0; place < own.size(); ++place)
    CHECK_MESSAGE(distance(own[place].items, wanted[place].items) <= 3e-2, place);
}

TEST_CASE("attention: with TF32, float takes the tensor cores") {
  const auto passes = [](auto seen, auto... in) {
    auto y = sdpa(in..., seen, attention_options{.is_causal = true});
    auto loss = sum(y * detach(y));
    return std::tuple(y, gradient(loss, in)...);
  };
  const auto arrays = [](const auto&... each) { return std::vector{array_of(each).items...}; };
  for (const int width : {24, 64, 128}) {
    auto step = training(tag{}, passes, {.tf32 = true});
    const auto drawn = [&](int rows) { return randn<float, any4>(extents{2, 2, rows, width}); };
    const auto q = drawn(150), k = drawn(139), v = drawn(139);
    tensor<bool, shape<139>> seen;
    for (int key = 0; key < 60; ++key) seen(key) = key != 7;
    const auto found = std::apply(arrays, step(seen, q, k, v));
    const auto expected = std::apply(arrays, training(backend::eigen, passes)(seen, q, k, v));
    for (std::size_t place = 0; place < found.size(); ++place) CHECK(distance(found[place], expected[place]) <= 4e-3);
    CHECK(occurrences(step.describe(), "on tensor cores") == (on_gpu ? 2 : 0));
  }
}

TEST_CASE("rotary: PyTorch's numbers") {
  check_op<any4>("rotary", [](auto x) { return rotary(x); });
  check_op<any4, labels<any1>>(
      "rotary_interleaved", [](auto x, auto places) { return rotary(x, places, {.theta = 500, .interleaved = true}); });
  check_op<any4, labels<any2>>("rotary_scaled", [](auto x, auto places) {
    return rotary(x, places, {.theta = 500000, .scaling = {.factor = 32}});
  });
}

TEST_CASE("positions: they count from a start, and not past the context") {
  state<std::int64_t> start;
  auto count = inference(
      tag{}, [&](auto x) { return std::tuple(positions<1, 5>(x), positions<-1, 5>(x, start)); }, options());
  const auto row = [](int length) { return tensor<float, shape<1, dynamic>>{extents{length}}; };
  start.set(2);
  const auto [plain, later] = count(row(3));
  CHECK_ITEMS(plain, 0, 1, 2);
  CHECK_ITEMS(later, 2, 3, 4);
  CHECK_FAILS(data_error, "a sequence of length 6 doesn't fit a context of 5", count(row(4)));
  start.set(0);
  CHECK_FAILS(data_error, "a sequence of length 7 doesn't fit a context of 5", count(row(7)));
}

}  // namespace test
