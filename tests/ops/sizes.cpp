#include "../support/op_check.hpp"

namespace test {

TEST_CASE("sizes: PyTorch's numbers") {
  check_op<any4>("reshape_sizes", [](auto x) {
    return reshape(x, extent_of<0>(x) * extent_of<2>(x), -1, extent_of<3>(x)) / extent_of<1>(x);
  });
  check_op<any4>("narrow", [](auto x) { return select<-1>(narrow<1>(x, extent_of<1>(x) / 2, known<2>), -2); });
  check_op<any3, labels<shape<>>>("narrow_data", [](auto x, auto i) { return narrow<1>(x, i - 4, 2); });
  check_op<any3>("expand_sizes",
                 [](auto x) { return expand(x, 2, extent_of<0>(x), extent_of<0>(x), extent_of<2>(x)); });
  check_op<any4>("tril", [](auto x) { return tril(x, 1) + 2 * triu(x, -1); });
}

TEST_CASE("sizes: tensors from sizes alone") {
  const auto zero = make<shape<>>(0);
  const auto x = to(tag{}, tensor<float, any2>{extents{2, 5}});
  CHECK((extent_of<1>(x) % 3 + extent_of<0>(x) - known<1>).item() == 3);
  CHECK_ITEMS(arange(extent_of<0>(x), extent_of<1>(x)), 2, 3, 4);
  CHECK_ITEMS(arange(minimum(extent_of<1>(x), 3), maximum(known<4>, extent_of<1>(x))), 3, 4);
  CHECK_ITEMS(zero + arange(5, 0, -2), 5, 3, 1);
  CHECK_ITEMS(zero + arange(0, 1, 0.25), 0, 0.25, 0.5, 0.75);
  CHECK_ITEMS(zero + eye(2, known<3>), 1, 0, 0, 0, 1, 0);
  CHECK_ITEMS(full<std::uint8_t>(7, extent_of<0>(x), 1), 7, 7);
  CHECK_REFERENCE(zero + linspace(-1, 2.5, 7), "linspace");
  CHECK_REFERENCE(zero + hann_window(12), "hann_window");
  CHECK(tensor(zero + arange(0)).size() == 0);
  static_assert(std::is_same_v<decltype(arange(known<2> * known<3>))::shape_type, shape<6>>);
  CHECK_FAILS(data_error, "the step must lead from the start to the stop", arange(0, 5, -1));
}

TEST_CASE("sizes: they follow each call's extents, and a captured tensor's") {
  tensor<float, any1> captured{extents{2}};
  auto run = inference(
      tag{}, [&](auto x) { return sum(arange(extent_of<0>(x) * extent_of<0>(captured))); }, options());
  CHECK_ITEMS(run(tensor<float, any1>{extents{2}}), 6);
  CHECK_ITEMS(run(tensor<float, any1>{extents{3}}), 15);
  captured = tensor<float, any1>{extents{1}};
  CHECK_ITEMS(run(tensor<float, any1>{extents{3}}), 3);
}

TEST_CASE("sizes: those that don't fit throw with the numbers") {
  const auto x = to(tag{}, tensor<float, any2>{extents{2, 5}});
  CHECK_FAILS(shape_error, "10 == 6 is false (reshaping [2, 5] to [2, 3])", tensor(reshape(x, extent_of<0>(x), 3)));
  CHECK_FAILS(shape_error, "(reshaping [2, 5] to [dynamic, 4])", tensor(reshape(x, -1, 4)));
  CHECK_FAILS(shape_error, "at most one extent may be left to infer", reshape(x, -1, -1));
  CHECK_FAILS(shape_error, "must lie within the axis: 6 <= 5", tensor(narrow<1>(x, 4, 2)));
  CHECK_FAILS(shape_error, "must lie within the axis: 6 <= 5", tensor(select<1>(x, -6)));
  CHECK_FAILS(shape_error, "a divisor must be at least 1", (extent_of<0>(x) / 0).item());
  CHECK_FAILS(shape_error, "can't be negative, but got -2", full<float>(0, -2));
}

TEST_CASE("sizes: what a model expects of them is checked for each call, and gradients pass") {
  auto run = training(
      tag{},
      [](auto x) {
        const auto length = extent_of<0>(x);
        return gradient(sum(square(expect_equal(expect_at_most(x, length, 4), length % 2, 0))), x);
      },
      options());
  CHECK_ITEMS(run(full<float, any1>(3, extents{2})), 6, 6);
  CHECK_FAILS(shape_error, "that the model is for: 6 <= 4", run(tensor<float, any1>{extents{6}}));
  CHECK_FAILS(shape_error, "as the model needs them: 1 == 0", run(tensor<float, any1>{extents{3}}));
}

TEST_CASE("type_as: a parameter takes the type and the program of a value") {
  const nn::parameter<shape<2>> weight(1.00390625F);
  auto run = training(
      tag{},
      [&](auto x) {
        value h = type_as(weight, x);
        h = h * x;
        return std::tuple(h, gradient(sum(cast<float>(h)), weight));
      },
      options());
  const auto [y, slope] = run(tensor<bfloat16, shape<2>>{1, 3});
  static_assert(std::is_same_v<decltype(y)::value_type, bfloat16>);
  CHECK_ITEMS(y, 1, 3);
  CHECK_ITEMS(slope, 1, 3);
  CHECK_ITEMS(type_as(make<shape<2>>(1.00390625, 2), bfloat16{}), 1, 2);
}

TEST_CASE("narrow: one plan serves every place that is data, and one out of range changes nothing") {
  state<float, shape<2>> total;
  auto run = inference(
      tag{}, [&](auto x, auto start) { assign(total, total + narrow<0>(x, start, known<2>)); }, options());
  const auto x = make<shape<4>>(1, 2, 4, 8);
  run(x, 0);
  const std::string plans = run.describe();
  run(x, 2);
  run(x, -3);
  CHECK(run.describe() == plans);
  CHECK_FAILS(data_error, "the place is 3, but can be at most 2", run(x, 3));
  CHECK_FAILS(data_error, "the place is -5", run(x, -5));
  CHECK_ITEMS(total.get(), 7, 14);
}

}  // namespace test
