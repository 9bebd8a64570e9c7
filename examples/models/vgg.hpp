#pragma once

// Simonyan and Zisserman's VGG networks, with the parameter names of torchvision's.

#include <tenon.hpp>

namespace models {

using namespace tenon;

/// The layers of two sequentials in one, for `decltype`. torchvision numbers all of VGG's in one run.
template <class... First, class... Second>
nn::sequential<First..., Second...> operator+(const nn::sequential<First...>&, const nn::sequential<Second...>&);

template <bool Norm, std::int64_t In, std::int64_t Out>
using vgg_conv =
    std::conditional_t<Norm, nn::sequential<nn::conv2d<In, Out, 3, padding<1>>, nn::batch_norm<Out>, nn::relu>,
                       nn::sequential<nn::conv2d<In, Out, 3, padding<1>>, nn::relu>>;

/// `Count` convolutions, and a pooling.
template <bool Norm, std::int64_t In, std::int64_t Out, int Count>
struct vgg_stage {
  using type = decltype(vgg_conv<Norm, In, Out>{} + typename vgg_stage<Norm, Out, Out, Count - 1>::type{});
};
template <bool Norm, std::int64_t In, std::int64_t Out>
struct vgg_stage<Norm, In, Out, 0> {
  using type = nn::sequential<nn::max_pool<window<2>>>;
};

/// Images [N, 3, H, W], at least 32 pixels each way -> logits [N, Classes]. The first two stages have `Early`
/// convolutions each, and the other three `Late`.
template <int Early, int Late, bool Norm = false, std::int64_t Classes = 1000>
struct vgg {
  template <std::int64_t In, std::int64_t Out, int Count>
  using stage = typename vgg_stage<Norm, In, Out, Count>::type;
  using stages = decltype(stage<3, 64, Early>{} + stage<64, 128, Early>{} + stage<128, 256, Late>{} +
                          stage<256, 512, Late>{} + stage<512, 512, Late>{});

  TENON_MODULE(vgg, (stages, features), (nn::adaptive_avg_pool<7, 7>, avgpool),
               (nn::sequential<nn::linear<std::int64_t{512} * 7 * 7, 4096>, nn::relu, nn::dropout<>,  //
                               nn::linear<4096, 4096>, nn::relu, nn::dropout<>,                       //
                               nn::linear<4096, Classes>>,
                classifier));

  vgg() {
    for (const auto& each : parameters(*this)) {
      if (each.rank() == 4) nn::init::kaiming_normal(each, {.mode = nn::init::fan::out});
      if (each.rank() == 2) nn::init::normal(each, 0, 0.01);
      if (each.name().ends_with("bias")) nn::init::zeros(each);
    }
  }

  auto operator()(auto x) const { return classifier(flatten(avgpool(features(x)))); }
};

using vgg11 = vgg<1, 2>;
using vgg13 = vgg<2, 2>;
using vgg16 = vgg<2, 3>;
using vgg19 = vgg<2, 4>;
using vgg11_bn = vgg<1, 2, true>;
using vgg13_bn = vgg<2, 2, true>;
using vgg16_bn = vgg<2, 3, true>;
using vgg19_bn = vgg<2, 4, true>;

}  // namespace models
