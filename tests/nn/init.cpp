#include "../support/support.hpp"

namespace test {

namespace {

void check_spread(const nn::parameter<shape<40, 50, 5>>& w, double deviation, double bound = 1) {
  const auto drawn = w.get();
  CHECK(std::abs(std::sqrt(mean(square(drawn)).item()) / deviation - 1) < 0.03);
  CHECK(amax(abs(drawn)).item() <= bound);
}

}  // namespace

TEST_CASE("init: the spreads are PyTorch's") {
  manual_seed(0);
  nn::parameter<shape<40, 50, 5>> w;
  nn::init::kaiming_normal(w, {.mode = nn::init::fan::out});
  check_spread(w, std::sqrt(2.0 / 200));
  nn::init::kaiming_uniform(w, {.a = 1});
  check_spread(w, std::sqrt(1.0 / 250), std::sqrt(3.0 / 250));
  nn::init::xavier_normal(w, 2);
  check_spread(w, 2 * std::sqrt(2.0 / 450));
  nn::init::xavier_uniform(w);
  check_spread(w, std::sqrt(2.0 / 450), std::sqrt(6.0 / 450));
  nn::init::trunc_normal(w);
  check_spread(w, 0.8796, 2);
}

TEST_CASE("init: orthogonal and eye") {
  nn::parameter<shape<2, 5>> wide;
  nn::parameter<shape<5, 2>> tall;
  nn::init::orthogonal(wide, 3);
  nn::init::orthogonal(tall);
  CHECK_ITEMS(matmul(wide.get(), transpose(wide.get())), 9, 0, 0, 9);
  CHECK_ITEMS(matmul(transpose(tall.get()), tall.get()), 1, 0, 0, 1);
  nn::parameter<shape<2, 2, 3>> filter;
  nn::init::eye(filter);
  CHECK_ITEMS(filter.get(), 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0);
}

TEST_CASE("init: parameters are picked by name or rank, and mistakes are named") {
  nn::sequential<nn::linear<1, 2>, nn::batch_norm<2>> model;
  std::string names;
  for (const nn::parameter_ref& item : parameters(model, [](const auto& each) { return each.rank() == 1; })) {
    names += item.name() + " ";
    nn::init::constant(item, 7);
  }
  CHECK(names == "0.bias 1.weight 1.bias ");
  CHECK_ITEMS(get<1>(model).bias.get(), 7, 7);
  CHECK_FAILS(shape_error, "it needs at least 2 axes, but 0.bias has 1",
              nn::init::xavier_normal(parameters(model).begin()[1]));
  CHECK_FAILS(data_error, "a thousandth", nn::init::trunc_normal(get<0>(model).weight, 0, 1, 5, 6));
}

}  // namespace test
