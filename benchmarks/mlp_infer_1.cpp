// A small control policy, 32 -> 64 -> 64 -> 8, on one sample.

#include "timing.hpp"

namespace {

using namespace tenon;

struct policy {
  TENON_MODULE(policy, (nn::linear<32, 64>, fc1), (nn::linear<64, 64>, fc2), (nn::linear<64, 8>, fc3));

  auto operator()(auto x) const { return fc3(tanh(fc2(tanh(fc1(x))))); }
};

/// One layer by its definition.
template <std::int64_t In, std::int64_t Out>
tensor<double, shape<1, Out>> by_loops(const nn::linear<In, Out>& layer, const tensor<double, shape<1, In>>& x,
                                       bool squashed) {
  const auto weight = layer.weight.get();
  const auto bias = layer.bias.get();
  tensor<double, shape<1, Out>> y;
  for (std::int64_t row = 0; row < Out; ++row) {
    double total = bias(row);
    for (std::int64_t column = 0; column < In; ++column) total += weight(row, column) * x(0, column);
    y(0, row) = squashed ? std::tanh(total) : total;
  }
  return y;
}

timing::workload make() {
  manual_seed(0);
  const policy model;
  const auto sample = randn<float, shape<1, 32>>();
  const auto x = to(backend::best, sample);
  auto planned = inference(backend::best, model, timing::options);
  const auto act = std::make_shared<decltype(planned)>(std::move(planned));

  const auto y = std::make_shared<tensor<float, shape<1, 8>, backend::best_t>>((*act)(x));
  const auto expected =
      by_loops(model.fc3, by_loops(model.fc2, by_loops(model.fc1, tensor(cast<double>(sample)), true), true), false);
  timing::check_agree("the output", to(backend::eigen, *y), expected, timing::on_gpu ? 1e-2 : 1e-4);

  return {[=] { act->into(*y, x); }, [=] { benchmark::DoNotOptimize(to(backend::eigen, *y)); },
          [=] { return act->describe(); }};
}

const bool added = timing::add("mlp_infer_1", make);

}  // namespace
