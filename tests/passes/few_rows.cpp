// What generating a token fuses, against the same function in double on the host.

#include "../support/op_check.hpp"

namespace test {
namespace {

template <class T>
constexpr double rounding_of = std::is_same_v<T, float>     ? 2e-5
                               : std::is_same_v<T, float16> ? 4e-3
                                                            : 3e-2;

std::vector<array> arrays_of(const auto& results) {
  return std::apply([](const auto&... each) { return std::vector{array_of(each)...}; }, results);
}

void check_all(const std::vector<array>& own, const std::vector<array>& wanted, double tolerance) {
  for (std::size_t place = 0; place < own.size(); ++place)
    CHECK_MESSAGE(distance(own[place].items, wanted[place].items) <= tolerance, "result ", place);
}

struct dense_block {
  dense_block(std::int64_t depth, std::int64_t outputs)
      : gain(randn<float, any1>(extents{depth})), shift(randn<float, any1>(extents{depth})) {
    for (std::size_t place = 0; place < weights.size(); ++place) {
      const std::int64_t own = place == 1 ? outputs + 3 : outputs;
      weights[place] = randn<float, any2>(extents{own, depth}) / std::sqrt(static_cast<float>(depth));
      biases[place] = randn<float, any1>(extents{own});
    }
  }

  template <class T, class Number>
  auto apply(auto x, auto term) const {
    const auto plain = [&](std::size_t place, auto in) { return value(linear(in, cast<T>(weights[place]))); };
    const auto biased = [&](std::size_t place, auto in) {
      return value(linear(in, cast<T>(weights[place]), cast<T>(biases[place])));
    };
    const value centred = layer_norm(x, cast<Number>(gain), cast<Number>(shift));
    const value scaled = rms_norm(x, cast<Number>(gain));
    const value shown = rms_norm(x, cast<Number>(shift));
    const value twice = plain(3, x);
    return std::tuple(biased(0, centred), plain(1, centred), biased(2, centred),
                      silu(biased(0, scaled)) * biased(2, scaled) + term, gelu(plain(0, shown)), shown,
                      term + relu6(biased(2, x)), gelu_tanh(biased(0, x)), relu(twice) * plain(2, x), twice);
  }

