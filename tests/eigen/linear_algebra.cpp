// The CPU's elimination in vectors, on sides and columns that leave each part of one.

#include "../support/op_check.hpp"

namespace test {

TEST_CASE("elimination: the results and a gradient meet their definitions") {
  manual_seed(0);
  auto run = training(backend::eigen, [](auto a, auto b) {
    auto x = solve(a, b);
    auto square = matmul(a, transpose(a));
    auto l = cholesky(square);
    return std::tuple(matmul(a, x), matmul(transpose(a), gradient(sum(x * b), b) - x), matmul(l, transpose(l)), square);
  });
  for (const auto& [side, columns] : {std::pair{5, 3}, {6, 13}, {23, 8}, {64, 111}, {256, 1}}) {
    const auto b = randn<double, any3>(extents{2, side, columns});
    const auto [again, transposed, product, square] = run(randn<double, any3>(extents{2, side, side}), b);
    CHECK(distance(array_of(again).items, array_of(b).items) <= 1e-9);
    CHECK(distance(array_of(transposed).items, array_of(b).items) <= 1e-9);
    CHECK(distance(array_of(product).items, array_of(square).items) <= 1e-12);
  }
}

TEST_CASE("elimination: a row or a column that repeats another is singular, however the others are scaled") {
  manual_seed(0);
  auto run = inference(backend::eigen, [](auto a) { return inverse(a); });
  for (int round = 0; round < 2000; ++round) {
    const int side = round % 100 == 0 ? 37 : 6 + round % 5;
    tensor<double, any2> a = randn<double, any2>(extents{side, side});
    for (int place = 0; place < side; ++place) a(side - 1, place) /= 1 << 20;
    for (int place = 0; place < side; ++place) a(place, side - 1) = a(place, side - 2);
    CHECK_FAILS(data_error, "is singular", run(a));
    CHECK_FAILS(data_error, "is singular", run(tensor<double, any2>(transpose(a))));
  }
}

}  // namespace test
