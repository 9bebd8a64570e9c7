#include <thread>

#include "../support/op_check.hpp"

namespace test {

TEST_CASE("program: results are tensors of their own, on the first argument's backend") {
  auto twice = inference(
      tag{}, [](auto x) { return std::tuple(x * 2, x); }, options());
  const auto [first, same] = twice(tensor<float, shape<2>>{1, 2});
  const auto second = std::get<0>(twice(make<shape<2>>(5, 6)));
  static_assert(std::is_same_v<decltype(first), const tensor<float, shape<2>>>);
  static_assert(std::is_same_v<decltype(second), const tensor<float, shape<2>, tag>>);
  CHECK_ITEMS(first, 2, 4);
  CHECK_ITEMS(same, 1, 2);
  CHECK_ITEMS(second, 10, 12);
}

TEST_CASE("program: it records once, and plans once for each extent") {
  int recordings = 0;
  program_options chosen = options();
  chosen.max_plans = 2;
  auto total = inference(
      tag{}, [&](auto x) { return ++recordings, sum(x); }, chosen);
  const auto ones = [](int count) { return full<float, any1>(1, extents{count}); };
  for (const int count : {3, 5, 3, 5, 3}) CHECK(total(ones(count)).item() == static_cast<float>(count));
  CHECK(occurrences(total.describe(), "plan for") == 2);
  total.prepare(ones(7));
  CHECK(mentions(total.describe(), "plan for [3]"));
  CHECK_FALSE(mentions(total.describe(), "plan for [5]"));
  CHECK(recordings == 1);
  CHECK_FAILS(error, "max_plans", inference(tag{}, [](auto x) { return x; }, {.max_plans = 0}));
}

TEST_CASE("program: into allocates nothing") {
  nn::conv2d<8, 32, 3> layer;
  optim::adam adam{layer};
  auto step = training(tag{},
                       [&](auto x, auto classes) {
                         auto loss = cross_entropy(flatten(max_pool<window<2>>(relu(layer(x)))), classes);
                         adam.minimize(loss);
                         return loss;
                       },
                       {.threads = 3});
  const auto x = to(tag{}, randn<float, shape<16, 8, 18, 18>>());
  const tensor<std::int32_t, shape<16>, tag> classes;
  tensor<float, shape<>, tag> loss;
  const float untrained = cross_entropy(flatten(max_pool<window<2>>(relu(layer(x)))), classes).item();
  step.prepare(x, classes);
  const long before = allocations();
  for (int round = 0; round < 20; ++round) step.into(loss, x, classes);
  CHECK(allocations() == before);
  CHECK(loss.item() < untrained);
}

TEST_CASE("program: into writes tuples, views, other layouts, and its own argument") {
  auto both = inference(
      tag{}, [](auto x) { return std::tuple(x + 1, x); }, options());
  auto x = make<shape<1, 2, 2>>(1, 2, 3, 4);
  tensor<float, shape<1, 2, 2>, tag, channels_last> last;
  both.into(std::tie(x, last), x);
  CHECK_ITEMS(x, 2, 3, 4, 5);
  CHECK_ITEMS(last, 1, 2, 3, 4);

  auto negate = inference(
      tag{}, [](auto y) { return -y; }, options());
  float memory[8]{};
  negate.into(view<shape<1, 2, 2>>(memory), x);
  CHECK(memory[3] == -5);
  CHECK_FAILS(shape_error, "without gaps", negate.into(view<shape<1, 2, 2>>(memory, strides{8, 4, 2}), x));
  CHECK_FAILS(shape_error, "same extents", negate.into(view<any3>(memory, extents{1, 2, 4}), x));
}

TEST_CASE("program: the arena is reused") {
  program_options apart = options();
  apart.merge = false;
  auto chain = inference(
      tag{},
      [](auto x) {
        value h = x;
        for (int layer = 0; layer < 50; ++layer) h = h + 1;
        return h;
      },
      apart);
  CHECK(mean(chain(tensor<float, shape<1024>>{})).item() == 50);
  // On the CPU a step writes over its input.
  CHECK(mentions(chain.describe(), on_gpu ? "50 steps, arena of 8192 bytes" : "50 steps, arena of 4096 bytes"));
}

TEST_CASE("program: a merge goes by use count") {
  const nn::conv2d<1, 1, 1, no_bias> layer;
  const auto x = tensor<float, shape<1, 1, 1, 2>>{-1, 1};
  const double w = layer.weight.item();
  auto named = inference(tag{}, [&](auto in) {
    auto h = layer(in);
    return relu(h);
  });
  auto shared = inference(tag{}, [&](auto in) {
    auto h = layer(in);
    return std::tuple(relu(h), h);
  });
  CHECK_ITEMS(named(x), std::max(-w, 0.0), std::max(w, 0.0));
  CHECK_ITEMS(std::get<1>(shared(x)), -w, w);
  CHECK(mentions(named.describe(), "conv + relu"));
  CHECK_FALSE(mentions(shared.describe(), "conv + relu"));
}

TEST_CASE("program: a sum done in place spares a term that is still needed") {
  auto both = inference(
      tag{},
      [](auto x) {
        auto h = x + 1;
        return std::tuple(matmul(x, x) + h, matmul(h, h) + h, matmul(x, x) + x, h);
      },
      options());
  const auto input = make<shape<1, 1>>(2);
  const auto [first, second, third, term] = both(input);
  CHECK(std::vector{first.item(), second.item(), third.item(), term.item(), input.item()} ==
        std::vector<float>{7, 12, 6, 3, 2});
}

TEST_CASE("program: a captured number is constant, and a state is not") {
  float captured = 10;
  state<float> offset(1);
  state<std::int32_t> calls;
  auto add = inference(
      tag{},
      [&](auto x) {
        auto before = calls * 1;
        assign(calls, calls + 1);
        return std::tuple(x + captured + offset, before, calls * 1);
      },
      options());
  CHECK(std::get<0>(add(make<shape<>>(0))).item() == 11);
  captured = captured * 2;
  offset.set(5);
  const auto [total, before, after] = add(make<shape<>>(0));
  CHECK(total.item() == 15);
  CHECK(before.item() == 1);
  CHECK(after.item() == 2);
  CHECK(calls.item() == 2);
  CHECK_FAILS(error, "only inside", assign(calls, calls + 1));
}

TEST_CASE("program: the caller may reuse an input as soon as the call returns") {
  state<float, shape<64>> total;
  auto add = inference(
      tag{}, [&](auto x) { assign(total, total * 0.5F + x); }, options());
  tensor<float, shape<64>> on_host;
  tensor<float, shape<64>, tag> on_backend;
  float expected = 0;
  for (int call = 0; call < 1000; ++call) {
    on_host = full<float, shape<64>>(call);
    on_backend = on_backend * 0 + call;
    call % 2 == 0 ? add.into(std::tuple(), on_host) : add.into(std::tuple(), on_backend);
    expected = expected * 0.5F + static_cast<float>(call);
  }
  CHECK(array_of(total.get()).items == std::vector<double>(64, expected));
}

TEST_CASE("program: a clone shares the weights and has its own states") {
  nn::parameter<shape<>> w(1);
  state<float> calls;
  auto original = inference(
      tag{},
      [&](auto x) {
        assign(calls, calls + 1);
        return x * w + calls;
      },
      options());
  const tensor<float, shape<>> hundred = 100;
  CHECK(original(hundred).item() == 101);
  auto copy = original.clone(tag{});
  auto on_cpu = original.clone(backend::eigen);
  w.set(2);
  CHECK(copy(hundred).item() == 202);
  CHECK(copy(hundred).item() == 203);
  CHECK(on_cpu(hundred).item() == 202);
  CHECK(original(hundred).item() == 202);
}

TEST_CASE("program: its type can be erased") {
  using row = tensor<float, any1, tag>;
  program<row(row)> twice;
  CHECK_FAILS(error, "empty", twice(row{}));
  twice = inference(
      tag{}, [](auto x) { return x * 2; }, options());
  row out = twice(make<shape<2>>(1, 2));
  twice.clone(tag{}).into(out, out);
  CHECK_ITEMS(out, 4, 8);
}

TEST_CASE("program: a value can't leave it") {
  std::function<void()> later;
  inference(tag{}, [&](auto x) { later = [x] { static_cast<void>(x + 1); }; })(make<shape<>>(1));
  CHECK_FAILS(error, "can't be used outside it", later());
}

TEST_CASE("program: too large an arena throws, and the program still works") {
  auto outer = inference(
      tag{}, [](auto x) { return sum(cumsum<1>(x * transpose(x))); }, options());
  const float one = 1;
  const auto column = [&](std::int64_t rows) { return view<shape<dynamic, 1>>(&one, extents{rows}, strides{0, 0}); };
  CHECK_FAILS(memory_error, "bytes wanted", outer(column(1 << 24)));
  CHECK(outer(column(3)).item() == 18);
}

TEST_CASE("program: four threads, a model each, give the serial results") {
  const nn::linear<96, 96> start;
  const auto x = randn<float, shape<128, 96>>();
  const auto train = [&](std::vector<double>& out) {
    auto model = start;
    optim::sgd sgd{model, {.lr = 0.1}};
    auto step = training(tag{}, [&](auto in) { sgd.minimize(mean(tanh(model(in)))); }, {.deterministic = true});
    for (int call = 0; call < 1000; ++call) step(x);
    out = array_of(model.weight.get()).items;
  };
  std::vector<double> serial;
  train(serial);
  std::vector<std::vector<double>> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (auto& result : results) threads.emplace_back(train, std::ref(result));
  for (std::thread& thread : threads) thread.join();
  CHECK(results == std::vector(4, serial));
}

TEST_CASE("program: inside it, a copy of a state is that state at the time of the copy") {
  state<float> count;
  state<float, shape<2>> pair(5);
  auto tick = inference(
      tag{},
      [&] {
        auto before = count;
        [](auto own) { assign(own, own + 1); }(count);
        assign(pair, 7);
        return std::tuple(before, count, pair);
      },
      options());
  tick();
  const auto [before, after, sevens] = tick();
  CHECK(before.item() == 1);
  CHECK(after.item() == 2);
  CHECK_ITEMS(sevens, 7, 7);
  CHECK_FAILS(error, "with assign", inference(tag{}, [&] { count = state<float>(1); })());
}

TEST_CASE("program: a clone follows the states that it only reads") {
  state<float> offset(1);
  auto add = inference(
      tag{}, [&](auto& x) { return x + offset; }, options());
  CHECK(add(make<shape<>>(5) * 2).item() == 11);
  auto copy = add.clone(tag{});
  offset.set(2);
  CHECK(copy(make<shape<>>(10)).item() == 12);
}

}  // namespace test
