// Weights in fewer bits: what they are rounded to, and the programs that read them.

#include <dsl/io.hpp>

#include "../support/op_check.hpp"

namespace test {
namespace {

using detail::weight_format;

template <class... Function>
void for_each_storage(Function... check) {
  ((check(float16{}), check(bfloat16{}), check(grouped<8>{}), check(grouped<4>{})), ...);
}

bool is_compact(const auto& weights) { return static_cast<bool>(detail::access::contents(weights)->compact()); }

/// Inputs that 8 bits hold exactly: whole numbers, with the largest in each group, times a power of two for each row.
tensor<float, any2> exact_rows(std::int64_t count, std::int64_t depth) {
  tensor<float, any2> x = cast<float>(randint<std::int32_t, any2>(-127, 128, extents{count, depth}));
  for (std::int64_t row = 0; row < count; ++row) {
    for (std::int64_t place = 0; place < depth; ++place)
      x(row, place) = std::ldexp(place % 32 == 0 ? 127.F : x(row, place), static_cast<int>(row % 5) - 9);
  }
  return x;
}

template <std::int64_t In, std::int64_t Out>
struct tied_network {
  TENON_MODULE(tied_network, (nn::linear<In, Out>, fc));

  auto operator()(auto x, auto term, auto rows) const {
    return std::tuple(fc(x), relu(fc(2 * x) + term), silu(linear(x, fc.weight)) * term, embedding(rows, fc.weight),
                      matmul(term, fc.weight));
  }
};

/// Beside a model in `float` that has the rounded weights.
template <std::int64_t In, std::int64_t Out>
void check_kernels(std::initializer_list<std::int64_t> batches) {
  tied_network<In, Out> model;
  tied_network<In, Out> plain;
  const auto program_of = [](const auto& own) {
    return inference(
        tag{}, [&own](auto... in) { return own(in...); }, options());
  };
  auto stored = program_of(model);
  auto expected = program_of(plain);
  const auto check = [&](int bits) {
    plain.fc.weight.set(model.fc.weight.get());
    plain.fc.bias.set(model.fc.bias.get());
    for (const std::int64_t batch : batches) {
      const auto term = randn<float, any2>(extents{batch, Out});
      const auto rows = randint<std::int32_t, any1>(0, Out, extents{batch});
      for (const bool is_exact : {true, false}) {
        const tensor<float, any2> x = is_exact ? exact_rows(batch, In) : randn<float, any2>(extents{batch, In});
        const auto listed = [](const auto&... each) { return std::vector{array_of(each)...}; };
        const std::vector<array> own = std::apply(listed, stored(x, term, rows));
        const std::vector<array> wanted = std::apply(listed, expected(x, term, rows));
        for (std::size_t place = 0; place < own.size(); ++place) {
          INFO(In, " to ", Out, " in ", bits, " bits, batch ", batch, ", result ", place);
          CHECK(distance(own[place].items, wanted[place].items) <= (is_exact || bits == 16 || place > 2 ? 1e-5 : 2e-2));
        }
      }
    }
    CHECK(is_compact(model.fc.weight));
    if (Out >= 8) CHECK(mentions(stored.describe(), std::to_string(bits) + " bits"));
  };
  for_each_storage([&]<class T>(T /*type*/) {
    model = {};
    store_as<T>(model);
    check(static_cast<int>(bits_of(detail::format_of<T>)));
  });
}

}  // namespace

TEST_CASE("store_as: each reader gives what float weights of the same values do") {
  check_kernels<77, 45>({1, 2, 3, 7, 40});
  check_kernels<1, 3>({1, 5});
  check_kernels<1602, 209>({0, 1, 33, 301});
  if constexpr (on_gpu) check_kernels<2312, 101>({1, 4, 5});
}

TEST_CASE("store_as: the weights are the nearest of their type, or near in their group") {
  using weights = shape<37, 70>;
  tensor<float, weights> original = randn<float, weights>();
  for (std::int64_t column = 0; column < 70; ++column) {
    original(1, column) = 0;
    original(2, column) *= 1e-30F;
    original(3, column) *= column < 32 ? 1000 : 1e-3F;
  }
  original(4, 5) = 0;
  nn::parameter<weights> own;
  const auto stored = [&]<class T>(T /*type*/) { return own.set(original), store_as<T>(own), own.get(); };
  CHECK(array_of(stored(bfloat16{})).items == array_of(cast<bfloat16>(original)).items);
  CHECK(array_of(stored(float16{})).items == array_of(cast<float16>(original)).items);

  const auto worst_share = [&](const tensor<float, weights>& rounded) {
    double worst = 0;
    for (std::int64_t first = 0; first < 37L * 70; first += first % 70 == 64 ? 6 : 32) {
      const auto group = [&](const auto& all) {
        return std::vector<double>(all.data() + first, all.data() + first + (first % 70 == 64 ? 6 : 32));
      };
      worst = std::max(worst, distance(group(rounded), group(original)));
    }
    CHECK(rounded(4, 5) == 0);
    return worst;
  };
  CHECK(worst_share(stored(grouped<8>{})) <= 0.51 / 127);
  const tensor in_four = stored(grouped<4>{});
  CHECK(worst_share(in_four) <= 0.25);
  // Even steps would lose 0.086 of normal numbers.
  const tensor errors = slice<0, 5>(in_four - original);
  CHECK(sqrt(mean(errors * errors)).item() < 0.083);
  store_as<grouped<4>>(own);
  store_as<float>(own);
  CHECK(array_of(own.get()).items == array_of(in_four).items);
  CHECK(!is_compact(own));
}

TEST_CASE("store_as: what doesn't fit is refused, and nothing changes") {
  nn::sequential<nn::linear<4, 8>, nn::linear<8, 8>> model;
  get<1>(model).weight.set(1e6);
  CHECK_FAILS(data_error, "an element of 1.weight doesn't fit in F16", store_as<float16>(model));
  for (const float odd : {nan, inf, 3e38F}) {
    get<1>(model).weight.set(odd);
    CHECK_FAILS(data_error, "an element of 1.weight is NaN, infinite or too large", store_as<grouped<4>>(model));
  }
  CHECK(!is_compact(get<0>(model).weight));
}

TEST_CASE("store_as: NaN and infinity in one row of the input stay there") {
  for_each_storage([]<class T>(T /*type*/) {
    nn::linear<40, 20> layer;
    store_as<T>(layer);
    auto x = randn<float, shape<4, 40>>();
    x(1, 35) = nan;
    x(2, 0) = inf;
    CHECK_ITEMS(inference(
                    tag{}, [&](auto in) { return sum<1>(isfinite(layer(in))); }, options())(x),
                20, 0, 0, 20);
  });
}

TEST_CASE("store_as: a layer that computes in 16 bits reads them too") {
  nn::linear<64, 24> layer;
  auto run = inference(
      tag{}, [&](auto x) { return layer(cast<bfloat16>(x)); }, options());
  const auto x = randn<float, shape<3, 64>>();
  const array before = array_of(run(x));
  store_as<bfloat16>(layer);
  CHECK(distance(array_of(run(x)).items, before.items) <= 4e-3);
  CHECK((on_gpu ? !mentions(run.describe(), "cast [24, 64]") : mentions(run.describe(), "16 bits")));
}

TEST_CASE("store_as: so do layers over groups, joined and gated") {
  using layers = nn::sequential<nn::linear<1096, 43>, nn::linear<1096, 43, no_bias>, nn::linear<1096, 21>>;
  layers model;
  layers plain;
  const auto check = [&]<class T>(T /*type*/, double tolerance) {
    const auto program_of = [](const layers& own) {
      const auto all = [&own](auto x, auto rows) {
        const value in = cast<T>(x);
        const value other = cast<T>(x * 2);
        return concat<1>(silu(get<0>(own)(in)) * get<1>(own)(in), get<0>(own)(other), get<2>(own)(other),
                         embedding(rows, cast<T>(get<2>(own).weight)));
      };
      return inference(tag{}, all, options());
    };
    auto stored = program_of(model);
    auto expected = program_of(plain);
    for (const int bits : {8, 4}) {
      model = {};
      bits == 8 ? store_as<grouped<8>>(model) : store_as<grouped<4>>(model);
      plain = model;
      store_as<float>(plain);
      for (const std::int64_t batch : {1, 7, 19, 33}) {
        const tensor<float, any2> x = exact_rows(batch, 1096) / 8;
        const auto rows = randint<std::int32_t, any1>(0, 21, extents{batch});
        INFO(bits, " bits, batch ", batch);
        CHECK(distance(array_of(stored(x, rows)).items, array_of(expected(x, rows)).items) <= tolerance);
      }
    }
  };
  check(bfloat16{}, 2e-2);
  if constexpr (on_gpu) check(float16{}, 3e-3);
}

TEST_CASE("store_as: training gives a weight its float master, and a frozen one stays small") {
  using network = nn::sequential<nn::linear<32, 16>, nn::linear<16, 8>>;
  network model;
  store_as<bfloat16>(model);
  network plain;
  plain = model;
  CHECK(is_compact(get<0>(plain).weight));
  store_as<float>(plain);
  const auto x = randn<float, shape<5, 32>>();
  const auto after_training = [&](network& own) {
    freeze(get<1>(own));
    optim::adam adam{own, {.lr = 1e-4}};
    int recordings = 0;
    auto infer = inference(
        tag{}, [&](auto in) { return ++recordings, own(in); }, options());
    auto step = training(
        tag{}, [&](auto in) { ++recordings, adam.minimize(mean(square(own(in)))); }, options());
    const array before = array_of(infer(x));
    for (int count = 0; count < 3; ++count) step(x);
    const array after = array_of(infer(x));
    CHECK(distance(after.items, before.items) > 1e-3);
    CHECK(recordings == 2);
    return after.items;
  };
  CHECK(distance(after_training(model), after_training(plain)) <= 1e-5);
  CHECK(!is_compact(get<0>(model).weight));
  CHECK(is_compact(get<1>(model).weight));
}

TEST_CASE("store_as: a convolution, a loop and an expression outside a program take widened weights") {
  nn::conv2d<3, 8, 3> conv;
  nn::linear<8, 8> cell;
  const auto x = randn<float, shape<2, 3, 5, 5>>();
  const auto both = [&](auto in) {
    auto steps = transpose<1, 2>(flatten<2, 3>(conv(in)));
    const auto step = [&](auto carry, auto own) { return std::pair(tanh(cell(carry + own)), carry); };
    return scan<1>(step, mean<1>(steps), steps).first;
  };
  store_as<float16>(conv);
  store_as<float16>(cell);
  const array stored = array_of(inference(tag{}, both, options())(x));
  const array outside = array_of(cell(flatten(slice<2, 0, 1>(slice<3, 0, 1>(conv(x))))));
  CHECK((is_compact(conv.weight) && is_compact(cell.weight)));
  store_as<float>(conv);
  store_as<float>(cell);
  CHECK(distance(stored.items, array_of(inference(tag{}, both, options())(x)).items) <= 1e-5);
  CHECK(distance(outside.items, array_of(cell(flatten(slice<2, 0, 1>(slice<3, 0, 1>(conv(x)))))).items) <= 1e-5);
}

TEST_CASE("initial weights are drawn when they are first wanted, as they would have been at once") {
  const auto drawn = [](bool looks_at_once) {
    manual_seed(3);
    nn::linear<5, 4> first;
    if (looks_at_once) static_cast<void>(first.weight.get());
    nn::embedding<3, 2> second;
    nn::init::trunc_normal(first.bias);
    const auto copy = first;
    return std::vector{array_of(second.weight.get()).items, array_of(copy.weight.get()).items,
                       array_of(inference(
                                    tag{}, [&](auto x) { return first(x); }, options())(randn<float, shape<5>>()))
                           .items};
  };
  CHECK(drawn(true) == drawn(false));
}

}  // namespace test
