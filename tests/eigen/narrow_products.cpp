// The kernels that multiply `bfloat16` and bytes as they are.

#include <backend/eigen/simd/instruction_sets.hpp>

#include "../support/op_check.hpp"

namespace test {
namespace {

/// Against the same on `float` copies. Returns the number of steps in pairs.
template <class Function, class... In>
int check_in_pairs(Function f, const In&... in) {
  auto paired = inference(backend::eigen, f);
  CHECK(distance(array_of(paired(in...)).items,
                 array_of(inference(backend::eigen, f, {.merge = false})(in...)).items) <= 0x1p-6);
  return occurrences(paired.describe(), "in pairs of bfloat16");
}

int steps_in_pairs() {
#ifdef TENON_COMPILED
  const bool is_wide = detail::cpu::chosen_instruction_set() >= detail::cpu::instruction_set::avx512;
#else
  const bool is_wide = detail::cpu::lanes<float>::width == 16;
#endif
  return is_wide && detail::cpu::multiplies_pairs_quickly() ? 1 : 0;
}

}  // namespace

TEST_CASE("bfloat16: convolutions and linear layers in pairs, with odd sizes, an epilogue, a second reader and NaN") {
  manual_seed(0);
  const nn::conv2d<6, 37, 3, padding<1>, stride<2>> filter;
  const nn::conv2d<6, 6, 1> mix;
  const nn::conv2d<6, 6, 3, groups<3>> grouped;
  nn::batch_norm<6> norm;
  norm.running_mean.set(randn<float, shape<6>>());
  auto x = randn<bfloat16, shape<dynamic, 6, dynamic, dynamic>>(extents{3, 19, 23});
  x(1, 5, 7, 22) = bfloat16(nan);
  const auto twice = [&](auto a) {
    auto mixed = mix(a);
    return relu(mixed) + mixed;
  };
  CHECK(check_in_pairs([&](auto a) { return gelu(filter(a)); }, x) == steps_in_pairs());
  CHECK(check_in_pairs([&](auto a) { return relu(norm(mix(a)) + a); }, x) == steps_in_pairs());
  CHECK(check_in_pairs(twice, x) == steps_in_pairs());
  CHECK(check_in_pairs([&](auto a) { return grouped(a); }, x) == 0);

  const nn::linear<70, 131> even;
  const nn::linear<69, 5> odd;
  auto rows = randn<bfloat16, shape<3, 45, 70>>();
  rows(2, 44, 69) = bfloat16(nan);
  CHECK(check_in_pairs([&](auto a) { return relu(even(a)); }, rows) == steps_in_pairs());
  CHECK(check_in_pairs([&](auto a) { return even(slice<1, 1, 44>(a)); }, rows) == steps_in_pairs());
  CHECK(check_in_pairs([](auto a, auto b) { return matmul(a, b); }, rows, randn<bfloat16, shape<70, 37>>()) ==
        steps_in_pairs());
  CHECK(check_in_pairs([](auto a) { return matmul(a, transpose(a)); }, rows) == 0);
  CHECK(check_in_pairs([&](auto a) { return odd(slice<2, 1, 70>(a)); }, rows) == 0);
}

TEST_CASE("bfloat16: depths of whole registers, which the matrix unit takes where there is one") {
  manual_seed(0);
  const nn::conv2d<32, 40, 3, padding<1>> same;
  const nn::conv2d<32, 83, 3, stride<2>, dilation<2>> halving;
  const nn::conv2d<32, 32, 1> mix;
  for (const int side : {5, 7, 16, 61}) {
    auto x = randn<bfloat16, shape<dynamic, 32, dynamic, dynamic>>(extents{2, side + 2, side});
    x(1, 31, 3, side - 1) = bfloat16(nan);
    CHECK(check_in_pairs([&](auto a) { return relu(same(a)); }, x) == steps_in_pairs());
    CHECK(check_in_pairs([&](auto a) { return halving(a); }, x) == steps_in_pairs());
    CHECK(check_in_pairs([&](auto a) { return relu(mix(a) + a); }, x) == steps_in_pairs());
  }
}

TEST_CASE("int8: after a ReLU the sums are the same, even of the largest inputs and weights") {
  manual_seed(0);
  nn::conv2d<21, 19, 3, padding<1>> layer;
  layer.weight.set(tensor(sign(randn<float, shape<19, 21, 3, 3>>() + 1)));
  const tensor x = clamp(randn<float, shape<2, 21, 9, 7>>() + 1, 0, 1);
  const auto plain = [&](auto a) { return layer(a); };
  auto watch = calibration(backend::eigen, plain);
  static_cast<void>(watch(x));
  auto after_relu = int8_inference(
      backend::eigen, [&](auto a) { return layer(relu(a)); }, watch.scales());
  CHECK(array_of(after_relu(x)).items == array_of(int8_inference(backend::eigen, plain, watch.scales())(x)).items);
}

TEST_CASE("bfloat16: a deterministic product has the same bits with any number of threads") {
  manual_seed(0);
  const auto x = randn<bfloat16, shape<250, 1024>>();
  const auto w = randn<bfloat16, shape<4096, 1024>>();
  const auto with = [&](int threads) {
    const auto layer = [](auto in, auto weight) { return linear(in, weight); };
    return array_of(inference(backend::eigen, layer, {.threads = threads, .deterministic = true})(x, w)).items;
  };
  CHECK(with(1) == with(4));
}

}  // namespace test
