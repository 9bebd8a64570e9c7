// The layers that cuDNN has legacy calls for, forward and backward, over [128, 64, 56, 56]. Run with --legacy and
// without, they show whether cuDNN's kernel or Tenon's is the faster. Each time also has the input's copy, a square and
// two sums.

#include "timing.hpp"

namespace {

using namespace tenon;

template <class Layer>
concept HasBias = requires(Layer layer) {
  layer.bias;
};

template <class Layer, class X>
auto slopes_of(const Layer& layer, X x) {
  const auto y = layer(x);
  const auto loss = sum(cast<float>(y * (y + 1)));
  if constexpr (HasBias<Layer>) {
    return sum<0, 1, 2>(square(gradient(loss, x))) +
           cast<typename X::value_type>(sum(gradient(loss, layer.bias)) / 1e4);
  } else {
    return sum<0, 1, 2>(square(gradient(loss, x)));
  }
}

template <class T, class Layer>
timing::workload make() {
  using images = shape<dynamic, 64, 56, 56>;
  manual_seed(0);
  const auto layer = std::make_shared<Layer>();
  const auto slopes = [layer](auto x) { return slopes_of(*layer, x); };
  auto made = training(backend::best, slopes, timing::options);
  const auto timed = std::make_shared<decltype(made)>(std::move(made));

  const tensor<T, images, backend::eigen_t, channels_last> few = randn<T, images>(extents{2}) / 8;
  timing::check_agree("the gradient", (*timed)(few), training(backend::eigen, slopes)(few), 3e-2);

  // Every sample is the first of those.
  const tensor<T, images, backend::best_t, channels_last> x =
      to(backend::best, view<images>(few.data(), extents{128}, strides{0, 1, 56 * 64, 64}));
  const auto out = std::make_shared<tensor<T, shape<56>, backend::best_t>>();
  timed->into(*out, x);
  return {[=] { timed->into(*out, x); }, [=] { benchmark::DoNotOptimize(to(backend::eigen, *out)); },
          [=] { return timed->describe(); }};
}

template <class Layer>
bool add(const std::string& name) {
  return timing::add((name + "_float").c_str(), make<float, Layer>) &&
         timing::add((name + "_bfloat16").c_str(), make<bfloat16, Layer>);
}

const bool added = add<nn::relu>("relu") && add<nn::tanh>("tanh") &&
                   add<nn::max_pool<window<3>, stride<2>, padding<1>>>("max_pool") &&
                   add<nn::avg_pool<window<3>, stride<2>, padding<1>>>("avg_pool") &&
                   add<nn::batch_norm<64>>("batch_norm") && add<nn::conv2d<64, 64, 1>>("conv_bias");

}  // namespace
