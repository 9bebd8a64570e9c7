// Each merge gives what the separate steps give.

#include "../support/op_check.hpp"

namespace test {
namespace {

/// Returns the merged program's description.
template <class Function, class... In>
std::string check_merged(Function f, const In&... in) {
  program_options chosen = options();
  chosen.merge = true;
  auto merged = inference(tag{}, f, chosen);
  chosen.merge = false;
  CHECK(distance(array_of(merged(in...)).items, array_of(inference(tag{}, f, chosen)(in...)).items) <= 1e-5);
  return merged.describe();
}

template <std::int64_t Channels, class... Options>
nn::batch_norm<Channels, Options...> trained_norm() {
  nn::batch_norm<Channels, Options...> norm;
  using each = shape<Channels>;
  norm.running_mean.set(randn<float, each>());
  norm.running_var.set(tensor(exp(randn<float, each>())));
  for (const auto& weight : parameters(norm)) nn::init::normal(weight, 0, 3);
  return norm;
}

void check_steps(const std::string& plan, const std::string& step, int count = 1) {
  CHECK_MESSAGE(occurrences(plan, step) == count, plan);
}

template <std::int64_t Channels, class... Options>
void check_residual_block() {
  const nn::conv2d<Channels, Channels, 3, padding<1>, Options...> filter;
  const auto norm = trained_norm<Channels>();
  using images = shape<dynamic, Channels, dynamic, dynamic>;
  for (const extents& sizes : {extents{1, 1, 1}, extents{1, 7, 7}, extents{3, 18, 13}}) {
    auto x = randn<float, images>(sizes);
    auto other = randn<float, images>(sizes);
    other(0, Channels - 1, 0, 0) = nan;
    check_steps(check_merged([&](auto a, auto b) { return relu(norm(filter(a)) + b); }, x, other),
                "conv + batch_norm + add + relu [");
    check_steps(check_merged([&](auto a, auto b) { return relu6(b + norm(filter(a))); }, x, other),
                "conv + batch_norm + add + relu6 [");
  }
}

}  // namespace

TEST_CASE("merging: a convolution does the norm, the sum and the activation after it") {
  manual_seed(0);
  check_residual_block<5>();
  check_residual_block<48, no_bias>();
  check_residual_block<40, groups<40>>();
  check_residual_block<36, groups<2>>();
}

TEST_CASE("merging: a norm is folded whatever its options, and after a transposed convolution") {
  manual_seed(0);
  const nn::conv_transpose1d<3, 21, 2, stride<3>> grow;
  const auto plain = trained_norm<21, nn::no_affine, nn::eps<0.5>>();
  const auto norm = trained_norm<21>();
  const auto x = randn<float, shape<2, 3, 11>>();
  check_steps(check_merged([&](auto a) { return relu(norm(grow(a))); }, x), "conv_transpose + batch_norm + relu [");
  check_steps(check_merged([&](auto a) { return norm(plain(grow(a))); }, x), "conv_transpose + batch_norm [");
  const auto given = [&](auto a, auto each) { return batch_norm(grow(a), each, exp(each), each * 2, each + 1); };
  const auto crossed = [&](auto a) {
    auto first = grow(a);
    auto second = norm(grow(a * 2));
    return plain(first) * second;
  };
  check_steps(check_merged(crossed, x), "conv_transpose + batch_norm [", 2);
  check_steps(check_merged(given, x, randn<float, shape<21>>()), "conv_transpose + batch_norm [");
}

TEST_CASE("merging: a norm does the activation after it") {
  manual_seed(0);
  auto x = randn<float, any3>(extents{2, 37, 9});
  x(1, 3, 0) = nan;
  const auto each = randn<float, any1>(extents{37});
  const std::string plan = check_merged([](auto a, auto w) { return relu6(instance_norm(a, w * 5, w)); }, x, each);
  CHECK_MESSAGE(occurrences(plan, "instance_norm + relu6 [") == 1, plan);
}

TEST_CASE("merging: a value with a second reader is kept, and steps out of order stay apart") {
  manual_seed(0);
  const nn::conv2d<6, 6, 1> filter;
  const auto norm = trained_norm<6>();
  const auto x = randn<float, shape<2, 6, 5, 3>>();
  const auto reread = [&](auto a) {
    auto b = filter(a);
    auto c = norm(b);
    return relu(c + a) * b * c;
  };
  check_steps(check_merged(reread, x), "conv +", 0);
  check_steps(check_merged([&](auto a) { return norm(relu(filter(a))); }, x), "conv + relu [");
  const auto late_sum = [&](auto a) {
    auto b = relu(filter(a));
    return b + a;
  };
  check_steps(check_merged(late_sum, x), "conv + relu [");
  check_steps(check_merged([&](auto a) { return relu(filter(a) + mean<0, keep_dims>(a)); }, x), "conv +", 0);
}

TEST_CASE("merging: a product does the sum and the activation after it, for one row and for many") {
  manual_seed(0);
  const nn::linear<601, 155> layer;
  for (const int rows : {1, 7, 101}) {
    auto other = randn<float, shape<dynamic, 155>>(extents{rows});
    other(0, 154) = nan;
    // cuBLASLt's activations lose NaN.
    check_steps(check_merged([&](auto a, auto b) { return relu6(layer(a * 9) + b); },
                             randn<float, shape<dynamic, 601>>(extents{rows}), other),
                "linear + add + relu6 [", on_gpu ? 0 : 1);
  }
}

TEST_CASE("merging: a folded norm follows its statistics and the convolution's bias") {
  nn::conv1d<1, 1, 1> filter;
  nn::batch_norm<1, nn::eps<0>> norm;
  nn::init::ones(filter.weight);
  nn::init::zeros(filter.bias);
  auto run = inference(
      tag{}, [&](auto x) { return norm(filter(x)); }, options());
  const auto x = make<shape<1, 1, 2>>(4, 8);
  CHECK_ITEMS(run(x), 4, 8);
  norm.running_var.set(tensor<float, shape<1>>{4});
  CHECK_ITEMS(run(x), 2, 4);
  nn::init::ones(filter.bias);
  CHECK_ITEMS(run(x), 2.5, 4.5);
}

}  // namespace test
