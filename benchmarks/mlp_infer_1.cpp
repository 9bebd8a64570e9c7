// A small control policy, 32 -> 64 -> 64 -> 8, on one sample, and the same written by hand with Eigen's matrices.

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

template <int In, int Out>
struct eigen_layer {
  explicit eigen_layer(const nn::linear<In, Out>& layer)
      : weight(to_eigen(layer.weight.get())), bias(to_eigen(layer.bias.get())) {}

  Eigen::Matrix<float, Out, In> weight;
  Eigen::Matrix<float, Out, 1> bias;
};

struct eigen_policy {
  explicit eigen_policy(const policy& model) : fc1(model.fc1), fc2(model.fc2), fc3(model.fc3) {}

  void operator()(const Eigen::Matrix<float, 32, 1>& x, Eigen::Matrix<float, 8, 1>& y) const {
    const Eigen::Matrix<float, 64, 1> a = (fc1.weight * x + fc1.bias).array().tanh();
    const Eigen::Matrix<float, 64, 1> b = (fc2.weight * a + fc2.bias).array().tanh();
    y.noalias() = fc3.weight * b + fc3.bias;
  }

  eigen_layer<32, 64> fc1;
  eigen_layer<64, 64> fc2;
  eigen_layer<64, 8> fc3;
};

timing::workload make_by_hand() {
  manual_seed(0);
  const policy model;
  const auto sample = randn<float, shape<32>>();
  const auto act = std::make_shared<eigen_policy>(model);
  const auto x = std::make_shared<Eigen::Matrix<float, 32, 1>>(to_eigen(sample));
  const auto y = std::make_shared<Eigen::Matrix<float, 8, 1>>();
  (*act)(*x, *y);
  timing::check_agree("the output", tensor(view<shape<8>>(y->data())), tensor(model(sample)), 1e-4);
  return {[=] { (*act)(*x, *y); }, [] {}, [] { return std::string(); }};
}

const bool added[] = {timing::add("mlp_infer_1", make), timing::add("mlp_infer_1_by_hand", make_by_hand)};

}  // namespace
