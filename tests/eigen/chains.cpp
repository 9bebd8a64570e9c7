// Convolutions that go by rows together give what they give apart.

#include "../support/op_check.hpp"

namespace test {
namespace {

/// Returns the description of the program with one thread.
template <class Function, class... In>
std::string check_chained(Function f, const In&... in) {
  const auto apart = array_of(inference(backend::eigen, f, {.merge = false})(in...));
  std::string plan;
  for (const int threads : {5, 3, 2, 1}) {
    program_options chosen;
    chosen.threads = threads;
    auto chained = inference(backend::eigen, f, chosen);
    CHECK(distance(array_of(chained(in...)).items, apart.items) <= 1e-6);
    plan = chained.describe();
  }
  return plan;
}

template <std::int64_t Side, class... Options>
void check_inverted_block() {
  const nn::conv2d<7, 45, 1> expand;
  const nn::conv2d<45, 45, Side, groups<45>, Options...> filter;
  const nn::conv2d<45, 11, 1, no_bias> project;
  for (const extents& sizes : {extents{1, 61, 47}, extents{3, 40, 53}, extents{21, 15, 16}, extents{1, 13, 601}}) {
    auto x = randn<float, shape<dynamic, 7, dynamic, dynamic>>(sizes);
    x(0, 6, x.extent(2) / 2, 3) = nan;
    const std::string plan = check_chained([&](auto a) { return project(relu6(filter(relu(expand(a))))); }, x);
    CHECK_MESSAGE(occurrences(plan, "conv + relu + conv + relu6 + conv [") == 1, plan);
  }
}

}  // namespace

TEST_CASE("chains: three convolutions go by rows, whatever the window, the batch and the threads") {
  manual_seed(0);
  check_inverted_block<3, padding<1>>();
  check_inverted_block<5, padding<2>, stride<2>>();
  check_inverted_block<3, dilation<2>>();
  check_inverted_block<1, padding<3>, stride<2>>();
}

TEST_CASE("chains: sums, regions and groups of several channels stay with their stage") {
  manual_seed(0);
  const nn::conv2d<24, 48, 1> expand;
  const nn::conv2d<48, 48, 3, padding<1>, groups<48>> depthwise;
  const nn::conv2d<48, 48, 3, padding<1>, groups<2>> grouped;
  const nn::conv2d<48, 24, 1> project;
  const auto x = randn<float, shape<2, 24, 37, 29>>();
  const auto wide = randn<float, shape<2, 48, 37, 29>>();
  const auto chains = [](const std::string& plan) { return occurrences(plan, "rows at a time"); };
  CHECK(chains(check_chained([&](auto a) { return project(grouped(relu(expand(a)))) + a; }, x)) == 1);
  CHECK(chains(check_chained([&](auto a) { return tanh(project(silu(depthwise(gelu(expand(a)))))); }, x)) == 1);
  CHECK(chains(check_chained([&](auto a, auto b) { return project(depthwise(expand(a) + b) + b); }, x, wide)) == 1);
  CHECK(chains(check_chained([&](auto a) { return silu(depthwise(silu(expand(a)))); }, x)) == 1);
  CHECK(chains(check_chained([&](auto b) { return project(depthwise(b)); }, wide)) == 1);
}

TEST_CASE("chains: a max pooling goes by rows with the convolution before it, and keeps its choices") {
  manual_seed(0);
  const nn::conv2d<3, 21, 3, padding<1>> stem;
  auto x = randn<float, shape<3, 3, 47, 58>>();
  const auto pooled = [&](auto a) { return max_pool<window<3>, stride<2>, padding<1>, ceil_mode>(relu(stem(a))); };
  const auto slope = [&](auto a) { return gradient(sum(square(pooled(a))), a); };
  auto chained = training(backend::eigen, slope);
  CHECK(distance(array_of(chained(x)).items, array_of(training(backend::eigen, slope, {.merge = false})(x)).items) <=
        1e-6);
  CHECK(occurrences(chained.describe(), "conv + relu + max_pool [") == 1);
  x(1, 2, 23, 57) = nan;
  CHECK(occurrences(check_chained(pooled, x), "conv + relu + max_pool [") == 1);
}

TEST_CASE("chains: a value with a second reader is kept, and changed weights are packed again") {
  manual_seed(0);
  nn::conv2d<3, 32, 3, stride<2>, padding<1>> stem;
  nn::conv2d<32, 32, 3, padding<1>, groups<32>> depthwise;
  nn::conv2d<32, 32, 1> project;
  const auto x = randn<float, shape<1, 3, 91, 77>>();
  const auto twice = [&](auto a) {
    auto first = stem(a);
    auto second = depthwise(first);
    return project(second) * first * second;
  };
  CHECK(occurrences(check_chained(twice, x), "rows at a time") == 0);

  const auto block = [&](auto a) { return project(depthwise(stem(a))); };
  auto chained = inference(backend::eigen, block);
  static_cast<void>(chained(x));
  CHECK(occurrences(chained.describe(), "conv + conv + conv [") == 1);
  nn::init::normal(stem.weight, 0, 1);
  nn::init::normal(depthwise.weight, 0, 1);
  nn::init::normal(project.weight, 0, 1);
  CHECK(distance(array_of(chained(x)).items, array_of(inference(backend::eigen, block, {.merge = false})(x)).items) <=
        1e-6);
}

}  // namespace test
