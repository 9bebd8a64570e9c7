// What a program reads is current on every call, or is refused.

#include <optional>

#include "../support/op_check.hpp"

namespace test {

TEST_CASE("captures: every op sees a tensor's new elements, however they were written") {
  using square = shape<1, 1>;
  auto w = make<square>(1);
  auto other = make<square>(5);
  int recordings = 0;
  const auto by_value = [](auto x, auto weight) { return x * weight; };
  auto run = inference(
      tag{},
      [&](auto x) { return ++recordings, concat<0>(linear(x, w), by_value(x, w), x * transpose(w), x * (w + 0)); },
      options());
  const auto one = make<square>(1);
  const auto check = [&](auto& user, double wanted) { CHECK(array_of(user(one)).items == std::vector(4, wanted)); };
  check(run, 1);
  auto twin = run.clone(tag{});
  w = w * 2;
  check(run, 2);
  w = make<square>(3);
  check(twin, 3);
  check(run, 3);
  inference(tag{}, [](auto x) { return x + 1; }).into(w, w);
  check(run, 4);
  w = other;
  check(run, 5);
  auto alias = view<square>(tag{}, w.data());
  check(run, 5);
  alias = one * 6;
  check(run, 6);
  CHECK(recordings == 1);
  std::swap(w, other);
  check(run, 5);
  CHECK_ITEMS(other, 6);
}

TEST_CASE("captures: host tensors, views, lazy expressions and new extents") {
  std::vector<float> memory{1, 2};
  const auto viewed = view(memory);
  auto table = full<float, any1>(1, extents{2});
  const auto lazy = sum(table);
  auto run = inference(
      tag{}, [&](auto x) { return std::tuple(x * viewed, x * sum(to(tag{}, table)), x * mean(table), x * lazy); },
      options());
  const auto one = make<shape<>>(1);
  run(one);
  memory[1] = 7;
  table(0) = 5;
  const auto [first, total, average, lazy_total] = run(one);
  CHECK_ITEMS(first, 1, 7);
  CHECK(std::vector{total.item(), average.item(), lazy_total.item()} == std::vector<float>{6, 3, 6});
  table = full<float, any1>(2, extents{5});
  CHECK_ITEMS(std::get<1>(run(one)), 10);
}

TEST_CASE("captures: a tensor that is made inside the function is a constant") {
  auto run = inference(
      tag{},
      [](auto x) {
        tensor<float, shape<1, 2>> steps{1, 2};
        auto first = x * steps;
        steps(0, 0) = 10;
        const tensor total = matmul(steps, transpose(steps));
        return first + steps + total.item();
      },
      options());
  run(make<shape<>>(1));
  CHECK_ITEMS(run(make<shape<>>(2)), 116, 110);
}

TEST_CASE("captures: a tensor that is made on first use, or replaced by another, is followed") {
  std::optional<tensor<float, shape<>>> table;
  auto run = inference(
      tag{}, [&](auto x) { return x * (table ? *table : table.emplace(2)); }, options());
  const auto one = make<shape<>>(1);
  CHECK_ITEMS(run(one), 2);
  (*table)() = 3;
  CHECK_ITEMS(run(one), 3);
  table.emplace(4);
  CHECK_ITEMS(run(one), 4);
  tensor<float, shape<>> next = 5;
  float* const element = next.data();
  *table = std::move(next);
  *element = 6;
  CHECK_ITEMS(run(one), 6);
}

TEST_CASE("captures: what would happen only once is refused") {
  const auto inside = [](auto action) { inference(tag{}, [&](auto x) { return action(), x; })(make<shape<>>(1)); };
  nn::parameter<shape<1>> w(1);
  state<float> count;
  tensor<float, shape<1>> mask{1};
  auto other = inference(tag{}, [](auto x) { return x; });
  CHECK_FAILS(error, "can't be read on the host", inside([&] { return count.item(); }));
  CHECK_FAILS(error, "can't be read on the host", inside([&] { return w.get(); }));
  CHECK_FAILS(error, "`auto` or `value`", inside([&] { return tensor(w * mask); }));
  CHECK_FAILS(error, "captured tensor", inside([&] { return mask.item(); }));
  CHECK_FAILS(error, "captured tensor", inside([&] { return tensor(mask * 2); }));
  CHECK_FAILS(error, "captured tensor", inside([&] { return sum(mask).item(); }));
  CHECK_FAILS(error, "captured tensor", inside([&] { return mask(0) = 2; }));
  CHECK_FAILS(error, "captured tensor", inside([&] { return to_vector(mask); }));
  CHECK_FAILS(error, "inside another", inside([&] { return other(mask); }));
  CHECK_FAILS(error, "on the host", inside([] { return randn<float, shape<>>().item(); }));
  const std::vector<float> memory{1};
  CHECK_FAILS(error, "Make the view outside", inside([&] { return value(view(memory)); }));
  CHECK(mask(0) == 1);
}

TEST_CASE("captures: a layer's probability of dropout is current") {
  nn::dropout<0.0> layer;
  auto run = training(
      tag{}, [&](auto x) { return sum(layer(x)); }, options());
  CHECK_ITEMS(run(make<shape<2>>(1, 2)), 3);
  layer.p = 1;
  CHECK_ITEMS(run(make<shape<2>>(1, 2)), 0);
}

TEST_CASE("expression: one over weights that have since changed is refused") {
  nn::parameter<shape<>> w(1);
  optim::sgd sgd{w, {.lr = 1}};
  const auto x = make<shape<2>>(1, 2);
  const auto before = sum(x * w);
  const auto penalty = w * w;
  CHECK_ITEMS(before, 3);
  auto step = training(
      tag{}, [&](auto in) { return sgd.minimize(sum(in * w)), penalty; }, options());
  step(x);
  CHECK_FAILS(error, "assign it to a tensor at once", before.item());
  CHECK_FAILS(error, "has changed since", penalty.item());
  CHECK_ITEMS(step(x), 4);
  CHECK_ITEMS(sum(x * w), -15);
}

TEST_CASE_TEMPLATE("program: bad data undoes the updates before it", T, float, bfloat16) {
  manual_seed(0);
  nn::linear<8, 8> first, second;
  auto spared_first = first;
  auto spared_second = second;
  const auto x = to(tag{}, randn<T, shape<2, 8>>());
  const auto train = [&](auto& a, auto& b, bool with_bad_call) {
    optim::adam of_a{a, {.lr = 0.1}}, of_b{b, {.lr = 0.1}};
    state<std::int32_t> calls;
    auto step = training(
        tag{},
        [&](auto in, auto classes) {
          assign(calls, calls + 1);
          of_a.minimize(mean(cast<float>(a(in))));
          of_b.minimize(cross_entropy(b(a(in)), classes));
        },
        options());
    step(x, make<shape<2>, std::int32_t>(0, 1));
    if (with_bad_call) CHECK_FAILS(data_error, "out of range", step(x, make<shape<2>, std::int32_t>(0, 8)));
    step(x, make<shape<2>, std::int32_t>(2, 1));
    CHECK(calls.item() == 2);
  };
  train(first, second, true);
  train(spared_first, spared_second, false);
  CHECK(array_of(first.weight).items == array_of(spared_first.weight).items);
  CHECK(array_of(second.weight).items == array_of(spared_second.weight).items);
}

TEST_CASE("program: check_finite undoes the updates before it") {
  nn::parameter<shape<>> w(1);
  optim::sgd sgd{w, {.lr = 1}};
  auto step = training(tag{}, [&](auto x) { return sgd.minimize(w * x), sqrt(w + x * 0); }, {.check_finite = true});
  CHECK_FAILS(data_error, "check_finite", step(make<shape<>>(9)));
  CHECK_ITEMS(w, 1);
}

TEST_CASE("program: resetting two that share a state zeroes it once") {
  state<float> total(5);
  const auto add = [&](auto x) { return assign(total, total + x), total; };
  auto first = inference(tag{}, add, options());
  auto second = inference(tag{}, add, options());
  first.reset();
  second.reset();
  first(make<shape<>>(10));
  CHECK_ITEMS(second(make<shape<>>(1)), 11);
}

TEST_CASE("program: checks that don't depend on an effect come before it, and need no copies") {
  state<float> total;
  auto run = inference(
      tag{},
      [&](auto x, auto places) {
        assign(total, total + sum(x));
        auto shifted = x + total;
        return gather<0>(shifted, places);
      },
      options());
  CHECK_ITEMS(run(make<shape<2>>(1, 2), make<shape<1>, std::int32_t>(1)), 5);
  CHECK_FAILS(data_error, "out of range", run(make<shape<2>>(1, 2), make<shape<1>, std::int32_t>(2)));
  CHECK(total.item() == 3);
  CHECK_FALSE(mentions(run.describe(), "back up"));
}

TEST_CASE("clone: set reaches it, and a training program's shares the states") {
  state<float> total;
  const auto add = [&](auto x) { return assign(total, total + x), total; };
  const auto one = make<shape<>>(1);
  auto original = inference(tag{}, add, options());
  auto early = original.clone(tag{});
  original(one);
  auto late = original.clone(tag{});
  CHECK_ITEMS(early(one) + late(one), 4);
  total.set(10);
  CHECK_ITEMS(original(one) + early(one) + late(one), 33);
  late.reset();
  total.set(20);
  early.reset();
  CHECK_ITEMS(concat<0>(unsqueeze<0>(early(one)), unsqueeze<0>(late(one))), 1, 21);

  auto trainer = training(tag{}, add, options()).clone(tag{});
  trainer(one);
  CHECK(total.item() == 21);
}

TEST_CASE("clone: those of two programs that share a state are refused") {
  state<float> total;
  auto writer = inference(
      tag{}, [&](auto x) { assign(total, x); }, options());
  auto reader = inference(
      tag{}, [&](auto x) { return x + total; }, options());
  const auto one = make<shape<>>(1);
  {
    auto writing = writer.clone(tag{});
    auto reading = reader.clone(tag{});
    writing(one);
    for (int attempt = 0; attempt < 2; ++attempt) CHECK_FAILS(error, "no longer share it", reading(one));
    reader(one);
    CHECK_FAILS(error, "no longer share it", reader.clone(tag{}));
  }
  CHECK_ITEMS(reader.clone(tag{})(one), 1);
}

TEST_CASE("view: swapping two exchanges their elements") {
  auto both = make<shape<4>>(1, 2, 3, 4);
  auto a = view<shape<2>>(tag{}, both.data());
  auto b = view<shape<2>>(tag{}, both.data() + 2);
  std::swap(a, b);
  CHECK_ITEMS(both, 3, 4, 1, 2);
  std::ranges::swap(a, b);
  CHECK_ITEMS(both, 1, 2, 3, 4);
}

}  // namespace test
