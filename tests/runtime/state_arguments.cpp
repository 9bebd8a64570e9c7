// States and caches as the arguments of a program.

#include <dsl/io.hpp>
#include <thread>

#include "../support/op_check.hpp"

namespace test {
namespace {

using open_cache = nn::kv_cache<dynamic, 2, dynamic, 4>;
using indices = tensor<std::int64_t, any1>;

struct running {
  TENON_MODULE(running, (state<float, any1>, total), (std::array<state<std::int32_t>, 2>, counts));
};

struct dialogue {
  TENON_MODULE(dialogue, (open_cache, own), (open_cache, memory));
};

/// One layer of a language model.
struct talker {
  TENON_MODULE(talker, (nn::embedding<10, 8>, embed), (nn::linear<8, 24>, mix), (nn::linear<8, 10>, head));

  auto operator()(auto tokens, auto places, const auto&... cache) const {
    auto [q, k, v] = split<-1, 8, 8, 8>(mix(embed(tokens)));
    return head(
        join_heads(scaled_dot_product_attention(rotary(split_heads<2>(q), places), rotary(split_heads<2>(k), places),
                                                split_heads<2>(v), cache..., {.is_causal = true})));
  }

  [[nodiscard]] auto continuing() const {
    return inference(
        tag{}, [this](auto tokens, auto& cache) { return (*this)(tokens, positions<1>(tokens, cache.length), cache); },
        options());
  }

