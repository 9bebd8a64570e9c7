#pragma once

#include <tenon.hpp>

namespace models {

using namespace tenon;

// The names are those of the transformers library. Its files have each linear layer's weight transposed.

template <std::int64_t Width, std::int64_t Heads>
struct gpt2_attention {
  TENON_MODULE(gpt2_attention, (nn::linear<Width, 3 * Width>, c_attn), (nn::linear<Width, Width>, c_proj));

  auto operator()(auto x, const auto&... cache) const {
    auto [q, k, v] = split<-1, Width, Width, Width>(c_attn(x));
    return c_proj(join_heads(scaled_dot_product_attention(split_heads<Heads>(q), split_heads<Heads>(k),
                                                          split_heads<Heads>(v), cache..., {.is_causal = true})));
  }
};

template <std::int64_t Width>
struct gpt2_mlp {
  TENON_MODULE(gpt2_mlp, (nn::linear<Width, 4 * Width>, c_fc), (nn::linear<4 * Width, Width>, c_proj));

  auto operator()(auto x) const { return c_proj(gelu_tanh(c_fc(x))); }
};

template <std::int64_t Width, std::int64_t Heads>
struct gpt2_block {
  TENON_MODULE(gpt2_block, (nn::layer_norm<Width>, ln_1), (gpt2_attention<Width, Heads>, attn),
               (nn::layer_norm<Width>, ln_2), (gpt2_mlp<Width>, mlp));

  auto operator()(auto x, const auto&... cache) const {
    value attended = x + attn(ln_1(x), cache...);
    return attended + mlp(ln_2(attended));
  }
};

/// GPT-2 without dropout. Its defaults are those of the model with 124 million parameters; DistilGPT2 has 6 layers.
template <std::size_t Layers = 12, std::int64_t Vocabulary = 50257, std::int64_t Width = 768, std::int64_t Heads = 12,
          std::int64_t Context = 1024>
struct gpt2 {
  TENON_MODULE(gpt2, (nn::embedding<Vocabulary, Width>, wte), (nn::embedding<Context, Width>, wpe),
               (std::array<gpt2_block<Width, Heads>, Layers>, h), (nn::layer_norm<Width>, ln_f));

  static constexpr std::int64_t vocabulary = Vocabulary;
  static constexpr std::int64_t context = Context;

  /// What it remembers of one sequence.
  template <class T = float>
  using cache = std::array<nn::kv_cache<1, Heads, Context, Width / Heads, T>, Layers>;

  /// Tokens [N, L] -> [N, L, Width], computed in T.
  template <class T = float>
  auto features(auto tokens) const {
    value x = cast<T>(wte(tokens) + wpe(positions<1, Context>(tokens)));
    for (const auto& block : h) x = block(x);
    return ln_f(x);
  }

  /// The same for tokens that follow those in the cache, to which they are added.
  template <class T>
  auto features(auto tokens, const cache<T>& past) const {
    value x = cast<T>(wte(tokens) + wpe(positions<1, Context>(tokens, past[0].length)));
    for (std::size_t layer = 0; layer < Layers; ++layer) x = h[layer](x, past[layer]);
    return ln_f(x);
  }

  /// Features [..., Width] -> the logits of the next token, [..., Vocabulary].
  auto head(auto x) const { return linear(x, cast<typename decltype(x)::value_type>(wte.weight)); }
};

}  // namespace models
