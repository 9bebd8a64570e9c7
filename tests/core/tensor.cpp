#include <sstream>

#include "../support/support.hpp"

namespace test {

TEST_CASE("tensor: it starts as zeros, and is indexed alike in either layout") {
  CHECK_ITEMS((tensor<float, shape<2>, tag>{}), 0, 0);
  const tensor<std::int32_t, shape<1, 2, 1, 3>, backend::eigen_t, channels_last> t{1, 2, 3, 4, 5, 6};
  CHECK(t(0, 1, 0, 0) == 4);
  CHECK(t(0, -1, 0, -1) == 6);
  CHECK(std::vector(t.span().begin(), t.span().end()) == std::vector{1, 4, 2, 5, 3, 6});
  CHECK_ITEMS(to(tag{}, t) + 0, 1, 2, 3, 4, 5, 6);
  CHECK_FAILS(shape_error, "index 2 is outside axis 1 of [1, 2, 1, 3]", t(0, 2, 0, 0));
  CHECK_FAILS(shape_error, "axis 4", t.extent(4));
}

TEST_CASE("tensor: ranks 0 and 8") {
  CHECK(make<shape<>>(2.5).item() == 2.5);
  const auto deep = to(tag{}, full<float, shape<2, 1, 2, 1, 2, 1, 2, 3>>(1));
  CHECK(sum(deep + transpose<0, 6>(deep)).item() == 96);
}

TEST_CASE("tensor: dynamic extents") {
  using batch = tensor<float, shape<dynamic, 3>, tag>;
  batch t{extents{std::size_t{2}}};
  CHECK(t.extent(0) == 2);
  CHECK(batch{extents{5, 3}}.size() == 15);
  t = make<shape<1, 3>>(1, 2, 3);
  CHECK(t.extent(0) == 1);
  CHECK_FAILS(shape_error, "[5, 4] don't fit shape [dynamic, 3]", batch{extents{5, 4}});
  CHECK_FAILS(shape_error, "can't be negative", batch{extents{-2}});
  CHECK_FAILS(shape_error, "more than 2^56", batch{extents{std::int64_t{1} << 62}});
  CHECK_FAILS(shape_error, "same extents: 2 == 1", tensor<float, shape<2, 3>, tag>(t));
  CHECK_FAILS(shape_error, "exactly one element", t.item());
}

TEST_CASE("tensor: too much memory throws, and nothing else suffers") {
  CHECK_FAILS(memory_error, "bytes wanted", tensor<float, shape<dynamic>, tag>{extents{std::int64_t{1} << 50}});
  CHECK_ITEMS(make<shape<1>>(1) + 1, 2);
}

TEST_CASE("tensor: it copies as a value") {
  auto a = make<shape<2>>(1, 2);
  auto b = a;
  b += 10;
  CHECK_ITEMS(a, 1, 2);
  auto c = std::move(b);
  b = a;
  CHECK_ITEMS(b, 1, 2);
  CHECK_ITEMS(c, 11, 12);
}

TEST_CASE("tensor: printing") {
  const auto printed = [](const auto& x) {
    std::ostringstream out;
    out << x;
    return out.str();
  };
  CHECK(printed(make<shape<2, 2>>(1, 2.5, 3, 4)) == "[[1, 2.5],\n [3, 4]]");
  CHECK(printed(make<shape<>, std::uint8_t>(65)) == "65");
  CHECK(printed(tensor<float, shape<dynamic>>{}) == "[]");
  CHECK(printed(tensor<float, shape<2000>>{}) == "[0, 0, 0, ..., 0, 0, 0]");
}

TEST_CASE("tensor: random fills follow the seed and their distributions") {
  using many = shape<100'000>;
  manual_seed(7);
  const auto normal = randn<double, many>();
  const auto uniform = rand<float, many>();
  const auto dice = randint<std::int32_t, many>(1, 7);
  CHECK(std::abs(mean(normal).item()) < 0.02);
  CHECK(mean(normal * normal).item() == doctest::Approx(1).epsilon(0.02));
  CHECK(mean(uniform).item() == doctest::Approx(0.5).epsilon(0.01));
  CHECK(std::ranges::min(dice.span()) == 1);
  CHECK(std::ranges::max(dice.span()) == 6);
  CHECK(randn<double, many>()(0) != normal(0));
  manual_seed(7);
  CHECK(array_of(randn<double, many>()).items == array_of(normal).items);
  CHECK_FAILS(data_error, "can't hold", randint<std::uint8_t, many>(0, 300));
}

TEST_CASE("view: it reads and writes the user's memory") {
  float memory[] = {1, 2, 3, 4, 5, 6};
  const float* constant = memory;
  CHECK_ITEMS((view<shape<dynamic, 2>>(constant, extents{3}, strides{1, 3})), 1, 4, 2, 5, 3, 6);
  view<shape<3>>(memory, strides{2}) = view<shape<3>>(constant + 1, strides{2}) * 10;
  CHECK_ITEMS(view<shape<6>>(constant), 20, 2, 40, 4, 60, 6);
  view<shape<2>>(memory) += 1;
  CHECK(memory[1] == 3);
  CHECK_FAILS(shape_error, "in one place", view<shape<2, 2>>(memory, strides{3, 0}) = tensor<float, shape<2, 2>>{});
  CHECK_FAILS(shape_error, "gaps", view<shape<3>>(constant, strides{2}).span());
  CHECK_FAILS(shape_error, "negative", view<shape<3>>(constant, strides{-1}));
  CHECK_FAILS(shape_error, "in one place", view<shape<3>>(memory, strides{0}) = tensor<float, shape<3>>{});
  CHECK_FAILS(data_error, "null", view<shape<3>>(static_cast<float*>(nullptr)));
}

TEST_CASE("view: on the backend's own memory") {
  auto t = make<shape<4>>(1, 2, 3, 4);
  view<shape<3>>(tag{}, t.data() + 1) = view<shape<3>>(tag{}, t.data());
  CHECK_ITEMS(t, 1, 1, 2, 3);
}

}  // namespace test