  /// The last logits of one sequence, without a cache.
  [[nodiscard]] std::vector<double> after(const std::vector<std::int32_t>& sequence) const {
    const auto last = [this](auto tokens) { return slice<1, -1>((*this)(tokens, positions<1>(tokens))); };
    return array_of(inference(tag{}, last, options())(view<shape<1, dynamic>>(sequence))).items;
  }
};

tensor<std::int32_t, any2> token_rows(std::int64_t count, const std::vector<std::int32_t>& tokens) {
  return view<any2>(tokens.data(), extents{count, std::ssize(tokens) / count});
}

std::vector<double> row_of(const auto& logits, std::int64_t row) {
  const std::vector<double> all = array_of(logits).items;
  const auto end = all.begin() + (row + 1) * logits.extent(1) * 10;
  return {end - 10, end};
}

}  // namespace

TEST_CASE("state arguments: each call writes the one that it is given") {
  int recordings = 0;
  auto add = inference(
      tag{},
      [&](auto x, auto own) {
        ++recordings;
        const value before = own.total + 0 * x;
        assign(own.total, own.total + x);
        assign(own.counts[1], own.counts[1] + 1);
        return std::tuple(before, own.total, own.counts[0]);
      },
      options());
  running a{state<float, any1>(extents{2}), {}};
  running b{state<float, any1>(tensor<float, shape<2>>{10, 20}), {}};
  const tensor<float, shape<2>> x{1, 2};
  add.prepare(x, a);
  CHECK(mentions(add.measure(x, a), "assign"));
  add(x, a);
  b.counts[0].set(7);
  const auto [before, after, count] = add(x, b);
  CHECK_ITEMS(before, 10, 20);
  CHECK_ITEMS(after, 11, 22);
  CHECK_ITEMS(count, 7);
  add(x, a);
  CHECK_ITEMS(a.total, 2, 4);
  CHECK((a.counts[1].item() == 2 && b.counts[1].item() == 1 && recordings == 1));
  CHECK(occurrences(add.describe(), "plan for") == 1);

  a.total = state<float, any1>(extents{3});
  CHECK(a.total.extent(0) == 3);
  CHECK_FAILS(shape_error, "[3]", add(x, a));
  CHECK_FAILS(shape_error, "same extents", a.total.set(x));
  CHECK(a.counts[1].item() == 2);
}

TEST_CASE("state arguments: one that is written can't be there twice, and a captured one is read as it was") {
  state<float> captured(1);
  state<float> other(5);
  auto both = inference(
      tag{}, [](auto& to, auto& from) { assign(to, to + from); }, options());
  CHECK_FAILS(error, "among the arguments twice", both(other, other));
  both(other, captured);
  CHECK(other.item() == 6);

  auto doubling = inference(
      tag{}, [&](auto& given) { return assign(captured, 2 * captured), given + 0; }, options());
  CHECK(doubling(captured).item() == 1);
  CHECK(doubling(captured).item() == 2);
  auto clash = inference(
      tag{}, [&](auto& given) { assign(given, captured + 1); }, options());
  CHECK_FAILS(error, "a program has captured too", clash(captured));
  CHECK_FAILS(error, "a program has captured too", both(captured, other));
  clash(other);
  CHECK(other.item() == 5);
}

TEST_CASE("kv_cache: each sample has its own length, and beams are reordered") {
  const talker model;
  auto next = model.continuing();
  open_cache cache(extents{2, 6});
  next(token_rows(2, {1, 2, 3, 4, 5, 6, 0, 0}), cache);
  cache.length.set(tensor<std::int64_t, shape<2>>{4, 2});
  const auto logits = next(token_rows(2, {7, 8}), cache);
  CHECK(distance(row_of(logits, 0), model.after({1, 2, 3, 4, 7})) <= 1e-5);
  CHECK(distance(row_of(logits, 1), model.after({5, 6, 8})) <= 1e-5);

  // One sample's failure leaves all as they were.
  CHECK_FAILS(data_error, "a sequence of length 7 doesn't fit a capacity of 6",
              next(token_rows(2, {1, 1, 1, 1}), cache));
  CHECK_FAILS(data_error, "index 10 at position 1", next(token_rows(2, {1, 10}), cache));
  CHECK_FAILS(shape_error, "rotary", next(token_rows(3, {1, 1, 1}), cache));
  CHECK_ITEMS(cache.length, 5, 3);

  cache.reserve(200);
  inference(
      tag{}, [](auto& own, auto origins) { own.reorder(origins); }, options())(cache,
                                                                               tensor<std::int32_t, shape<2>>{1, 0});
  std::vector<std::int32_t> more(2UL * 150);
  for (std::size_t place = 0; place < more.size(); ++place)
    more[place] = static_cast<std::int32_t>(place * place % 150 % 10);
  next(token_rows(2, more), cache);
  const auto later = next(token_rows(2, {3, 3}), cache);
  for (std::int64_t row = 0; row < 2; ++row) {
    std::vector<std::int32_t> whole = row == 0 ? std::vector{5, 6, 8} : std::vector{1, 2, 3, 4, 7};
    whole.insert(whole.end(), more.begin() + 150 * row, more.begin() + 150 * (row + 1));
    whole.push_back(3);
    CHECK(distance(row_of(later, row), model.after(whole)) <= 1e-5);
  }
}

TEST_CASE("kv_cache: a check after the attention backs up the length alone") {
  const talker model;
  auto next = inference(
      tag{},
      [&](auto tokens, auto factor, auto& cache) {
        return sample(model(tokens, positions<1>(tokens, cache.length), cache) * factor, {.temperature = 0});
      },
      options());
  open_cache cache(extents{1, 8});
  next(token_rows(1, {1}), 1.F, cache);
  CHECK_FAILS(data_error, "sample: the logits", next(token_rows(1, {2}), nan, cache));
  CHECK_ITEMS(cache.length, 1);
  CHECK(occurrences(next.describe(), "back up") == 1);
}

TEST_CASE("state arguments: a call that meets bad data writes none, whatever the order of its steps") {
  const nn::embedding<3, 2> embed;
  auto counting = inference(
      tag{}, [&](auto index, auto& calls) { return assign(calls, calls + 1), embed(index); }, options());
  state<float> calls;
  for (int round = 0; round < 20; ++round) {
    CHECK_FAILS(data_error, "out of range", counting(3, calls));
    counting(2, calls);
  }
  CHECK(calls.item() == 20);
}

TEST_CASE("kv_cache: NaN that check_finite has refused doesn't stay, and parts that don't match are refused") {
  auto add = inference(tag{}, [](auto k, auto v, auto& cache) { cache.append(k, v); }, {.check_finite = true});
  using rows = tensor<float, shape<2, 2, dynamic, 4>>;
  const rows one{extents{1}};
  const rows three{extents{3}};
  open_cache cache(extents{2, 8});
  CHECK_FAILS(data_error, "append to kv_cache", add(three, rows(three + nan), cache));
  add(one, one, cache);
  CHECK_ITEMS(cache.length, 1, 1);

  open_cache other = cache;
  other.length = state<std::int64_t, any1>(extents{1});
  CHECK_FAILS(shape_error, "the same batch and capacity", add(one, one, other));
  cache.values = open_cache(extents{2, 1}).values;
  CHECK_FAILS(shape_error, "the same batch and capacity", add(three, three, cache));
}

TEST_CASE("kv_cache: eight threads with a conversation each give the serial results, and a token allocates nothing") {
  const talker model;
  program<indices(tensor<std::int64_t, any2>, open_cache&)> next = inference(
      tag{},
      [&](auto tokens, auto& cache) {
        return sample(flatten(model(tokens, positions<1>(tokens, cache.length), cache)), {.temperature = 0});
      },
      options());
  const auto talk = [&](std::vector<std::int64_t>& said, open_cache& cache) {
    for (std::size_t place = 1; place < said.size(); ++place)
      next.into(view<shape<1>>(&said[place]), view<shape<1, 1>>(&said[place - 1]), cache);
  };
  std::vector<std::vector<std::int64_t>> serial;
  for (std::int64_t first = 0; first < 8; ++first) serial.emplace_back(100, first);
  auto threaded = serial;
  std::vector<open_cache> caches(16, open_cache(extents{1, 100}));
  next.prepare(view<shape<1, 1>>(serial[0].data()), caches[0]);
  const long before = allocations();
  talk(serial[0], caches[0]);
  CHECK((on_gpu || allocations() == before));
  for (std::size_t own = 1; own < 8; ++own) talk(serial[own], caches[own]);
  {
    std::vector<std::jthread> threads;
    for (std::size_t own = 0; own < 8; ++own) threads.emplace_back([&, own] { talk(threaded[own], caches[8 + own]); });
  }
  CHECK(threaded == serial);
  for (std::size_t own = 0; own < 8; ++own)
    CHECK(array_of(caches[own].keys).items == array_of(caches[8 + own].keys).items);
}

TEST_CASE("kv_cache: a decoder projects its memory once, and a dialogue is saved") {
  const nn::transformer_decoder_layer<8, 2, 16> layer;
  using sequences = shape<2, dynamic, 8>;
  const auto memory = randn<float, sequences>(extents{5});
  const auto x = randn<float, shape<2, 3, 8>>();
  tensor<bool, shape<2, 7>> padding;
  padding(1, 4) = true;
  const auto whole = inference(
      tag{},
      [&](auto in) { return layer(in, memory, nn::causal, nn::memory_key_padding_mask(slice<1, 0, 5>(padding))); },
      options())(x);

  auto listen = inference(
      tag{}, [&](auto heard, auto& own) { layer.project(heard, own.memory); }, options());
  auto next = inference(
      tag{},
      [&](auto in, auto& own) {
        return layer(in, nn::projected(own.memory), nn::causal, own.own, nn::memory_key_padding_mask(padding));
      },
      options());
  const dialogue empty{open_cache(extents{2, 3}), open_cache(extents{2, 7})};
  dialogue first = empty;  // NOLINT(performance-unnecessary-copy-initialization): the programs write to it
  listen(randn<float, sequences>(extents{7}), first);
  listen(memory, first);
  CHECK(distance(array_of(next(tensor(slice<1, 0, 2>(x)), first)).items, array_of(slice<1, 0, 2>(whole)).items) <=
        1e-5);
  save(first, scratch_path("dialogue.safetensors"));
  dialogue second = empty;
  load(second, scratch_path("dialogue.safetensors"));
  CHECK(distance(array_of(next(tensor(slice<1, 2>(x)), second)).items, array_of(slice<1, 2>(whole)).items) <= 1e-5);
}

TEST_CASE("sample: the odds follow the temperature, among the top k and the top p") {
  constexpr std::int64_t draws = 20000;
  const tensor logits = log(tensor<float, shape<1, 5>>{0.1, 0.4, 0, 0.2, 0.3}) + full<float, shape<draws, 1>>(100);
  const auto check = [&](const sample_options& how, const std::vector<double>& odds) {
    manual_seed(1);
    auto shares = inference(
        tag{}, [&](auto x) { return mean<0>(cast<float>(one_hot<5>(sample(x, how)))); }, options());
    const std::vector<double> found = array_of(shares(logits)).items;
    for (std::size_t place = 0; place < odds.size(); ++place)
      CHECK_MESSAGE(std::abs(found[place] - odds[place]) <= (odds[place] == 0 ? 0 : 0.015), listed(found));
  };
  check({}, {0.1, 0.4, 0, 0.2, 0.3});
  check({.temperature = 0}, {0, 1, 0, 0, 0});
  check({.temperature = 1e-300, .top_k = 9}, {0, 1, 0, 0, 0});
  check({.temperature = 0.5}, {1. / 30, 16. / 30, 0, 4. / 30, 9. / 30});
  check({.top_k = 2}, {0, 4. / 7, 0, 0, 3. / 7});
  check({.top_p = 0.75}, {0, 4. / 9, 0, 2. / 9, 3. / 9});
  check({.top_k = 3, .top_p = 0.75}, {0, 4. / 7, 0, 0, 3. / 7});
  CHECK_FAILS(data_error, "top_p must be above 0", check({.top_p = 0}, {}));
  auto one = inference(
      tag{}, [](auto x) { return sample(x, {.top_k = 1}); }, options());
  CHECK_FAILS(data_error, "the logits at position 1 must", one(tensor<float, shape<2, 2>>{0, 1, -inf, -inf}));
}

}  // namespace test
