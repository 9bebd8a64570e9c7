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

TEST_CASE("softmax: no extent is limited by a launch grid") {
  CHECK(array_of(softmax<1>(to(tag{}, tensor<float, shape<1, 2, 65536, 1>>{}))).items == std::vector(131072, 0.5));
  CHECK(array_of(softmax<1>(to(tag{}, tensor<float, shape<65536, 2>>{}))).items == std::vector(131072, 0.5));
}

}  // namespace test
