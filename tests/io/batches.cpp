#include <numeric>

#include "../support/support.hpp"

namespace test {

TEST_CASE("batches: each sample comes once, with its label, and the last batch is short") {
  tensor<std::int32_t, shape<672>> numbers;
  std::iota(numbers.span().begin(), numbers.span().end(), 0);
  const auto pairs = view<shape<672, 2>>(numbers.data(), strides{1, 0});
  batches shuffled({.size = 100, .shuffle = true}, pairs, numbers);
  CHECK(shuffled.size() == 7);

  std::vector<std::vector<int>> passes(2);
  for (std::vector<int>& seen : passes) {
    std::vector<std::int64_t> sizes;
    for (const auto& [x, y] : shuffled) {
      sizes.push_back(y.extent(0));
      CHECK(array_of(sum<1>(x)).items == array_of(y * 2).items);
      seen.insert(seen.end(), y.span().begin(), y.span().end());
    }
    CHECK(sizes == std::vector<std::int64_t>{100, 100, 100, 100, 100, 100, 72});
    CHECK(std::ranges::is_permutation(seen, numbers.span()));
  }
  CHECK(passes[0] != passes[1]);
}

TEST_CASE("batches: they take expressions and vectors, and can drop a short last one") {
  const tensor<float, shape<6>> all{1, 2, 3, 4, 5, 6};
  batches whole({.size = 2, .drop_last = true}, narrow<0>(all, 1, 5), std::vector{7, 8, 9, 10, 11});
  CHECK(whole.size() == 2);
  auto next = whole.begin();
  CHECK_ITEMS(std::get<0>(*next), 2, 3);
  CHECK_ITEMS(std::get<1>(*++next), 9, 10);
  CHECK(++next == whole.end());
}

TEST_CASE("batches: in order unless shuffled, and none for no samples") {
  batches ordered({.size = 2}, tensor<float, shape<3>>{1, 2, 3});
  auto next = ordered.begin();
  CHECK_ITEMS(std::get<0>(*next), 1, 2);
  CHECK_ITEMS(std::get<0>(*++next), 3);
  CHECK(batches({.size = 2}, tensor<float, shape<dynamic>>{}).size() == 0);
}

TEST_CASE("batches: a loop inside a loop over the same shuffled samples is refused") {
  const auto total_of_outer = [](bool shuffle) {
    batches data({.size = 1, .shuffle = shuffle}, tensor<float, shape<3>>{1, 2, 4});
    float total = 0;
    for (const auto& [x] : data) {
      total += x(0);
      for (const auto& inner : data) static_cast<void>(inner);
    }
    return total;
  };
  CHECK(total_of_outer(false) == 7);
  CHECK_FAILS(error, "give it batches of its own", total_of_outer(true));
}

TEST_CASE("batches: mistakes are named") {
  const tensor<float, shape<3>> three;
  CHECK_FAILS(error, "no batch left", *++batches({.size = 5}, three).begin());
  CHECK_FAILS(error, "at least 1", batches({.size = 0}, three));
  CHECK_FAILS(shape_error, "same number of samples: 3 == 4",
              batches({.size = 1}, three, tensor<float, shape<dynamic>>{extents{4}}));
}

}  // namespace test
