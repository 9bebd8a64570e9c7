#pragma once

#include <tenon.hpp>

/// Two LSTM layers and a head: [N, T, 256] -> logits [N * T, 64].
struct tagger {
  TENON_MODULE(tagger, (tenon::nn::lstm<256, 256, tenon::layers<2>>, lstm), (tenon::nn::linear<256, 64>, head));

  auto operator()(auto x) const { return tenon::flatten<0, 1>(head(std::get<0>(lstm(x)))); }
};
