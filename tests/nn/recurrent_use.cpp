#include "../support/recurrent_check.hpp"

namespace test {

namespace {

using projecting_lstm = nn::lstm<3, 37, layers<2>, bidirectional, projection<5>>;
using skipping_gru = nn::gru<4, 4, skip_input, layers<2>, bidirectional>;
using narrow_rnn = nn::rnn<9, 3, no_bias>;

/// y, the last states, and the gradients of x, of the first state and of each weight.
template <class T, class Layer, class Backend = tag>
std::vector<std::vector<double>> all_results(const Layer& original, const tensor<float, any3>& x,
                                             const std::vector<int>& lengths,
                                             const program_options& settings = options(), Backend where = {}) {
  constexpr detail::stack_settings sizes = Layer::settings;
  Layer layer;
  save(original, scratch_path("original"));
  load(layer, scratch_path("original"));
  optim::sgd descent{layer, {.lr = 1}};
  const auto first = [&](std::int64_t size) {
    return full<float, any3>(0.25, extents{sizes.layers * sizes.directions, x.extent(0), size});
  };
  const auto results = training(
      where,
      [&](auto in, auto h0, [[maybe_unused]] auto c0, auto ends) {
        const auto out = [&] {
          if constexpr (Layer::settings.cell == detail::cell_kind::lstm) {
            return layer(cast<T>(in), h0, c0, ends);
          } else {
            return layer(cast<T>(in), h0, ends);
          }
        }();
        const auto y = cast<float>(std::get<0>(out));
        const auto last = cast<float>(std::get<std::tuple_size_v<decltype(out)> - 1>(out));
        const auto loss = sum(y * y) / 64 + sum(last);
        descent.minimize(loss);
        return std::tuple(y, last, gradient(loss, in), gradient(loss, h0));
      },
      settings)(x, first(sizes.size()), first(sizes.hidden), lengths);
  auto all = std::apply([](const auto&... each) { return std::vector{array_of(each).items...}; }, results);
  const auto before = detail::variables_of(original);
  const auto after = detail::variables_of(layer);
  for (std::size_t place = 0; place < before.size(); ++place) {
    std::vector<double>& slope = all.emplace_back(array_of(before[place].subject->read(), &read_as<float>).items);
    const std::vector<double> moved = array_of(after[place].subject->read(), &read_as<float>).items;
    for (std::size_t item = 0; item < slope.size(); ++item) slope[item] -= moved[item];
  }
  return all;
}

template <class T, class Layer>
void check_padding_is_unread(const program_options& settings = options()) {
  const Layer layer;
  const std::vector lengths{2, 5, 1};
  auto x = randn<float, any3>(extents{3, 5, Layer::settings.inputs});
  const auto padded_with = [&](float number) {
    for (int sample = 0; sample < 3; ++sample) {
      for (int step = lengths[static_cast<std::size_t>(sample)]; step < 5; ++step)
        std::fill_n(&x(sample, step, 0), x.extent(2), number);
    }
    return all_results<T>(layer, x, lengths, settings);
  };
  const auto expected = padded_with(0);
  for (const float number : {nan, inf}) CHECK(padded_with(number) == expected);
}

template <class T, class Layer>
void check_long_sequence(double tolerance) {
  constexpr int steps = 65536;
  const Layer layer;
  const auto x = randn<float, any3>(extents{2, steps, Layer::settings.inputs});
  const std::vector lengths{steps, 1000};
  const auto found = all_results<T>(layer, x, lengths);
  const auto expected = all_results<double>(layer, x, lengths, {}, backend::eigen);
  for (std::size_t place = 0; place < found.size(); ++place) {
    CHECK_MESSAGE(distance(found[place], expected[place]) <= tolerance, "result ", place);
  }
}

void fill_weights(auto& layer, float number) {
  for (const auto& weights : parameters(layer)) nn::init::constant(weights, number);
}

}  // namespace

TEST_CASE("recurrent: cells give PyTorch's numbers") {
  recurrent_check<nn::lstm_cell<5, 7>, float>("lstm cell").cell();
  recurrent_check<nn::lstm_cell<5, 7>, float16>("lstm cell").cell();
  recurrent_check<nn::gru_cell<5, 7>, float>("gru cell").cell();
  recurrent_check<nn::rnn_cell<5, 7, no_bias>, float>("tanh cell").cell();
  recurrent_check<nn::rnn_cell<5, 7, nn::relu>, float>("relu cell").cell();
}

TEST_CASE("recurrent: a GRU's gates are r, z, n, and r multiplies the hidden bias too") {
  nn::gru<1, 1> gru;
  fill_weights(gru, 0);
  gru.weights<0>().bias_hh.set(tensor<float, shape<3>>{0, 0, 1});
  const auto x = make<shape<1, 2, 1>>(0, 0);
  CHECK(distance(array_of(std::get<0>(gru(x))).items, {0.231059, 0.346588}) <= 1e-5);
  gru.weights<0>().bias_ih.set(tensor<float, shape<3>>{0, std::log(3), 0});
  CHECK(distance(array_of(std::get<0>(gru(x))).items, {0.115529, 0.202176}) <= 1e-5);
}

TEST_CASE("recurrent: an LSTM's gates are i, f, g, o, and both biases are added") {
  nn::lstm<1, 1> lstm;
  fill_weights(lstm, 0);
  lstm.weights<0>().bias_ih = tensor<float, shape<4>>{0.1, 0.2, 0.3, 0.4};
  lstm.weights<0>().bias_hh = lstm.weights<0>().bias_ih;
  const auto zero = make<shape<1, 1, 1>>(0);
  const auto [y, h, c] = lstm(zero, zero, zero + 1);
  CHECK(distance({c.item(), h.item(), y.item()}, {0.893976, 0.492195, 0.492195}) <= 1e-5);
}

TEST_CASE("recurrent: the reverse direction's last state is its output at the first step") {
  nn::rnn<1, 1, nn::relu, bidirectional, no_bias> rnn;
  fill_weights(rnn, 1);
  const auto [y, h] = rnn(make<shape<1, 4, 1>>(0, 0, 1, 1));
  CHECK_ITEMS(transpose(y), 0, 0, 1, 2, 2, 2, 2, 1);
  CHECK_ITEMS(h, 2, 2);
}

TEST_CASE("recurrent: feeding it in pieces equals feeding it whole, and neither that nor a reset allocates") {
  const nn::lstm<3, 20, layers<2>> lstm;
  state<float, shape<2, 1, 20>> h;
  state<float, shape<2, 1, 20>> c;
  auto stream = inference(
      tag{},
      [&](auto block) {
        auto [y, next_h, next_c] = lstm(block, h, c);
        assign(h, next_h);
        assign(c, next_c);
        return y;
      },
      options());
  const auto x = randn<float, shape<1, 12, 3>>();
  const auto whole = array_of(std::get<0>(lstm(to(tag{}, x)))).items;
  tensor<float, shape<1, 12, 20>> y;
  const auto feed = [&] {
    int first = 0;
    for (const int steps : {1, 5, 1, 5}) {
      stream.into(view<shape<1, dynamic, 20>>(&y(0, first, 0), extents{steps}),
                  view<shape<1, dynamic, 3>>(&x(0, first, 0), extents{steps}));
      first += steps;
    }
  };
  feed();
  CHECK(distance(array_of(y).items, whole) <= 1e-5);
  feed();
  CHECK(distance(array_of(y).items, whole) > 1e-2);
  const long before = allocations();
  stream.reset();
  feed();
  // cuDNN's recurrent call allocates inside, unless a graph replays it.
  if (!on_gpu || options().cuda_graph) CHECK(allocations() == before);
  CHECK(distance(array_of(y).items, whole) <= 1e-5);
  CHECK(
      mentions(stream.describe(), on_gpu ? "when weights change: pack weights" : "when weights change: pack for lstm"));
  CHECK_FAILS(error, "use set(0)", training(tag{}, [] {}).reset());
}

TEST_CASE("recurrent: one sample of wide layers gives the same however many threads share it") {
  const nn::lstm<8, 300> lstm;
  const nn::gru<8, 256> gru;
  const auto x = randn<float, shape<1, 40, 8>>();
  const auto both = [&](auto in) { return concat<2>(std::get<0>(lstm(in)), std::get<0>(gru(in))); };
  const array alone = array_of(inference(backend::eigen, both, {.threads = 1})(x));
  for (const int threads : {2, 3}) {
    program_options chosen = options();
    chosen.threads = threads;
    CHECK(distance(array_of(inference(tag{}, both, chosen)(x)).items, alone.items) <= 1e-5);
  }
}

TEST_CASE("recurrent: a reset reaches a clone, and states that the next call doesn't assign") {
  state<float> total;
  auto add = inference(
      tag{},
      [&](auto... x) {
        (assign(total, total + x), ...);
        return total * 1;
      },
      options());
  const auto one = make<shape<>>(1);
  add(one);
  add.reset();
  CHECK(add.clone(tag{})(one).item() == 1);
  CHECK(add().item() == 0);
  CHECK(add(one).item() == 1);
}

TEST_CASE("recurrent: outside a program, the results may be assigned to the states that they came from") {
  const nn::lstm<1, 8> lstm;
  const nn::lstm_cell<1, 8> cell;
  const auto x = make<shape<1, 1, 1>>(1);
  tensor<float, shape<1, 1, 8>, tag> y, h, c;
  for (int step = 0; step < 2; ++step) std::tie(y, h, c) = lstm(x, std::tie(h, c));
  CHECK(distance(array_of(c).items, array_of(std::get<2>(lstm(concat<1>(x, x)))).items) <= 1e-5);

  tensor<float, shape<1, 8>, tag> cell_h, cell_c;
  std::tie(cell_h, cell_c) = cell(squeeze<0>(x), cell_h, cell_c);
  CHECK(array_of(cell_c).items == array_of(std::get<1>(cell(squeeze<0>(x)))).items);
}

TEST_CASE("recurrent: a learned first state serves any batch, and a cell trains on a captured input") {
  const nn::gru<3, 4> gru;
  const nn::gru_cell<3, 4> cell;
  const nn::parameter<shape<1, 1, 4>> start(0.5);
  const auto x = randn<float, shape<dynamic, 2, 3>>(extents{5});
  const auto token = full<float, shape<5, 3>>(1);
  const auto [shared, each, slope] = training(
      tag{},
      [&](auto in, auto h0) {
        auto h = std::get<1>(gru(in, h0));
        return std::tuple(gradient(sum(std::get<0>(gru(in, expand<1>(start, in)))), start),
                          gradient(sum(std::get<0>(gru(in, h0))), h0),
                          gradient(sum(cell(token, squeeze<0>(h))), cell.weight_ih));
      },
      options())(x, full<float, shape<1, 5, 4>>(0.5));
  CHECK(distance(array_of(shared).items, array_of(sum<1>(each)).items) <= 1e-5);
  CHECK(amax(abs(slope)).item() > 0);
}

TEST_CASE("recurrent: check_finite looks at the last states too") {
  const nn::lstm<1, 2> lstm;
  auto last =
      inference(tag{}, [&](auto x, auto c) { return std::get<2>(lstm(x, detach(x) * tensor<float, shape<2>>{}, c)); },
                {.check_finite = true});
  CHECK_FAILS(data_error, "in the forward pass", last(make<shape<1, 1, 1>>(1), make<shape<1, 1, 2>>(inf, 0)));
}

TEST_CASE("recurrent: dropout acts between the layers, and only in training") {
  nn::gru<3, 8, layers<2>, nn::dropout<1>> gru;
  auto step = training(
      tag{}, [&](auto x) { return std::get<0>(gru(x)); }, options());
  const auto x = to(tag{}, randn<float, shape<2, 4, 3>>());
  CHECK(array_of(step(x)).items == array_of(step(x * 2)).items);
  CHECK(amax(abs(step(x))).item() > 0);
  set_mode(gru, mode::eval);
  CHECK(distance(array_of(step(x)).items, array_of(std::get<0>(gru(x))).items) <= 1e-5);
  CHECK(array_of(step(x)).items != array_of(step(x * 2)).items);
}

TEST_CASE("recurrent: two losses through one layer each get their gradient, and an empty batch gives none") {
  nn::lstm<3, 20, layers<2>> lstm;
  const auto x = to(tag{}, randn<float, shape<dynamic, 4, 3>>(extents{2}));
  auto both = training(
      tag{},
      [&](auto in) {
        auto y = std::get<0>(lstm(in));
        return std::tuple(gradient(sum(y), in) * 2, gradient(sum(y * 2), in),
                          gradient(sum(y), lstm.weights<1>().weight_hh));
      },
      options());
  const auto [first, second, slope] = both(x);
  CHECK(distance(array_of(first).items, array_of(second).items) <= 1e-5);
  CHECK(amax(abs(slope)).item() > 0);
  CHECK(amax(abs(std::get<2>(both(tensor<float, shape<dynamic, 4, 3>>{})))).item() == 0);
}

TEST_CASE("recurrent: NaN or infinity past a sample's length changes no result and no gradient") {
  manual_seed(0);
  check_padding_is_unread<float, projecting_lstm>();
  check_padding_is_unread<float, skipping_gru>();
  check_padding_is_unread<float16, narrow_rnn>();
  program_options standard = options();
  standard.rnn = cudnn::rnn_algorithm::standard;
  for (const program_options& settings : {options(), standard})
    check_padding_is_unread<float16, nn::lstm<3, 32, bidirectional>>(settings);

  const nn::gru<1, 2> gru;
  const auto last = [&](float padding) {
    return array_of(std::get<1>(gru(make<shape<1, 2, 1>>(1, padding), make<shape<1>, int>(1)))).items;
  };
  CHECK(last(nan) == last(0));
}

TEST_CASE("recurrent: a sequence may have more steps than cuDNN takes") {
  manual_seed(0);
  check_long_sequence<float, projecting_lstm>(1e-4);
  check_long_sequence<float, skipping_gru>(1e-4);
  check_long_sequence<float16, narrow_rnn>(1e-2);

  const skipping_gru gru;
  const auto x = randn<float, any3>(extents{1, 70000, 4});
  CHECK(distance(array_of(std::get<0>(gru(to(tag{}, x)))).items, array_of(std::get<0>(gru(x))).items) <= 1e-5);
}

TEST_CASE("recurrent: a bad length or state throws, and a checkpoint of another depth names its keys") {
  nn::gru<3, 8, layers<2>> gru;
  auto run = inference(
      tag{}, [&](auto... in) { return std::get<1>(gru(in...)); }, options());
  const tensor<float, shape<dynamic, dynamic, 3>> x{extents{2, 4}};
  using lengths = tensor<std::int64_t, shape<2>>;
  CHECK_FAILS(data_error, "gru: length 0 at position 1 is out of range for 4 steps", run(x, lengths{4, 0}));
  CHECK_FAILS(data_error, "gru: length 5 at position 0", run(x, lengths{5, 1}));
  CHECK(run(x, lengths{4, 1}).extent(1) == 2);
  CHECK_FAILS(shape_error, "one for each sample: 3 == 2", run(x, tensor<std::int32_t, shape<3>>{}));
  CHECK_FAILS(shape_error, "a state is [layers * directions, batch, its size]: 3 == 2",
              run(x, tensor<float, shape<2, 3, 8>>{}));
  CHECK_FAILS(shape_error, "at least one step", run(tensor<float, shape<dynamic, dynamic, 3>>{extents{2, 0}}));

  nn::gru<3, 8> shallow;
  save(gru, scratch_path("two layers"));
  save(shallow, scratch_path("one layer"));
  CHECK_FAILS(file_error, "unused keys: bias_hh_l1, bias_ih_l1, weight_hh_l1, weight_ih_l1",
              load(shallow, scratch_path("two layers")));
  CHECK_FAILS(file_error, "missing keys: weight_ih_l1, weight_hh_l1, bias_ih_l1, bias_hh_l1",
              load(gru, scratch_path("one layer")));
  CHECK(summary(gru, shape<2, 4, 3>{}).flops == 2 * (2 * 4) * (24 * (3 + 8) + 24 * (8 + 8)));
}

}  // namespace test
