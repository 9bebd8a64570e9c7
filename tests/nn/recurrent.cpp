#include "../support/recurrent_check.hpp"

namespace test {

namespace {

using small_lstm = nn::lstm<5, 7, layers<2>, bidirectional>;
using wide_lstm = nn::lstm<24, 256>;
using wide_gru = nn::gru<33, 96, layers<2>, bidirectional>;

template <class Layer>
void check_in_float_and_float16(const char* name) {
  recurrent_check<Layer, float>(name).layer();
  recurrent_check<Layer, float16>(name).layer();
}

}  // namespace

TEST_CASE("recurrent: an LSTM's outputs, last states and gradients are PyTorch's") {
  check_in_float_and_float16<small_lstm>("lstm");
  recurrent_check<small_lstm, double>("lstm").layer();
  check_in_float_and_float16<nn::lstm<6, 70, projection<5>, bidirectional, layers<2>>>("lstm projected");
  check_in_float_and_float16<wide_lstm>("lstm wide");
}

TEST_CASE("recurrent: a GRU's and a plain RNN's are") {
  check_in_float_and_float16<wide_gru>("gru");
  recurrent_check<wide_gru, bfloat16>("gru").layer();
  check_in_float_and_float16<nn::gru<5, 19, layers<6>, bidirectional, no_bias>>("gru deep");
  check_in_float_and_float16<nn::rnn<5, 32, nn::relu, bidirectional>>("relu");
}

TEST_CASE("recurrent: skip_input is identity input weights") {
  check_in_float_and_float16<nn::lstm<64, 64, skip_input, layers<2>>>("lstm skip");
  check_in_float_and_float16<nn::gru<6, 6, skip_input>>("gru skip");
  check_in_float_and_float16<nn::rnn<7, 7, skip_input, nn::tanh, layers<2>, bidirectional>>("tanh skip");
}

TEST_CASE("recurrent: each algorithm can be pinned, and gives PyTorch's numbers or says why it can't run") {
  using cudnn::rnn_algorithm;
  const auto pinned = [&]<class T>(rnn_algorithm algorithm, T /*type*/, bool lengths = false) {
    program_options chosen = options();
    chosen.rnn = algorithm;
    recurrent_check<wide_lstm, T> check("lstm wide", chosen);
    check.takes_lengths = lengths;
    const std::string refusal = thrown<device_error>([&] { check.layer(); });
    return refusal.empty() ? check.steps : refusal;
  };
  CHECK(mentions(pinned(rnn_algorithm::standard, float16{}, true), on_gpu ? "training; standard" : "tiles of"));
  if (!on_gpu) return;
  CHECK(mentions(pinned(rnn_algorithm::automatic, float{}), "training; standard"));
  for (const rnn_algorithm algorithm : {rnn_algorithm::persistent_static, rnn_algorithm::persistent_dynamic,
                                        rnn_algorithm::persistent_static_small, rnn_algorithm::on_chip}) {
    const std::string name = name_of(algorithm);
    for (const std::string& outcome : {pinned(algorithm, float{}), pinned(algorithm, float16{})}) {
      CHECK_MESSAGE(
          (mentions(outcome, "; " + name) || mentions(outcome, name + " is pinned, but can't run this layer: ")),
          outcome);
      if (mentions(outcome, "is pinned")) MESSAGE(outcome);
    }
  }
  CHECK(mentions(pinned(rnn_algorithm::persistent_static, float{}, true),
                 "only the standard algorithm takes samples with lengths"));
  CHECK(mentions(pinned(rnn_algorithm::on_chip, float{}), "it takes a 16-bit type"));
}

TEST_CASE("recurrent: the gradients agree with finite differences, through dropout too") {
  const nn::lstm<4, 5, layers<2>, bidirectional, projection<3>, nn::dropout<0.3>> lstm;
  const nn::gru<4, 5, layers<2>> gru;
  const nn::rnn<4, 5> rnn;
  check_differences("sequence of 6", recorded<double, any3>([&](auto x) { return std::get<0>(lstm(x)); }));
  check_differences("sequence of 5",
                    recorded<double, any3>([&](auto x) { return std::get<0>(gru(x, std::get<1>(gru(x * x)))); }));
  check_differences("sequence of 5", recorded<double, any3>([&](auto x) { return std::get<0>(rnn(x)); }));
}

}  // namespace test