  tensor<float, any1> gain;
  tensor<float, any1> shift;
  std::array<tensor<float, any2>, 4> weights;
  std::array<tensor<float, any1>, 4> biases;
};

template <class T>
void check_dense_block() {
  for (const auto& sizes : {std::pair(8, 5), {75, 21}, {264, 37}, {2056, 4500}, {12296, 791}}) {
    const int depth = sizes.first;
    const int outputs = sizes.second;
    const dense_block block(depth, outputs);
    auto own = inference(
        tag{}, [&](auto x, auto term) { return block.apply<T, float>(cast<T>(x), cast<T>(term)); }, options());
    auto exact = inference(backend::eigen, [&](auto x, auto term) {
      return block.apply<double, double>(cast<double>(cast<T>(x)), cast<double>(term));
    });
    for (const std::int64_t rows : {1, 3, 8}) {
      INFO(rows, " rows of ", depth, " to ", outputs);
      tensor<float, any2> x = randn<float, any2>(extents{rows, depth}) + 0.5F;
      if (rows > 1) x(1, depth - 1) = nan;
      const auto term = randn<float, any2>(extents{rows, outputs});
      check_all(arrays_of(own(x, term)), arrays_of(exact(x, term)), rounding_of<T>);
    }
    if (!on_gpu || !options().merge || depth != 264) continue;
    for (const char* step : {"streamed_linear + layer_norm", "streamed_linear + silu + multiply"})
      CHECK_MESSAGE(mentions(own.describe(), step), own.describe());
  }
}

/// Two layers, of which the second has no `rotary`, and shows its key.
template <class T, std::int64_t Features>
void check_newest_position() {
  using cache = std::array<nn::kv_cache<dynamic, 2, dynamic, Features, T>, 2>;
  const auto attend = [](auto given, auto places, const cache& past) {
    const value x = cast<T>(given);
    const value q = rotary(slice<1, 0, 6>(x), places);
    const value k = rotary(slice<1, 6, 8>(x), places, {.interleaved = true});
    const value v = slice<1, 8>(x);
    const value first = scaled_dot_product_attention(q, k, v, past[0], {.is_causal = true});
    const value second = scaled_dot_product_attention(first, v, v * 2, past[1], {.is_causal = true, .scale = 0.3});
    return std::tuple(first, second);
  };
  program_options apart = options();
  apart.merge = false;
  auto fused = inference(tag{}, attend, options());
  auto plain = inference(tag{}, attend, apart);
  for (const std::int64_t capacity : {std::int64_t{4}, std::int64_t{300}, 100'000 / Features}) {
    INFO(Features, " features, capacity ", capacity);
    cache own;
    const tensor<std::int64_t, any1> lengths = tensor<std::int64_t, shape<3>>(0, capacity / 3, capacity - 2);
    for (auto& layer : own) {
      layer = typename cache::value_type(extents{3, capacity});
      auto held = randn<float, shape<dynamic, 2, dynamic, Features>>(extents{3, capacity});
      held(0, 0, 2, 0) = held(1, 1, 0, 1) = nan;  // the first lies past its length
      layer.keys.set(cast<T>(held));
      layer.values.set(cast<T>(held * 2 - 1));
      layer.length.set(lengths);
    }
    cache twin = own;
    const auto step = [&](auto& program, cache& past) {
      manual_seed(static_cast<std::uint64_t>(past[0].length.get()(0)));
      const tensor<std::int64_t, any2> places = unsqueeze<1>(past[0].length.get());
      return arrays_of(program(randn<float, shape<dynamic, 10, 1, Features>>(extents{3}), places, past));
    };
    for (int round = 0; round < 2; ++round) check_all(step(fused, own), step(plain, twin), rounding_of<T>);
    CHECK_FAILS(data_error, "doesn't fit a capacity", step(fused, own));
    for (std::size_t layer = 0; layer < own.size(); ++layer) {
      const auto parts = [&](const cache& past) {
        return arrays_of(std::tuple(past[layer].keys.get(), past[layer].values.get()));
      };
      check_all(parts(own), parts(twin), rounding_of<T>);
      CHECK(array_of(own[layer].length).items == array_of(lengths + 2).items);
    }
  }
  CHECK((!on_gpu || !options().merge || mentions(fused.describe(), "append to kv_cache + rotary + attention")));
}

}  // namespace

TEST_CASE("few rows: linear layers with their norms, gates and sums") {
  check_dense_block<float>();
  check_dense_block<bfloat16>();
  if constexpr (on_gpu) check_dense_block<float16>();
}

TEST_CASE("few rows: one new position is turned, appended and attended to") {
  check_newest_position<float, 12>();
  check_newest_position<bfloat16, 64>();
  if constexpr (on_gpu) check_newest_position<float16, 256>();
}

TEST_CASE("few rows: of many counts that are checked and written, a bad one stops all") {
  auto run = inference(
      tag{},
      [](auto table, auto late, auto& places) {
        value total = sum(table) * 0;
        for (const auto& each : places) {
          total = total + sum(index_select<0>(table, each));
          assign(each, each + 1);
        }
        return total + sum(index_select<0>(table, late + places[0] * 0));
      },
      options());
  std::array<state<std::int64_t, shape<2>>, 40> places;
  const tensor<float, shape<4>> table(1, 2, 4, 8);
  const tensor<std::int64_t, shape<2>> good(0, 1);
  CHECK_ITEMS(run(table, good, places), 83);
  CHECK_FAILS(data_error, "index 9 at position 1", run(table, tensor<std::int64_t, shape<2>>(0, 9), places));
  CHECK_ITEMS(run(table, good, places), 163);
  places[20].set(tensor<std::int64_t, shape<2>>(2, 7));
  places[21].set(tensor<std::int64_t, shape<2>>(5, 2));
  CHECK_FAILS(data_error, "index 7 at position 1", run(table, good, places));
  for (const std::size_t place : {0U, 19U, 39U}) CHECK_ITEMS(places[place], 2, 2);
}

}  // namespace test
