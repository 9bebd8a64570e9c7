// Expressions outside a program: small static ones run on the stack, and others reuse their plan.

#include "../support/op_check.hpp"

namespace test {
namespace {

/// Assigns `f` of random tensors, which must allocate nothing and give what a program gives.
template <class... Shapes>
void check_unplanned(auto f) {
  std::apply(
      [&](const auto&... x) {
        tensor y = inference(backend::eigen, f)(x...);
        const array expected = array_of(y);
        std::ranges::fill(y.span(), nan);
        const long before = allocations();
        y = f(x...);
        CHECK(allocations() == before);
        CHECK(distance(array_of(y).items, expected.items) <= 1e-5);
      },
      std::tuple{randn<float, Shapes>()...});
}

}  // namespace

TEST_CASE("unplanned: small static expressions allocate nothing") {
  const auto product = [](const auto& a, const auto& b) { return matmul(a, b); };
  check_unplanned<shape<4, 4>, shape<4, 4>>(product);
  check_unplanned<shape<17, 5>, shape<5, 43>>(product);
  check_unplanned<shape<3, 2, 7>, shape<3, 7, 9>>(product);
  check_unplanned<shape<2, 3, 5>, shape<6, 5>, shape<6>>(
      [](const auto& x, const auto& w, const auto& bias) { return log_softmax<1>(relu(linear(x, w, bias)) + 1); });
  check_unplanned<shape<2, 3, 4>>([](const auto& x) { return mean<1>(permute<2, 0, 1>(x)) * max(flatten(x)); });
}

TEST_CASE("unplanned: the result may be an operand, and an operand may be strided") {
  tensor<float, shape<2, 2>> a{1, 2, 3, 4};
  a = matmul(a, transpose(a));
  CHECK_ITEMS(a, 5, 11, 11, 25);
  a(0, 1) = 0;
  a = transpose(a);
  CHECK_ITEMS(a, 5, 11, 0, 25);
  const std::array<float, 3> items{1, 2, 3};
  a = matmul(view<shape<2, 2>>(items.data(), strides{0, 2}), a);
  CHECK_ITEMS(a, 5, 86, 5, 86);
}

TEST_CASE("unplanned: an expression that was moved from is refused") {
  auto product = matmul(full<float, shape<4, 4>>(1), full<float, shape<4, 4>>(2));
  const auto taken = std::move(product);
  CHECK(tensor(taken)(3, 3) == 8);
  CHECK_FAILS(error, "moved from", tensor(product));  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("kept plans: the same expression again plans nothing, and one that differs in anything is not mistaken") {
  auto x = full<float, any2>(1, extents{3, 29});
  const auto allocated = [&](float factor, int shift, double expected) {
    const long before = allocations();
    const tensor y = roll<1>(cumsum<1>(x) * factor, shift);
    const long count = allocations() - before;
    CHECK(y(2, 0) == expected);
    return count;
  };
  const long first = allocated(2, 1, 58);
  x(2, 0) = 2;
  CHECK(allocated(2, 1, 60) < first / 2);
  allocated(3, 1, 90);
  allocated(3, 2, 87);
  x = full<float, any2>(1, extents{3, 30});
  allocated(3, 2, 87);
}

}  // namespace test
