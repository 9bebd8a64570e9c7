#include <numeric>

#include "../support/support.hpp"

namespace test {

namespace {

/// The mean and the variance.
std::vector<double> moments_of(const array& drawn) {
  const auto count = static_cast<double>(drawn.items.size());
  const double middle = std::accumulate(drawn.items.begin(), drawn.items.end(), 0.0) / count;
  return {middle, std::inner_product(drawn.items.begin(), drawn.items.end(), drawn.items.begin(), 0.0) / count -
                      middle * middle};
}

}  // namespace

TEST_CASE("random: a program draws anew on each call and at each use, and a seed repeats it") {
  using many = shape<100000>;
  auto draw = inference(
      tag{},
      [](auto x) {
        return std::tuple(x + rand<float, many>(), x + randn<float, many>(), x + randint<float, many>(-1, 3),
                          randn_like(x) + randn_like(x), rand_like(x), bernoulli(x + 0.25));
      },
      options());
  const auto all = [&] {
    return std::apply([](const auto&... each) { return std::vector{array_of(each)...}; }, draw(tensor<float, many>{}));
  };
  manual_seed(0);
  const std::vector<array> first = all();
  const std::vector<array> second = all();
  manual_seed(0);
  const std::vector<array> again = all();
  const std::vector<double> expected[] = {{0.5, 1. / 12}, {0, 1}, {0.5, 1.25}, {0, 2}, {0.5, 1. / 12}, {0.25, 0.1875}};
  for (std::size_t place = 0; place < first.size(); ++place) {
    INFO("result ", place);
    CHECK(distance(moments_of(first[place]), expected[place]) <= 0.02);
    CHECK(first[place].items != second[place].items);
    CHECK(first[place].items == again[place].items);
  }
}

TEST_CASE("random: a backward pass sees the numbers of its forward pass") {
  const auto [y, slope] = with_gradients([](auto x) { return x * randn_like(x); }, make<shape<3>>(1, 1, 1));
  CHECK(array_of(y).items == array_of(slope).items);
}

TEST_CASE("random: both backends draw the same numbers") {
  const auto drawn = [](auto backend) {
    manual_seed(3);
    return array_of(inference(backend, [](auto x) { return rand_like(x); })(tensor<float, shape<37>>{})).items;
  };
  CHECK(drawn(tag{}) == drawn(backend::eigen));
}

TEST_CASE("random: multinomial draws with the odds of its weights, and bad ones are refused") {
  auto pick = inference(
      tag{}, [](auto rows, auto weights) { return multinomial(rows + weights); }, options());
  const tensor<float, shape<40000, 1>> rows;
  manual_seed(0);
  std::vector<double> shares(4);
  for (const double index : array_of(pick(rows, make<shape<4>>(1, 0, 6, 3))).items)
    shares.at(static_cast<std::size_t>(index)) += 1. / 40000;
  CHECK(distance(shares, {0.1, 0, 0.6, 0.3}) <= 0.02);
  CHECK(shares[1] == 0);
  for (const float bad : {0.F, -1.F, nan, inf})
    CHECK_FAILS(data_error, "multinomial: the weights", pick(rows, make<shape<4>>(0, 0, bad, 0)));
  CHECK_FAILS(data_error, "between 0 and 1", tensor(bernoulli(make<shape<2>>(0.5, 1.5))));
}

TEST_CASE("random: normal numbers follow the bell into its tails, on the host and in a program") {
  manual_seed(0);
  const auto host = randn<float, shape<400000>>();
  const auto drawn = inference(
      tag{}, [](auto x) { return randn_like(x); }, options())(host);
  for (std::vector<double> items : {array_of(host).items, array_of(drawn).items}) {
    double neighbours = 0;
    for (std::size_t place = 1; place < items.size(); ++place) neighbours += items[place - 1] * items[place];
    CHECK(std::abs(neighbours) < 5 * std::sqrt(4e5));
    for (const double edge : {-3.7, -2.5, -1.0, -0.1, 0.0, 0.3, 1.7, 3.0, 3.7}) {
      const double share = std::erfc(-edge / std::sqrt(2.0)) / 2;
      const auto below = static_cast<double>(std::ranges::count_if(items, [&](double item) { return item < edge; }));
      CHECK(std::abs(below - 4e5 * share) < 4.5 * std::sqrt(4e5 * share * (1 - share)));
    }
  }
}

}  // namespace test
