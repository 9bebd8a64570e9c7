#pragma once

// Krizhevsky, Sutskever and Hinton's AlexNet, with the widths and parameter names of torchvision's.

#include <tenon.hpp>

namespace models {

using namespace tenon;

/// Images [N, 3, H, W], at least 63 pixels each way -> logits [N, Classes]. As in the paper, LRN follows the first two
/// ReLUs. torchvision leaves it out, so its published weights need `Lrn = false`.
template <std::int64_t Classes = 1000, bool Lrn = true>
struct alexnet {
  /// One layer of `features` either way, so that the numbers of the others stay torchvision's.
  using first_relu = std::conditional_t<Lrn, nn::sequential<nn::relu, nn::lrn<5, 5e-4, 0.75, 2>>, nn::relu>;
  using pool = nn::max_pool<window<3>, stride<2>>;

  TENON_MODULE(alexnet,
               (nn::sequential<nn::conv2d<3, 64, 11, stride<4>, padding<2>>, first_relu, pool,  //
                               nn::conv2d<64, 192, 5, padding<2>>, first_relu, pool,            //
                               nn::conv2d<192, 384, 3, padding<1>>, nn::relu,                   //
                               nn::conv2d<384, 256, 3, padding<1>>, nn::relu,                   //
                               nn::conv2d<256, 256, 3, padding<1>>, nn::relu, pool>,
                features),
               (nn::adaptive_avg_pool<6, 6>, avgpool),
               (nn::sequential<nn::dropout<>, nn::linear<std::int64_t{256} * 6 * 6, 4096>, nn::relu,  //
                               nn::dropout<>, nn::linear<4096, 4096>, nn::relu,                       //
                               nn::linear<4096, Classes>>,
                classifier));

  auto operator()(auto x) const { return classifier(flatten(avgpool(features(x)))); }
};

}  // namespace models
