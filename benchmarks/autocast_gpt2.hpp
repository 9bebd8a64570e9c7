#pragma once

#include "../examples/models/gpt2.hpp"

/// As GPT-2 starts its training. The default embeddings would give logits in the hundreds.
template <class Model>
Model fresh_gpt2() {
  using namespace tenon;
  manual_seed(0);
  Model model;
  nn::init::normal(model.wte.weight, 0, 0.02);
  nn::init::normal(model.wpe.weight, 0, 0.02);
  return model;
}

/// As under PyTorch's autocast, the residual stream and the layer norms are in float.
template <class Precision>
struct autocast_loss {
  auto operator()(const auto& model, auto tokens, auto following) const {
    using namespace tenon;
    value x = model.wte(tokens) + model.wpe(positions<1, models::gpt2<>::context>(tokens));
    for (const auto& block : model.h) {
      x = x + cast<float>(block.attn(cast<Precision>(block.ln_1(x))));
      x = x + cast<float>(block.mlp(cast<Precision>(block.ln_2(x))));
    }
    return cross_entropy(model.head(flatten<0, 1>(cast<Precision>(model.ln_f(x)))), following);
  }
};
