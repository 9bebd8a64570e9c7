#pragma once

// A small U-Net, after Ronneberger, Fischer and Brox.

#include <tenon.hpp>

namespace models {

using namespace tenon;

template <std::int64_t In, std::int64_t Out>
using double_conv = nn::sequential<nn::conv2d<In, Out, 3, padding<1>, no_bias>, nn::batch_norm<Out>, nn::relu,
                                   nn::conv2d<Out, Out, 3, padding<1>, no_bias>, nn::batch_norm<Out>, nn::relu>;

/// [N, Channels, H, W] -> the same shape. H and W are multiples of 4.
template <std::int64_t Channels, std::int64_t Width>
struct unet {
  TENON_MODULE(unet, (double_conv<Channels, Width>, down1), (double_conv<Width, 2 * Width>, down2),
               (double_conv<2 * Width, 4 * Width>, bottom),
               (nn::conv_transpose2d<4 * Width, 2 * Width, 2, stride<2>>, grow2),
               (double_conv<4 * Width, 2 * Width>, up2), (nn::conv_transpose2d<2 * Width, Width, 2, stride<2>>, grow1),
               (double_conv<2 * Width, Width>, up1), (nn::conv2d<Width, Channels, 1>, head));

  auto operator()(auto x) const {
    auto fine = down1(x);
    auto middle = down2(max_pool<window<2>>(fine));
    auto coarse = bottom(max_pool<window<2>>(middle));
    auto grown = up2(concat<1>(middle, grow2(coarse)));
    return head(up1(concat<1>(fine, grow1(grown))));
  }
};

}  // namespace models
