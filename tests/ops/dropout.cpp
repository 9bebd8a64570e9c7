#include <algorithm>

#include "../support/op_check.hpp"

namespace test {

namespace {

using ones_shape = shape<4096>;

int count_of(const std::vector<double>& items, double wanted) {
  return static_cast<int>(std::count(items.begin(), items.end(), wanted));
}

}  // namespace

TEST_CASE("dropout: each call and layer draws a fresh mask, and a seed repeats the sequence") {
  auto run = training(
      tag{},
      [](auto x) {
        auto y = dropout(x);
        return std::tuple(y, dropout(x), gradient(sum(y), x));
      },
      options());
  const auto ones = to(tag{}, full<float, ones_shape>(1));
  const auto draw = [&] {
    const auto [y, other, dx] = run(ones);
    CHECK(array_of(dx).items == array_of(y).items);
    CHECK(std::abs(mean(y * other).item() - 1) < 0.15);  // 2 if they were the same
    return array_of(y).items;
  };
  manual_seed(3);
  const std::vector<double> first = draw();
  const std::vector<double> second = draw();
  CHECK(first != second);
  CHECK(count_of(first, 0) + count_of(first, 2) == 4096);
  CHECK(std::abs(count_of(first, 0) - 2048) < 160);
  manual_seed(3);
  CHECK(draw() == first);
  CHECK(draw() == second);
}

TEST_CASE("dropout: its gradients agree with finite differences") {
  check_differences("softmax", recorded<double, any4>([](auto x) { return dropout(x, 0.3); }));
  check_differences("softmax", recorded<double, any4>([](auto x) { return dropout_channels(x, 0.3); }));
}

TEST_CASE("dropout: calls that are only queued draw their own masks too") {
  auto run = training(
      tag{}, [](auto x) { return dropout(x, 0.25); }, options());
  const auto ones = to(tag{}, full<bfloat16, ones_shape>(3));
  std::vector results(20, ones);
  for (auto& result : results) run.into(result, ones);
  for (std::size_t call = 1; call < results.size(); ++call) {
    CHECK(array_of(results[call]).items != array_of(results[call - 1]).items);
  }
  CHECK(std::abs(count_of(array_of(results[0]).items, 4) - 3072) < 140);
}

TEST_CASE("dropout: the mask is not inferred from the values, and probability 1 is safe") {
  const auto slopes =
      array_of(std::get<1>(with_gradients([](auto x) { return dropout(x); }, to(tag{}, tensor<double, ones_shape>{}))))
          .items;
  CHECK(count_of(slopes, 0) + count_of(slopes, 2) == 4096);
  CHECK(count_of(slopes, 0) * count_of(slopes, 2) > 0);
  const auto [y, dx] = with_gradients([](auto x) { return dropout(x, 1); }, make<shape<2>>(1, 2));
  CHECK_ITEMS(y, 0, 0);
  CHECK_ITEMS(dx, 0, 0);
  CHECK_FAILS(data_error, "the probability must be between 0 and 1", dropout(make<shape<>>(1), 1.5));
}

TEST_CASE("dropout: by channel, it keeps or drops all pixels together") {
  const auto [y, dx] =
      with_gradients([](auto x) { return dropout_channels(x); }, to(tag{}, full<float16, shape<8, 32, 3, 5>>(1)));
  const std::vector<double> sums = array_of(sum<2, 3>(y)).items;
  CHECK(count_of(sums, 0) + count_of(sums, 30) == 256);
  CHECK(std::abs(count_of(sums, 0) - 128) < 40);
  CHECK(array_of(dx).items == array_of(y).items);
}

TEST_CASE("dropout: it does nothing in inference, outside a program, or in evaluation mode") {
  nn::dropout<1.0> layer;
  const auto x = make<shape<2>>(1, 2);
  CHECK_ITEMS(layer(x), 1, 2);
  CHECK_ITEMS(inference(tag{}, [&](auto in) { return layer(in); })(x), 1, 2);
  auto run = training(tag{}, [&](auto in) { return layer(in); });
  CHECK_ITEMS(run(x), 0, 0);
  set_mode(layer, mode::eval);
  CHECK_ITEMS(run(x), 1, 2);
  set_mode(layer, mode::train);
  CHECK_ITEMS(run(x), 0, 0);
  nn::parameter<shape<2>> w;
  CHECK_FAILS(error, "must come from the program's arguments",
              training(tag{}, [&](auto in) { return in * layer(w); })(x));
}

}  // namespace test
