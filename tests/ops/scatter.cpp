#include "../support/op_check.hpp"

namespace test {

TEST_CASE("scatter: PyTorch's numbers") {
  check_op<any3, labels<any1>>("index_select", [](auto x, auto i) { return index_select<1>(x, i); });
  check_op<any2, labels<any2>>("index_select_last", [](auto x, auto i) { return index_select<-1>(x, i); });
  check_op<any3, labels<any3>, any3>("scatter", [](auto x, auto i, auto s) { return scatter<1>(x, i, s); });
  check_op<any3, labels<any3>, any3>("scatter_add", [](auto x, auto i, auto s) { return scatter_add<1>(x, i, s); });
  check_op<any2, labels<any1>, any2>("index_add", [](auto x, auto i, auto s) { return index_add<0>(x, i, s); });
  check_op<any2, labels<any1>, any2>("index_add_last", [](auto x, auto i, auto s) { return index_add<-1>(x, i, s); });
  check_op<any3, labels<any2>>("masked_fill", [](auto x, auto i) { return masked_fill(x, i == 1, -2.5); });
}

TEST_CASE("scatter: repeated indices, integers, and the same bits on every run") {
  for (const bool deterministic : {false, true}) {
    program_options chosen = options();
    chosen.deterministic = deterministic;
    auto run = inference(
        tag{}, [](auto x, auto i) { return std::tuple(scatter<0>(x, i, arange(4)), scatter_add<0>(x, i, 1)); }, chosen);
    const auto [last, counts] = run(make<shape<3>, std::int32_t>(7, 7, 7), make<shape<4>, std::uint8_t>(2, 0, 2, 2));
    CHECK_ITEMS(last, 1, 7, 3);
    CHECK_ITEMS(counts, 8, 7, 10);
  }
  const auto terms = randn<float, shape<20000, 3>>();
  const auto rows = randint<std::int32_t, shape<20000>>(0, 4);
  const auto both = [](auto s, auto i) {
    return index_add<0>(full<float>(0, 4, 3), i, s) +
           scatter_add<0>(full<float>(0, 4, 3), expand<1>(unsqueeze<1>(i), 3), s);
  };
  auto run = inference(tag{}, both, {.deterministic = true});
  CHECK(array_of(run(terms, rows)).items == array_of(run(terms, rows)).items);
  CHECK(distance(array_of(run(terms, rows)).items, array_of(inference(backend::eigen, both)(terms, rows)).items) <=
        1e-4);
}

TEST_CASE("scatter: an index out of range is an error") {
  const auto x = make<shape<2>>(1, 2);
  const auto bad = make<shape<2>, std::int32_t>(0, 2);
  CHECK_FAILS(data_error, "scatter: index 2 at position 1 is out of range for 2 cells", tensor(scatter<0>(x, bad, x)));
  CHECK_FAILS(data_error, "index_add: index 2 at position 1", tensor(index_add<0>(x, bad, x)));
  CHECK_FAILS(data_error, "index_select: index 2 at position 1", tensor(index_select<0>(x, bad)));
}

TEST_CASE("embedding_bag: PyTorch's numbers") {
  const tensor<std::int32_t, shape<5>> offsets{0, 3, 3, 4, 11};
  check_op<any2, labels<any2>>("bag_mean", [](auto w, auto i) { return embedding_bag(i, w); });
  check_op<any2, labels<any2>>("bag_max", [](auto w, auto i) { return embedding_bag<bag_mode::max>(i, w); });
  check_op<any2, labels<any1>>("bags_mean", [&](auto w, auto i) { return embedding_bag(i, w, offsets); });
  check_op<any2, labels<any1>>("bags_max", [&](auto w, auto i) { return embedding_bag<bag_mode::max>(i, w, offsets); });
  check_op<any2, labels<any1>, any1>(
      "bags_weighted", [&](auto w, auto i, auto s) { return embedding_bag<bag_mode::sum>(i, w, offsets, s); });
  const auto bags = [](int first, int second, int third) {
    return tensor(embedding_bag(make<shape<2>, std::int32_t>(0, 0), make<shape<1, 1>>(1),
                                make<shape<3>, std::int32_t>(first, second, third)));
  };
  CHECK_FAILS(data_error, "the offset is 3, but can be at most 2", bags(0, 1, 3));
  CHECK_FAILS(data_error, "the offset at position 2 must be", bags(0, 2, 1));
  CHECK_FAILS(data_error, "the offset at position 0 must be 0", bags(1, 1, 1));
}

}  // namespace test
