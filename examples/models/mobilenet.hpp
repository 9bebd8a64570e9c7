#pragma once

// Sandler, Howard, Zhu, Zhmoginov and Chen's MobileNetV2, with the parameter names of torchvision's.

#include <tenon.hpp>

namespace models {

using namespace tenon;

template <std::int64_t In, std::int64_t Out, int Kernel, std::int64_t Stride = 1, std::int64_t Groups = 1>
using conv_norm_relu6 =
    nn::sequential<nn::conv2d<In, Out, Kernel, stride<Stride>, padding<Kernel / 2>, groups<Groups>, no_bias>,
                   nn::batch_norm<Out>, nn::relu6>;

/// Widens the channels, filters each by itself, and narrows them again.
template <std::int64_t In, std::int64_t Out, std::int64_t Stride = 1, std::int64_t Expansion = 6>
struct inverted_residual {
  static constexpr std::int64_t wide = In * Expansion;

  template <class... Widening>
  using layers = nn::sequential<Widening..., conv_norm_relu6<wide, wide, 3, Stride, wide>,
                                nn::conv2d<wide, Out, 1, no_bias>, nn::batch_norm<Out>>;

  TENON_MODULE(inverted_residual,
               (std::conditional_t<Expansion == 1, layers<>, layers<conv_norm_relu6<In, wide, 1>>>, conv));

  auto operator()(auto x) const {
    if constexpr (In == Out && Stride == 1) {
      return x + conv(x);
    } else {
      return conv(x);
    }
  }
};

/// Images [N, 3, H, W] -> logits [N, Classes].
template <std::int64_t Classes = 1000>
struct mobilenet_v2 {
  template <std::int64_t In, std::int64_t Out = In, std::int64_t Stride = 1>
  using block = inverted_residual<In, Out, Stride>;

  using blocks = nn::sequential<conv_norm_relu6<3, 32, 3, 2>, inverted_residual<32, 16, 1, 1>,  //
                                block<16, 24, 2>, block<24>,                                    //
                                block<24, 32, 2>, block<32>, block<32>,                         //
                                block<32, 64, 2>, block<64>, block<64>, block<64>,              //
                                block<64, 96>, block<96>, block<96>,                            //
                                block<96, 160, 2>, block<160>, block<160>,                      //
                                block<160, 320>, conv_norm_relu6<320, 1280, 1>>;

  TENON_MODULE(mobilenet_v2, (blocks, features),
               (nn::sequential<nn::dropout<0.2>, nn::linear<1280, Classes>>, classifier));

  mobilenet_v2() {
    for (const auto& weight : parameters(features, [](const auto& each) { return each.rank() == 4; })) {
      nn::init::kaiming_normal(weight, {.mode = nn::init::fan::out});
    }
    nn::init::normal(get<1>(classifier).weight, 0, 0.01);
    nn::init::zeros(get<1>(classifier).bias);
  }

  auto operator()(auto x) const { return classifier(flatten(global_avg_pool(features(x)))); }
};

}  // namespace models
