#include "../support/op_check.hpp"

namespace test {

TEST_CASE("matmul: PyTorch's numbers") {
  check_op<any2, any2>("matmul", [](auto a, auto b) { return matmul(a, b); });
  check_op<any2, any2>("matmul_transposed", [](auto a, auto b) { return matmul(transpose(a), transpose(b)); });
  check_op<any3, any2, any1>("linear", [](auto x, auto w, auto b) { return linear(x, w, b); });
  check_op<any2, any2, any1>("linear_relu", [](auto x, auto w, auto b) { return relu(linear(x, w, b)); });
  check_op<shape<19>, shape<11, 19>>("linear_vector", [](auto x, auto w) { return linear(x, w); });
}

TEST_CASE("matmul: it doesn't read what its output held") {
  auto product = inference(
      tag{}, [](auto a, auto b) { return matmul(a, b); }, options());
  auto y = product(to(tag{}, full<float, shape<3, 5>>(nan)), to(tag{}, full<float, shape<5, 7>>(nan)));
  product.into(y, to(tag{}, full<float, shape<3, 5>>(1)), to(tag{}, full<float, shape<5, 7>>(1)));
  CHECK(array_of(y).items == std::vector(21, 5.0));
}

TEST_CASE("matmul: with no terms it gives zeros, or the bias") {
  const auto [y, dx, dw, db] =
      with_gradients([](auto x, auto w, auto b) { return linear(x, w, b); }, tensor<float, shape<2, 0>>{},
                     tensor<float, shape<3, 0>>{}, tensor<float, shape<3>>{1, 2, 3});
  CHECK_ITEMS(y, 1, 2, 3, 1, 2, 3);
  CHECK_ITEMS(db, 2, 2, 2);
}

TEST_CASE("matmul: relu after it passes NaN on") {
  CHECK_ITEMS(relu(matmul(make<shape<4, 1>>(nan, 0, -1, 1), make<shape<1, 1>>(1))), nan, 0, 0, 1);
}

TEST_CASE("matmul: float is full single precision") {
  tensor<float, shape<64, 64>> identity;
  for (int place = 0; place < 64; ++place) identity(place, place) = 1;
  const auto y = matmul(to(tag{}, full<float, shape<64, 64>>(1 + 0x1p-12)), to(tag{}, identity));
  CHECK(array_of(y).items == std::vector(4096, 1.000244140625));
}

TEST_CASE("matmul: batches and vectors give PyTorch's numbers") {
  check_op<any4, any3>("matmul_batched", [](auto a, auto b) { return matmul(a, b); });
  check_op<any3, any2>("matmul_by_matrix", [](auto a, auto b) { return matmul(a, b); });
  check_op<any1, any3, any1>("matmul_vectors", [](auto a, auto m, auto b) { return matmul(matmul(a, m), b); });
}

TEST_CASE("matmul: a batch is not limited by a launch grid") {
  const auto ones = to(tag{}, full<float, shape<70000, 2, 2>>(1));
  CHECK_ITEMS(sum(matmul(ones, ones)), 560000);
}

TEST_CASE("matmul: many tiny matrices, with or without whole packets along each axis") {
  const auto passes = [](auto a, auto b, auto dy) {
    value y = matmul(a, transpose<1, 2>(b));
    value twice = relu(matmul(y, b) + a);
    auto loss = sum(y * dy);
    return concat<0>(flatten<0, 2>(twice), flatten<0, 2>(gradient(loss, a)), flatten<0, 2>(gradient(loss, b)));
  };
  manual_seed(0);
  for (const auto& [rows, depth, columns] :
       {std::tuple{9, 64, 9}, {3, 3, 3}, {1, 7, 16}, {5, 8, 1}, {16, 40, 11}, {17, 16, 3}}) {
    const auto a = randn<float, any3>(extents{67, rows, depth}), b = randn<float, any3>(extents{67, columns, depth});
    const auto dy = randn<float, any3>(extents{67, rows, columns});
    const array expected = array_of(
        training(backend::eigen, [&](auto... in) { return passes(cast<double>(in)...); }, {.merge = false})(a, b, dy));
    CHECK(distance(array_of(training(tag{}, passes)(a, b, dy)).items, expected.items) <= 1e-5);
    CHECK(distance(array_of(training(tag{}, [&](auto... in) { return passes(cast<float16>(in)...); })(a, b, dy)).items,
                   expected.items) <= 4e-3);
  }
}

}  // namespace test
