// The merges around a transformer's products and norms give what the separate steps give, in both directions.

#include "../support/op_check.hpp"

namespace test {
namespace {

/// Holds `f(x, other, weight, bias)` and its four gradients to those of the unmerged program, for x and other
/// [rows, size], weight [size, size] and bias [size], without NaN and with it. Returns the merged plans.
template <class T = float, class Function>
std::vector<std::string> plans_that_agree(Function f, std::initializer_list<std::pair<int, int>> sizes) {
  const auto passes = [&](auto dy, auto... in) {
    auto y = f(in...);
    auto loss = sum(y * dy);
    return std::tuple(y, gradient(loss, in)...);
  };
  program_options chosen = options();
  chosen.merge = true;
  auto merged = training(tag{}, passes, chosen);
  chosen.merge = false;
  auto apart = training(tag{}, passes, chosen);
  const auto arrays = [](const auto&... y) { return std::vector{array_of(y).items...}; };

  std::vector<std::string> plans;
  manual_seed(0);
  for (const auto& [rows, size] : sizes) {
    const auto draw = [](int count, int each) { return randn<T, any2>(extents{count, each}); };
    auto x = draw(rows, size);
    const auto other = draw(rows, size), dy = draw(rows, size);
    const tensor weight = draw(size, size) / std::sqrt(size);
    const auto bias = randn<T, any1>(extents{size});
    for (const bool with_nan : {false, true}) {
      if (with_nan) x(rows - 1, size - 1) = nan;
      const auto found = std::apply(arrays, merged(dy, x, other, weight, bias));
      const auto expected = std::apply(arrays, apart(dy, x, other, weight, bias));
      for (std::size_t place = 0; place < found.size(); ++place) {
        CHECK_MESSAGE(distance(found[place], expected[place]) <= (sizeof(T) == 2 ? 2e-2 : 1e-5), place, " of ",
                      merged.describe());
      }
    }
    plans.push_back(merged.describe().substr(merged.describe().rfind("plan for")));
  }
  return plans;
}

void check_each(const std::vector<std::string>& plans, const std::string& step, int count = 1) {
  for (const std::string& plan : plans) CHECK_MESSAGE(occurrences(plan, step) == count, plan);
}

}  // namespace

TEST_CASE("merging: a product does its GELU, and keeps the sums for whatever else reads them") {
  const auto exact = [](auto x, auto other, auto w, auto b) {
    value active = gelu(linear(x, w, b));
    return active * other;
  };
  const auto reread = [](auto x, auto other, auto w, auto b) {
    value sums = linear(x, w, b);
    value active = gelu_tanh(sums);
    return active * other + sums;
  };
  // On the GPU that is for 16 bits and whole packets. The CPU takes any region, after enough sums.
  check_each(plans_that_agree(exact, {{1, 155}, {7, 3}}), "linear + gelu", 0);
  check_each(plans_that_agree(exact, {{101, 601}}), "linear + gelu + multiply", on_gpu ? 0 : 1);
  check_each(plans_that_agree<bfloat16>(reread, {{2, 8}}), "linear + gelu_tanh", on_gpu ? 1 : 0);
  // Only some processors multiply `bfloat16` without a cast after it.
  check_each(plans_that_agree<bfloat16>(reread, {{37, 136}}), on_gpu ? "linear + gelu_tanh" : "+ gelu_tanh +");
  check_each(plans_that_agree<bfloat16>(reread, {{5, 13}}), "linear + gelu_tanh", 0);
  check_each(plans_that_agree(reread, {{101, 67}}), "linear + gelu_tanh + multiply", on_gpu ? 0 : 1);
}

TEST_CASE("merging: a norm does the sum before it, and its gradient the sum after it") {
  const auto block = [](auto x, auto other, auto w, auto b) {
    value stream = x + other;
    return stream + linear(layer_norm(stream, b + 1, b), w);
  };
  const std::initializer_list<std::pair<int, int>> sizes{{1, 5}, {7, 264}, {101, 67}};
  // With several rows, the GPU has each direction in a generated region.
  const auto with_norm_kernels = [](std::vector<std::string> plans) {
    if (on_gpu) plans.resize(1);
    return plans;
  };
  for (const auto& plans : {plans_that_agree(block, sizes), plans_that_agree<bfloat16>(block, sizes)}) {
    check_each(with_norm_kernels(plans), "layer_norm + residual [");
    check_each(with_norm_kernels(plans), "norm_gradient + add [");
    if (on_gpu) check_each({plans[2]}, "layer_norm + residual [", 0);
  }
  const auto doubled = [](auto x, auto other, auto w, auto b) { return linear(rms_norm(x + x, b), w) * other; };
  check_each(with_norm_kernels(plans_that_agree(doubled, sizes)), "rms_norm + residual [");
}

TEST_CASE("merging: a sum that is read before its norm, or that broadcasts, stays apart") {
  const auto apart = [](auto x, auto other, auto w, auto b) {
    value stream = x + other;
    value early = linear(stream, w);
    value late = layer_norm(stream, b, b);
    return early * late * rms_norm(x + mean<0, keep_dims>(other), b);
  };
  check_each(plans_that_agree(apart, {{7, 33}}), "+ residual", 0);
}

TEST_CASE("split: parts are read where they lie, and nothing overwrites them or their whole") {
  const auto gated = [](auto x, auto other, auto w, auto b) {
    value whole = linear(x, w, b);
    auto [first, rest] = split<1, 128, 256>(whole);
    auto [second, third] = split<1, 128, 128>(rest);
    // Each product could leave its sum in the memory of the other term.
    value early = linear(other, w) + whole;
    value late = linear(softmax<1>(first), slice<0, 0, 128>(slice<1, 0, 128>(w))) + second;
    return early * concat<1>(late, third * first, third);
  };
  check_each(plans_that_agree(gated, {{1, 384}, {7, 384}}), "split [", 0);
  check_each(plans_that_agree<bfloat16>(gated, {{1, 384}, {7, 384}}), "split [", 0);

  // Here the parts lie in the row-major copy of `turned`, which the product's sum would take too.
  const auto copied = [](auto x, auto other, auto w, auto b) {
    value turned = transpose(x + other);
    auto [first, second] = split<0, 128, 128>(reshape<256>(turned));
    value early = linear(reshape<16, 16>(concat<0>(first, first)), w) + turned;
    return linear(early, reshape<16, 16>(concat<0>(second, second)), b);
  };
  check_each(plans_that_agree(copied, {{16, 16}}), "split [", 0);

  auto run = inference(
      tag{},
      [](auto x) {
        value whole = x + 1;
        auto [first, second] = split<1, 64, 64>(whole);
        return std::tuple(whole, second, sum(first * second));
      },
      options());
  for (const float start : {1.0F, 2.0F}) {
    const tensor x = concat<1>(full<float, shape<1, 64>>(start), full<float, shape<1, 64>>(4));
    const auto [whole, second, product] = run(to(tag{}, x));
    CHECK_ITEMS(sum(whole), 64 * (start + 6));
    CHECK(array_of(second).items == std::vector(64, 5.0));
    CHECK_ITEMS(product, 320 * (start + 1));
  }
  CHECK(occurrences(run.describe(), "slice [") == 0);
}

TEST_CASE("split: one step joins the gradients, with zeros for a part that has none") {
  auto run = training(
      tag{},
      [](auto x) {
        auto [first, unused, last] = split<1, 1, 2, 1>(x);
        return gradient(sum(first * last) + sum(first), x);
      },
      options());
  CHECK_ITEMS(run(make<shape<2, 4>>(1, 2, 3, 4, 5, 6, 7, 8)), 5, 0, 0, 1, 9, 0, 0, 5);
  CHECK_MESSAGE(occurrences(run.describe(), "-> [2, 4]") == 1, run.describe());
}

}  // namespace test
