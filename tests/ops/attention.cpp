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

TEST_CASE("rotary: PyTorch's numbers") {
  check_op<any4>("rotary", [](auto x) { return rotary(x); });
  check_op<any4, labels<any1>>(
      "rotary_interleaved", [](auto x, auto places) { return rotary(x, places, {.theta = 500, .interleaved = true}); });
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
