#include <pthread.h>

#include "../support/op_check.hpp"

namespace test {

TEST_CASE("expression: it keeps its operands alive") {
  const auto fresh = [] { return make<shape<2>>(1, 2); };
  const auto chain = fresh() * 2 + fresh();
  const auto over_locals = [] {
    const auto local = make<shape<1, 2>>(3, 4);
    return matmul(local, transpose(local)) + 1;
  }();
  CHECK_ITEMS(chain, 3, 6);
  CHECK_ITEMS(over_locals, 26);
}

TEST_CASE("expression: the target may appear on the right") {
  auto a = make<shape<2, 2>>(1, 2, 3, 4);
  const float* place = a.data();
  a = transpose(a);
  CHECK_ITEMS(a, 1, 3, 2, 4);
  a = matmul(a, a);
  CHECK_ITEMS(a, 7, 15, 10, 22);
  a = a - view<shape<2>>(tag{}, a.data());
  CHECK_ITEMS(a, 0, 0, 3, 7);
  a = a + sum(a);
  CHECK_ITEMS(a, 10, 10, 13, 17);
  CHECK(a.data() == place);
}

TEST_CASE("expression: assigning an element-wise chain allocates nothing") {
  const auto a = to(tag{}, full<float, shape<5, 100>>(1));
  const auto b = to(tag{}, full<float, shape<100>>(2));
  auto c = a;
  const auto compute = [&] { c = relu(a * b - 1) + c; };
  compute();
  const long before = allocations();
  compute();
  CHECK(allocations() == before);
  CHECK(mean(c).item() == 3);
}

TEST_CASE("expression: offsets don't wrap at 2^31 elements") {
  tensor<std::uint8_t, shape<65536, 1>> column;
  tensor<std::uint8_t, shape<32769>> row;
  for (int place = 0; place < 65536; ++place) column(place, 0) = static_cast<std::uint8_t>(place / 1024);
  for (int place = 0; place < 32769; ++place) row(place) = static_cast<std::uint8_t>(place / 256);
  const tensor table = to(tag{}, column) + to(tag{}, row);
  REQUIRE(table.size() == 2147549184);
  CHECK(view<shape<>>(tag{}, table.data() + table.size() - 1).item() == 63 + 128);
  auto total = inference(
      tag{}, [](auto x) { return sum(x); }, options());
  CHECK(total(table).item() == sum(column).item() * 32769 + sum(row).item() * 65536);
}

TEST_CASE("expression: elements live off the stack") {
  double result = 0;
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, std::size_t{512} << 10);
  pthread_t thread{};
  const auto work = [](void* out) -> void* {
    const auto big = full<double, shape<32, 256, 256>>(1);
    const nn::linear<256, 4096> original;
    auto model = original;
    optim::adam adam{model};
    training(tag{}, [&](auto x) { adam.minimize(mean(model(x))); })(full<float, shape<8, 256>>(1));
    *static_cast<double*>(out) = mean(tensor(big) * 2).item() + mean(original.bias - model.bias).item();
    return nullptr;
  };
  REQUIRE(pthread_create(&thread, &small_stack, work, &result) == 0);
  pthread_join(thread, nullptr);
  CHECK(result == doctest::Approx(2.001).epsilon(1e-6));
}

TEST_CASE("expression: a formula outside a program, over mixed types, any strides and any length") {
  manual_seed(0);
  for (const int columns : {1, 15, 16, 700, 1543}) {
    CAPTURE(columns);
    const auto whole = randint<std::int32_t, any2>(-50, 50, extents{3, columns});
    const auto row = randint<bfloat16, any1>(-9, 9, extents{columns});
    const auto column = randint<double, any2>(1, 9, extents{3, 1});
    const auto a = to(tag{}, whole);
    const auto b = to(tag{}, row);
    const auto c = to(tag{}, column);
    const tensor<double, any2, tag> found = where(a > 3, cast<double>(a * 2 + 1), c) - abs(b) * 0.5 * c;
    tensor<double, any2, tag> in_place = found;
    in_place = (1 + in_place) * (in_place - c);
    std::vector<double> wanted;
    std::vector<double> wanted_in_place;
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < columns; ++j) {
        const double y = (whole(i, j) > 3 ? whole(i, j) * 2 + 1 : column(i, 0)) - std::abs(row(j)) * 0.5 * column(i, 0);
        wanted.push_back(y);
        wanted_in_place.push_back((1 + y) * (y - column(i, 0)));
      }
    }
    CHECK(array_of(found).items == wanted);
    CHECK(array_of(in_place).items == wanted_in_place);
  }
}

}  // namespace test
