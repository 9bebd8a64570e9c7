#pragma once

// He, Zhang, Ren and Sun's residual networks, with the parameter names of torchvision's.

#include <tenon.hpp>

namespace models {

using namespace tenon;

template <std::int64_t In, std::int64_t Out, int Kernel, std::int64_t Stride = 1>
using resnet_conv = nn::conv2d<In, Out, Kernel, stride<Stride>, padding<Kernel / 2>, no_bias>;

/// Brings a block's input to the shape of its output.
template <std::int64_t In, std::int64_t Out, std::int64_t Stride>
using shortcut = std::conditional_t<In == Out && Stride == 1, nn::identity,
                                    nn::sequential<resnet_conv<In, Out, 1, Stride>, nn::batch_norm<Out>>>;

template <std::int64_t In, std::int64_t Width, std::int64_t Stride = 1>
struct basic_block {
  static constexpr std::int64_t out = Width;

  TENON_MODULE(basic_block, (resnet_conv<In, Width, 3, Stride>, conv1), (nn::batch_norm<Width>, bn1),
               (resnet_conv<Width, Width, 3>, conv2), (nn::batch_norm<Width>, bn2),
               (shortcut<In, out, Stride>, downsample));

  auto operator()(auto x) const {
    auto a = relu(bn1(conv1(x)));
    return relu(bn2(conv2(a)) + downsample(x));
  }
};

template <std::int64_t In, std::int64_t Width, std::int64_t Stride = 1>
struct bottleneck {
  static constexpr std::int64_t out = 4 * Width;

  TENON_MODULE(bottleneck, (resnet_conv<In, Width, 1>, conv1), (nn::batch_norm<Width>, bn1),
               (resnet_conv<Width, Width, 3, Stride>, conv2), (nn::batch_norm<Width>, bn2),
               (resnet_conv<Width, out, 1>, conv3), (nn::batch_norm<out>, bn3),
               (shortcut<In, out, Stride>, downsample));

  auto operator()(auto x) const {
    auto a = relu(bn1(conv1(x)));
    auto b = relu(bn2(conv2(a)));
    return relu(bn3(conv3(b)) + downsample(x));
  }
};

template <class First, class Rest, std::size_t... Place>
nn::sequential<std::conditional_t<Place == 0, First, Rest>...> blocks_of(std::index_sequence<Place...>);

/// The first of its blocks changes the shape, and the others keep it.
template <template <std::int64_t, std::int64_t, std::int64_t> class Block, std::int64_t In, std::int64_t Width,
          std::int64_t Stride, int Count>
using stage = decltype(blocks_of<Block<In, Width, Stride>, Block<Block<In, Width, Stride>::out, Width, 1>>(
    std::make_index_sequence<Count>{}));

/// Images [N, 3, H, W] -> logits [N, Classes].
template <template <std::int64_t, std::int64_t, std::int64_t> class Block, int Count1, int Count2, int Count3,
          int Count4, std::int64_t Classes = 1000>
struct resnet {
  static constexpr std::int64_t expansion = Block<64, 64, 1>::out / 64;

  TENON_MODULE(resnet, (resnet_conv<3, 64, 7, 2>, conv1), (nn::batch_norm<64>, bn1),
               (stage<Block, 64, 64, 1, Count1>, layer1), (stage<Block, 64 * expansion, 128, 2, Count2>, layer2),
               (stage<Block, 128 * expansion, 256, 2, Count3>, layer3),
               (stage<Block, 256 * expansion, 512, 2, Count4>, layer4), (nn::linear<512 * expansion, Classes>, fc));

  resnet() {
    for (const auto& weight : parameters(*this, [](const auto& each) { return each.rank() == 4; })) {
      nn::init::kaiming_normal(weight, {.mode = nn::init::fan::out});
    }
  }

  auto operator()(auto x) const {
    auto stem = max_pool<window<3>, stride<2>, padding<1>>(relu(bn1(conv1(x))));
    return fc(flatten(global_avg_pool(layer4(layer3(layer2(layer1(stem)))))));
  }
};

using resnet18 = resnet<basic_block, 2, 2, 2, 2>;
using resnet34 = resnet<basic_block, 3, 4, 6, 3>;
using resnet50 = resnet<bottleneck, 3, 4, 6, 3>;
using resnet101 = resnet<bottleneck, 3, 4, 23, 3>;
using resnet152 = resnet<bottleneck, 3, 8, 36, 3>;

}  // namespace models
