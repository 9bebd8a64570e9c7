#pragma once

#include <tenon.hpp>

/// Two convolutions and two linear layers: images [N, 1, 28, 28] -> logits [N, 10].
struct lenet {
  TENON_MODULE(lenet, (tenon::nn::conv2d<1, 32, 3, tenon::padding<1>>, conv1),
               (tenon::nn::conv2d<32, 64, 3, tenon::padding<1>>, conv2), (tenon::nn::linear<3136, 128>, fc1),
               (tenon::nn::linear<128, 10>, fc2));

  auto operator()(auto x) const {
    using namespace tenon;
    auto a = max_pool<window<2>>(relu(conv1(x)));
    auto b = max_pool<window<2>>(relu(conv2(a)));
    return fc2(relu(fc1(flatten(b))));
  }
};
