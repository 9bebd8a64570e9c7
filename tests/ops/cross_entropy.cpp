#include "../support/op_check.hpp"

namespace test {

namespace {

auto loss_and_slope() {
  return training(
      tag{},
      [](auto logits, auto classes) {
        auto loss = cross_entropy(logits, classes);
        return std::tuple(loss, gradient(loss, logits));
      },
      options());
}

}  // namespace

TEST_CASE("cross_entropy: PyTorch's numbers") {
  check_op<any2, labels<any1>>("cross_entropy", [](auto x, auto y) { return cross_entropy(x, y); });
  check_op<any4, labels<any3>>("cross_entropy_pixels", [](auto x, auto y) { return cross_entropy(x, y); });
}

TEST_CASE("cross_entropy: it stays accurate for huge logits") {
  CHECK_ITEMS(cross_entropy(make<shape<1, 2>>(1e8, 1e8), make<shape<1>, std::uint8_t>(1)), std::log(2));
}

TEST_CASE("cross_entropy: a large vocabulary in 16 bits needs no copy of the logits, nor room for their gradient") {
  constexpr std::int64_t samples = 37;
  constexpr std::int64_t classes = 50257;
  const auto passes = [](auto x, auto labels) {
    auto loss = cross_entropy(x * 2, labels);
    return std::tuple(loss, gradient(loss, x));
  };
  manual_seed(0);
  const auto x = randn<bfloat16, any2>(extents{samples, classes});
  const auto picked = randint<std::int32_t, any1>(0, classes, extents{samples});
  auto step = training(tag{}, passes, options());
  const auto [loss, slope] = step(x, picked);
  const auto [exact_loss, exact_slope] = training(backend::eigen, passes)(tensor(cast<double>(x)), picked);
  CHECK(distance(array_of(loss).items, array_of(exact_loss).items) <= 1e-5);
  CHECK(distance(array_of(slope).items, array_of(exact_slope).items) <= 4e-3);
  // The labels' slopes dwarf the others, which these sums hold to account.
  CHECK(distance(array_of(sum<1>(relu(cast<double>(slope)))).items, array_of(sum<1>(relu(exact_slope))).items) <= 1e-3);
  // The doubling, the loss's gradient and the doubling's write one such tensor each.
  if (options().merge) CHECK_MESSAGE(occurrences(step.describe(), "[37, 50257];") == 3, step.describe());
}

TEST_CASE("cross_entropy: logits that are an argument, a result or read later outlast their gradient") {
  const auto x = make<shape<1, 2>>(3, 3);
  const auto label = make<shape<1>, std::int32_t>(0);
  const auto [plain, doubled, slope] = training(
      tag{},
      [](auto given, auto y) {
        value logits = given * 2;
        value twice = gradient(cross_entropy(logits, y) + cross_entropy(logits, y), given);
        return std::tuple(gradient(cross_entropy(given, y), given), logits, twice + logits);
      },
      options())(x, label);
  CHECK_ITEMS(x, 3, 3);
  CHECK_ITEMS(plain, -0.5, 0.5);
  CHECK_ITEMS(doubled, 6, 6);
  CHECK_ITEMS(slope, 4, 8);
}

TEST_CASE("cross_entropy: ignored labels leave the divisor as well as the sum") {
  auto step = loss_and_slope();
  const auto zeros = make<shape<2, 2>>(0, 0, 0, 0);
  const auto [loss, slope] = step(zeros, make<shape<2>, std::int64_t>(0, -100));
  CHECK_ITEMS(loss, std::log(2));
  CHECK_ITEMS(slope, -0.5, 0.5, 0, 0);
  const auto [no_loss, no_slope] = step(zeros, make<shape<2>, std::int64_t>(-100, -100));
  CHECK_ITEMS(no_loss, nan);
  CHECK_ITEMS(no_slope, 0, 0, 0, 0);
  CHECK_ITEMS(cross_entropy(make<shape<2, 2>>(0, 0, 0, 9), make<shape<2>, std::uint8_t>(1, 0), {.ignore_index = 0}),
              std::log(2));
}

TEST_CASE("cross_entropy: a label out of range is an error") {
  auto step = loss_and_slope();
  const auto logits = to(tag{}, tensor<float, shape<2, 3>>{});
  CHECK_FAILS(data_error, "label 3 at position 1 is out of range for 3 classes",
              step(logits, make<shape<2>, std::int64_t>(0, 3)));
  CHECK_FAILS(data_error, "label -1 at position 0", step(logits, make<shape<2>, std::int64_t>(-1, 3)));
  CHECK_FAILS(data_error, "label 4294967296", step(logits, make<shape<2>, std::int64_t>(0, 4294967296)));
  CHECK_ITEMS(std::get<0>(step(logits, make<shape<2>, std::int64_t>(0, 2))), std::log(3));
}

TEST_CASE("cross_entropy: its options and nll_loss give PyTorch's numbers") {
  check_op<any2, labels<any1>, any1>("cross_entropy_all_options", [](auto x, auto y, auto w) {
    return cross_entropy(x, y, w, {.ignore_index = 1, .label_smoothing = 0.125});
  });
  check_op<any3, labels<any2>>("cross_entropy_each", [](auto x, auto y) {
    return cross_entropy<reduction::none>(x, y, {.label_smoothing = 0.25});
  });
  check_op<any2, labels<any1>, any1>("nll_loss", [](auto x, auto y, auto w) { return nll_loss(x, y, w); });
  check_op<any3, labels<any2>>("nll_loss_sum", [](auto x, auto y) { return nll_loss<reduction::sum>(x, y); });
}

TEST_CASE("cross_entropy: soft labels give PyTorch's numbers") {
  check_op<any2, any2>("soft_labels", [](auto x, auto y) { return cross_entropy(x, y); });
  check_chain<any3, any3, any1>(
      "soft_labels_weighted", [](auto x, auto y, auto w) { return cross_entropy(x, y, w, {.label_smoothing = 0.25}); });
}

TEST_CASE("cross_entropy: a class at -inf, and bad options") {
  const auto x = make<shape<1, 2>>(0, -inf);
  const auto label = make<shape<1>, std::int32_t>(0);
  CHECK_ITEMS(cross_entropy(x, label), 0);
  CHECK_ITEMS(nll_loss(x, label), 0);
  CHECK_FAILS(data_error, "nll_loss: label 2 at position 0 is out of range for 2 classes",
              nll_loss(x, label + 2).item());
  CHECK_FAILS(data_error, "label_smoothing must be between 0 and 1", cross_entropy(x, label, {.label_smoothing = 2}));
}

}  // namespace test
