#include "../support/op_check.hpp"

namespace test {

TEST_CASE("scan: PyTorch's loops") {
  check_op<any2, any3, any2, any1>("scan", [](auto first, auto xs, auto w, auto b) {
    const auto step = [&](auto h, auto x) {
      value next = tanh(linear(h, w, b) + x);
      return std::pair(next, layer_norm(next) * x);
    };
    const auto [last, ys] = scan<1>(step, first, xs);
    return ys + unsqueeze<1>(last);
  });
  check_chain<any1, any2, labels<any1>, any2>("scan_backwards", [](auto first, auto xs, auto tokens, auto table) {
    const auto step = [&](auto carry, auto items) {
      const auto [a, b, count] = carry;
      const auto next = sin(b + std::get<0>(items) * embedding(std::get<1>(items), table));
      return std::pair(std::tuple(next, a, count + 1), next * count);
    };
    const auto [last, ys] = scan(step, std::tuple(first, full_like(first, 0), full<std::int64_t>(0)),
                                 std::pair(xs, tokens), {.reverse = true});
    return ys + std::get<1>(last);
  });
  check_chain<any3, any1>("scan_nested", [](auto xs, auto w) {
    const auto inner = [&](auto h, auto x) { return std::pair(tanh(h * w + x), std::tuple()); };
    const auto outer = [&](auto h, auto row) { return std::pair(scan(inner, h, row).first * mean<0>(row), h); };
    return scan(outer, full_like(w, 0), xs).first;
  });
}

TEST_CASE("scan: its graph doesn't grow with the length, which may be zero or long") {
  const auto halving = [](auto total, auto x) { return std::pair(total / 2 + x, total); };
  auto run = training(
      tag{},
      [&](auto first, auto xs) {
        const auto last = scan(halving, first, xs).first;
        return std::tuple(last, gradient(last, first), sum(gradient(last, xs)));
      },
      options());
  const auto first = make<shape<>>(8);
  const auto ones = [](int count) { return full<float, any1>(1, extents{count}); };
  CHECK(occurrences(run.explain(first, ones(3)), "\n") == occurrences(run.explain(first, ones(20000)), "\n"));
  for (const auto& [count, last, slope, total] :
       {std::array{0., 8., 1., 0.}, {2., 3.5, 0.25, 1.5}, {20000., 2., 0., 2.}}) {
    const auto found = run(first, ones(static_cast<int>(count)));
    CHECK_ITEMS((stack<0>(std::get<0>(found), std::get<1>(found), std::get<2>(found))), last, slope, total);
  }
}

TEST_CASE("scan: it runs outside a program too") {
  auto h = make<shape<2>>(0, 10);
  const auto [last, ys] =
      scan<-1>([](auto total, auto x) { return std::pair(total + x, total); }, h, make<shape<2, 3>>(1, 2, 3, 4, 5, 6));
  h = last;
  CHECK_ITEMS(h, 6, 25);
  CHECK_ITEMS(ys, 0, 1, 3, 10, 14, 19);
  CHECK_FAILS(error, "can't draw random numbers",
              scan([](auto total, auto x) { return std::pair(total, randn_like(x)); }, h, h));
}

TEST_CASE("scan: each step draws its own numbers, and the backward pass sees them") {
  const auto noisy = [](auto xs) {
    return scan([](auto carry, auto x) { return std::pair(carry, dropout(x) * rand_like(carry)); }, sum(detach(xs)), xs)
        .second;
  };
  const auto [ys, slope] = with_gradients(noisy, to(tag{}, full<float, shape<2, 64>>(1)));
  CHECK(array_of(ys).items == array_of(slope).items);
  CHECK(any(select<0>(ys == 0, 0) != select<0>(ys == 0, 1)).item());
  CHECK(amax(select<0>(ys, 0)).item() != amax(select<0>(ys, 1)).item());
}

TEST_CASE("scan: a weight's gradient is summed in float over many steps") {
  const auto scaled = [](auto w, auto xs) {
    return scan([&](auto carry, auto x) { return std::pair(carry, w * x); }, w, xs).second;
  };
  CHECK_ITEMS(
      std::get<1>(with_gradients(scaled, make<shape<>, bfloat16>(1), to(tag{}, full<bfloat16, shape<1024>>(1)))), 1024);
}

TEST_CASE("scan: a bad index inside changes nothing, and effects and escaped values are refused") {
  nn::embedding<2, 1> table;
  table.weight.set(1);
  optim::sgd sgd{table, {.lr = 1}};
  auto step = training(
      tag{},
      [&](auto first, auto rows) {
        sgd.minimize(
            sum(scan([&](auto total, auto row) { return std::pair(total + table(row), row); }, first, rows).first));
      },
      options());
  const auto first = make<shape<1>>(0);
  CHECK_FAILS(data_error, "embedding: index 2", step(first, make<shape<3>, std::int32_t>(0, 2, 0)));
  step(first, make<shape<3>, std::int32_t>(0, 1, 0));
  CHECK_ITEMS(table.weight.get(), -1, 0);

  state<float> seen;
  const auto assigning = [&](auto x) {
    return scan([&](auto carry, auto item) { return assign(seen, item), std::pair(carry, item); }, x, x).first;
  };
  CHECK_FAILS(error, "can't change a state", inference(tag{}, assigning)(first));
  const auto escaping = [](auto x) {
    value kept = x;
    scan([&](auto carry, auto item) { return kept = carry, std::pair(carry, item); }, x, x);
    return kept;
  };
  CHECK_FAILS(error, "is used outside it", inference(tag{}, escaping)(first));
  const auto growing = [](auto x) {
    return scan([](auto carry, auto item) { return std::pair(concat<0>(carry, carry), item); }, x, x).first;
  };
  CHECK_FAILS(shape_error, "the next carry must have the shape of the first",
              inference(tag{}, growing)(tensor<float, any1>{extents{2}}));
}

TEST_CASE("scan: a draw from before the loop is the same in all steps") {
  nn::parameter<shape<8>> w{1};
  const auto spread = [&](auto xs) {
    const auto noise = w * rand_like(w);
    const auto rows = scan([&](auto total, auto x) { return std::pair(total, x + noise); }, 0.F, xs).second;
    return amax(abs(rows - noise));
  };
  const auto zeros = make<shape<3>>(0, 0, 0);
  CHECK_ITEMS(inference(tag{}, spread, options())(zeros), 0);
  CHECK_ITEMS(spread(zeros), 0);
}

TEST_CASE("scan: arrays stay arrays, and the function may be mutable") {
  auto step = [calls = 0](auto pair, auto x) mutable {
    return std::pair(std::array{pair[1], value(pair[0] + pair[1] + x)}, pair[0] * ++calls);
  };
  const auto fibonacci = [&](auto one, auto xs) { return scan(step, std::array{one, one}, xs).second; };
  CHECK_ITEMS(inference(tag{}, fibonacci, options())(1.F, make<shape<5>>(0, 0, 0, 0, 0)), 1, 1, 2, 3, 5);
}

TEST_CASE("scan: over parameters alone it has a gradient on the CPU, and is refused on the GPU") {
  nn::parameter<shape<>> w{2};
  auto slope = training(
      tag{},
      [&](auto xs) {
        const auto powers =
            scan([&](auto power, auto /*x*/) { return std::pair(power * w, power); }, w, arange(known<3>)).second;
        return gradient(sum(powers * xs), w);
      },
      options());
  if constexpr (std::is_same_v<tag, backend::eigen_t>) {
    CHECK_ITEMS(slope(make<shape<3>>(1, 1, 1)), 1 + 4 + 12);
  } else {
    CHECK_THROWS_AS(slope(make<shape<3>>(1, 1, 1)), error);
  }
}

TEST_CASE("scan: a gradient inside is right, or else refused") {
  nn::parameter<shape<>> w{2};
  const auto slopes = [&](auto loss) {
    return training(
        tag{},
        [&](auto xs) {
          return scan([&](auto c, auto x) { return std::pair(c * w, gradient(loss(c, x), w)); }, 1.F, xs).second;
        },
        options())(make<shape<2>>(3, 5));
  };
  CHECK_ITEMS(slopes([&](auto /*c*/, auto x) { return x * w * w; }), 12, 20);
  CHECK_ITEMS(slopes([&](auto c, auto x) { return detach(c) * x * w; }), 3, 10);
  CHECK_FAILS(error, "can't flow back through the carry", slopes([](auto c, auto x) { return c * x; }));
}

TEST_CASE("ctc_loss: PyTorch's numbers") {
  const tensor<std::int32_t, shape<4>> steps{12, 9, 12, 2};
  const tensor<std::int32_t, shape<4>> lengths{5, 3, 0, 4};
  check_op<any3, labels<any2>>("ctc", [&](auto x, auto y) {
    return ctc_loss(log_softmax<2>(x), y + 1, steps, lengths, {.zero_infinity = true});
  });
  check_chain<any3, labels<any2>>("ctc_each", [&](auto x, auto y) {
    return ctc_loss<reduction::none>(log_softmax<2>(x), y + 1, steps, lengths, {.zero_infinity = true});
  });
}

TEST_CASE("ctc_loss: what lies past a length is ignored, and bad lengths and labels are errors") {
  const auto loss = [](int label, int steps, int length) {
    return ctc_loss(make<shape<2, 1, 2>>(-inf, -1, nan, nan),
                    make<shape<1, 2>, std::int32_t>(label, length == 2 ? 1 : -100), make<shape<1>, std::int32_t>(steps),
                    make<shape<1>, std::int32_t>(length))
        .item();
  };
  CHECK(loss(1, 1, 1) == 1);
  CHECK(loss(1, 1, 2) == inf);
  CHECK_FAILS(data_error, "ctc_loss: label 2 at position 0", loss(2, 1, 1));
  CHECK_FAILS(data_error, "an input length of 3 doesn't fit", loss(1, 3, 1));
  CHECK_FAILS(data_error, "a target length of 3 doesn't fit", loss(1, 1, 3));
}

}  // namespace test
