#include "job.hpp"

namespace {

using namespace test;
using distributed::reduce_op;

TEST_CASE("all_reduce combines the ranks' elements") {
  const double ranks = job().size();
  const double total = ranks * (ranks - 1) / 2;
  const auto own = make<shape<2>>(job().rank(), -2 * job().rank());
  static_assert(std::is_same_v<decltype(job().all_reduce(own)), tensor<float, shape<2>, tag>>);
  CHECK_ITEMS(job().all_reduce(own), total, -2 * total);
  CHECK_ITEMS(job().all_reduce<reduce_op::mean>(own + 1), total / ranks + 1, 1 - 2 * total / ranks);
  CHECK_ITEMS(job().all_reduce<reduce_op::min>(own), 0, 2 - 2 * ranks);
  CHECK_ITEMS(job().all_reduce<reduce_op::max>(own), ranks - 1, 0);
  CHECK_ITEMS(own, 1.0 * job().rank(), -2.0 * job().rank());
  CHECK(job().all_reduce((std::int64_t{1} << 60) + 1) == job().size() * ((std::int64_t{1} << 60) + 1));
  CHECK(job().all_reduce<reduce_op::max>(job().rank() == 0));
  CHECK(job().all_reduce<reduce_op::min>(job().rank() == 0) == (ranks == 1));
  CHECK(static_cast<float>(job().all_reduce<reduce_op::mean>(float16(60000))) == 60000);
  CHECK(job().all_reduce(tensor<float, shape<dynamic>>{extents{0}}).size() == 0);
}

TEST_CASE("all_reduce passes on a NaN, whichever rank has it") {
  for (int holder = 0; holder < job().size(); ++holder) {
    const float own = job().rank() == holder ? test::nan : 1;
    CHECK(std::isnan(job().all_reduce(own)));
    CHECK(std::isnan(job().all_reduce<reduce_op::min>(own)));
    CHECK(std::isnan(job().all_reduce<reduce_op::max>(own)));
  }
}

TEST_CASE("broadcast gives the root's elements") {
  const int last = job().size() - 1;
  const auto own = make<shape<2, 2>>(job().rank(), 5, 6, 7);
  CHECK_ITEMS(job().broadcast(own), 0, 5, 6, 7);
  CHECK_ITEMS(job().broadcast(transpose(own), last), 1.0 * last, 6, 5, 7);
  CHECK_FAILS(error, "there is no rank 9 among", job().broadcast(own, 9));
}

TEST_CASE("all_gather joins parts of any length in the order of the ranks") {
  tensor<float, shape<dynamic, 2>> own{extents{job().rank(), 2}};
  for (float& item : own.span()) item = static_cast<float>(job().rank());
  std::vector<double> rows;
  std::vector<double> ranks;
  for (int rank = 0; rank < job().size(); ++rank) {
    rows.insert(rows.end(), 2 * static_cast<std::size_t>(rank), rank);
    ranks.push_back(rank);
  }
  const auto all = job().all_gather(to(tag{}, own));
  CHECK(all.extent(1) == 2);
  CHECK(array_of(all).items == rows);
  CHECK(array_of(job().all_gather(tensor<std::int32_t, shape<>>{job().rank()})).items == ranks);
}

TEST_CASE("the ranks' parts of each batch make up the batch of one process") {
  tensor<std::int32_t, shape<9>> numbers{0, 1, 2, 3, 4, 5, 6, 7, 8};
  manual_seed(3);
  std::vector<std::vector<double>> whole;
  for (const auto& [some] : batches({.size = 4, .shuffle = true}, numbers)) whole.push_back(array_of(some).items);

  manual_seed(3 + job().rank());
  std::vector<std::vector<double>> joined;
  for (const auto& [some] : job().batches({.size = 4, .shuffle = true}, numbers)) {
    joined.push_back(array_of(job().all_gather(some)).items);
    CHECK(job().all_reduce<reduce_op::max>(some.size()) - job().all_reduce<reduce_op::min>(some.size()) <= 1);
  }
  CHECK(joined == whole);
}

TEST_CASE("dropout differs between ranks with the same seed") {
  manual_seed(0);
  const tensor<float, shape<1, 256>> ones = tensor<float, shape<1, 256>>{} + 1;
  const auto masks = job().all_gather(training(
      tag{}, [](auto x) { return dropout(x, 0.5); }, options())(ones));
  REQUIRE(masks.extent(0) == job().size());
  for (int rank = 1; rank < job().size(); ++rank) {
    int same = 0;
    for (int place = 0; place < 256; ++place) same += masks(rank, place) == masks(rank - 1, place) ? 1 : 0;
    CHECK(std::abs(same - 128) < 40);
  }
}

TEST_CASE("dropout on an empty part leaves the ranks' random streams in step") {
  manual_seed(0);
  training(
      tag{}, [](auto x) { return dropout(x, 0.5); }, options())(tensor<float, shape<dynamic>>{extents{job().rank()}});
  const auto drawn = randn<float, shape<>>();
  CHECK(job().broadcast(drawn).item() == drawn.item());
}

TEST_CASE("on_root runs on rank 0, and the others wait for it") {
  const std::string path = shared_path("note");
  job().on_root([] { write_file("note", std::to_string(job().rank())); });
  CHECK(read_file(path) == "0");
  job().barrier();
}

}  // namespace
