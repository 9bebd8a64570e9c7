#include "../support/op_check.hpp"

namespace test {

TEST_CASE("softmax: PyTorch's numbers") {
  check_op<any4>("softmax", [](auto x) { return softmax<1>(x); });
  check_op<any4>("log_softmax", [](auto x) { return log_softmax<-1>(x); });
}

TEST_CASE("softmax: it subtracts the true maximum") {
  CHECK_ITEMS(softmax<1>(make<shape<3, 2>>(-2e4, -2e4, 0, -inf, -inf, -inf)), 0.5, 0.5, 1, 0, nan, nan);
  CHECK_ITEMS(softmax<0>(make<shape<2, 3>>(-2e4, 0, -inf, -2e4, -inf, -inf)), 0.5, 1, nan, 0.5, 0, nan);
  CHECK_ITEMS(softmax<0>(make<shape<3>>(1, nan, 2)), nan, nan, nan);
}

TEST_CASE("softmax: its logarithm stays accurate for huge logits") {
  const double half = std::log(0.5);
  CHECK_ITEMS(log_softmax<1>(make<shape<2, 2>>(1e8, 1e8, 0, -inf)), half, half, 0, -inf);
  CHECK_ITEMS(log_softmax<0>(make<shape<2, 2>>(1e8, 0, 1e8, -inf)), half, 0, half, -inf);
  auto normalise = inference(
      tag{}, [](auto x) { return log_softmax<1>(x); }, options());
  for (const int length : {7, 100, 1000, 5000, 70000}) {
    for (const extents& sizes : {extents{3, length, 1}, extents{1, length, 3}, extents{70, length, 1}}) {
      const std::vector<double> found = array_of(normalise(full<float, any3>(1e8, sizes))).items;
      CHECK_MESSAGE(distance(found, std::vector(found.size(), -std::log(length))) <= 1e-4, detail::text({sizes}));
    }
  }
}

TEST_CASE("softmax: a line of the lowest number, as a mask leaves it, is uniform") {
  auto normalise = inference(
      tag{}, [](auto x) { return std::tuple(softmax<1>(x), log_softmax<1>(x)); }, options());
  for (const int length : {1, 9, 20, 100, 9000}) {
    for (const extents& sizes : {extents{3, length, 1}, extents{2, length, 3}, extents{1, length, 70}}) {
      const auto [shares, logs] = normalise(full<float, any3>(std::numeric_limits<float>::lowest(), sizes));
      const auto count = static_cast<size_t>(shares.size());
      CHECK_MESSAGE(distance(array_of(shares).items, std::vector(count, 1.0 / length)) <= 1e-4, detail::text({sizes}));
      CHECK_MESSAGE(distance(array_of(exp(logs)).items, std::vector(count, 1.0 / length)) <= 1e-4,
                    detail::text({sizes}));
    }
  }
}

TEST_CASE("softmax: lines of every length and stride equal the formula") {
  auto both = inference(
      tag{},
      [](auto x) {
        const auto powers = exp(cast<double>(x));
        return std::tuple(softmax<1>(x), powers / sum<1, keep_dims>(powers));
      },
      options());
  for (const extents& sizes :
       {extents{700, 3, 1}, extents{37, 131, 1}, extents{3, 2051, 1}, extents{2, 40001, 1}, extents{5, 7, 300},
        extents{3, 301, 33}, extents{2, 1001, 3}, extents{3, 8192, 1}, extents{1, 270000, 17}}) {
    const auto [found, expected] = both(randn<float, any3>(sizes));
    CHECK_MESSAGE(distance(array_of(found).items, array_of(expected).items) <= 1e-4, detail::text({sizes}));
  }
}

TEST_CASE("softmax: no extent is limited by a launch grid") {
  CHECK(array_of(softmax<1>(to(tag{}, tensor<float, shape<1, 2, 65536, 1>>{}))).items == std::vector(131072, 0.5));
  CHECK(array_of(softmax<1>(to(tag{}, tensor<float, shape<65536, 2>>{}))).items == std::vector(131072, 0.5));
}

}  // namespace test
