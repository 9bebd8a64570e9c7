#include "../support/op_check.hpp"

namespace test {

TEST_CASE("gather: PyTorch's numbers") {
  check_op<any3, labels<any3>>("gather", [](auto x, auto i) { return gather<1>(x, i); });
  check_op<any2, labels<any2>>("gather_last", [](auto x, auto i) { return gather<-1>(x, i); });
  check_op<any2, labels<any2>>("embedding", [](auto w, auto i) { return embedding(i, w); });
  check_op<any3>("top_k", [](auto x) { return top_k<5, 1>(x).first; });
  const auto padded = [](auto w) { return embedding(tensor<std::int32_t, shape<3>>{0, 2, 0}, w, {.padding_idx = -1}); };
  CHECK_ITEMS(std::get<1>(with_gradients(padded, make<shape<3, 1>>(1, 2, 3))), 2, 0, 0);
  CHECK_ITEMS(one_hot<3>(make<shape<2>, std::uint8_t>(2, 0)), 0, 0, 1, 1, 0, 0);
}

TEST_CASE("gather: an index out of range is an error, and changes nothing") {
  const auto x = make<shape<2, 2>>(1, 2, 3, 4);
  CHECK_FAILS(data_error, "gather: index -1 at position 1 is out of range for 2 cells",
              tensor(gather<1>(x, make<shape<2, 1>, std::int64_t>(0, -1))));
  CHECK_FAILS(data_error, "one_hot: label 3 at position 0 is out of range for 3 classes",
              tensor(one_hot<3>(make<shape<>, std::int32_t>(3))));
  nn::embedding<2, 2> table;
  table.weight = tensor<float, shape<2, 2>>{1, 2, 3, 4};
  optim::sgd sgd{table, {.lr = 1}};
  auto step = training(
      tag{}, [&](auto rows) { sgd.minimize(sum(table(rows))); }, options());
  CHECK_FAILS(data_error, "embedding: index 2 at position 1 is out of range for 2 rows",
              step(make<shape<2>, std::int32_t>(0, 2)));
  step(make<shape<2>, std::int32_t>(1, 1));
  CHECK_ITEMS(table.weight.get(), 1, 2, 1, 2);
}

TEST_CASE("top_k: of equals the first comes first, and NaN is the largest") {
  CHECK_REFERENCE((top_k<12, 1>(to(tag{}, tensor_of<float, any4>(reference("argmax/x")))).second), "top_k/indices");
  const auto x = make<shape<5>>(2, nan, 1, 2, -inf);
  CHECK_ITEMS(top_k<3>(x).second, 1, 0, 3);
  CHECK_ITEMS(top_k<5>(x, {.largest = false}).first, -inf, 1, 2, 2, nan);
}

TEST_CASE("embedding: padding_idx is checked and counted from the end when the rows are dynamic too") {
  const auto table = to(tag{}, tensor<float, shape<dynamic, 1>>{extents{2}});
  const auto padded = [&](std::int64_t row) {
    const auto take = [row](auto w) {
      return embedding(tensor<std::int32_t, shape<2>>{0, 1}, w, {.padding_idx = row});
    };
    return std::get<1>(with_gradients(take, table));
  };
  CHECK_ITEMS(padded(-1), 1, 0);
  CHECK_FAILS(data_error, "padding_idx 2 is out of range for 2 rows", padded(2));
}

}  // namespace test
