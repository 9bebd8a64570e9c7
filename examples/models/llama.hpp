#pragma once

#include <tenon.hpp>

namespace models {

using namespace tenon;

// The names are those of the transformers library's Llama. `Sizes` is a struct such as `smollm2_135m`.

struct smollm2_135m {
  static constexpr std::size_t layers = 30;
  static constexpr std::int64_t vocabulary = 49152, width = 576, hidden = 1536, heads = 9, key_heads = 3,
                                context = 8192;
  static constexpr rotary_options rope{.theta = 100000};
};

struct llama3_2_1b {
  static constexpr std::size_t layers = 16;
  static constexpr std::int64_t vocabulary = 128256, width = 2048, hidden = 8192, heads = 32, key_heads = 8,
                                context = 131072;
  static constexpr rotary_options rope{.theta = 500000, .scaling = {.factor = 32}};
};

template <class Sizes>
struct llama_attention {
  static constexpr std::int64_t key_width = Sizes::width / Sizes::heads * Sizes::key_heads;

  TENON_MODULE(llama_attention, (nn::linear<Sizes::width, Sizes::width, no_bias>, q_proj),
               (nn::linear<Sizes::width, key_width, no_bias>, k_proj),
               (nn::linear<Sizes::width, key_width, no_bias>, v_proj),
               (nn::linear<Sizes::width, Sizes::width, no_bias>, o_proj));

  auto operator()(auto x, auto places, const auto&... cache) const {
    auto q = rotary(split_heads<Sizes::heads>(q_proj(x)), places, Sizes::rope);
    auto k = rotary(split_heads<Sizes::key_heads>(k_proj(x)), places, Sizes::rope);
    auto v = split_heads<Sizes::key_heads>(v_proj(x));
    return o_proj(join_heads(scaled_dot_product_attention(q, k, v, cache..., {.is_causal = true})));
  }
};

template <class Sizes>
struct llama_mlp {
  TENON_MODULE(llama_mlp, (nn::linear<Sizes::width, Sizes::hidden, no_bias>, gate_proj),
               (nn::linear<Sizes::width, Sizes::hidden, no_bias>, up_proj),
               (nn::linear<Sizes::hidden, Sizes::width, no_bias>, down_proj));

  auto operator()(auto x) const { return down_proj(silu(gate_proj(x)) * up_proj(x)); }
};

template <class Sizes>
using llama_norm = nn::rms_norm<Sizes::width, nn::eps<1e-5>>;

template <class Sizes>
struct llama_block {
  TENON_MODULE(llama_block, (llama_norm<Sizes>, input_layernorm), (llama_attention<Sizes>, self_attn),
               (llama_norm<Sizes>, post_attention_layernorm), (llama_mlp<Sizes>, mlp));

  auto operator()(auto x, auto places, const auto&... cache) const {
    value attended = x + self_attn(input_layernorm(x), places, cache...);
    return attended + mlp(post_attention_layernorm(attended));
  }
};

template <class Sizes>
struct llama_stack {
  TENON_MODULE(llama_stack, (nn::embedding<Sizes::vocabulary, Sizes::width>, embed_tokens),
               (std::array<llama_block<Sizes>, Sizes::layers>, layers), (llama_norm<Sizes>, norm));
};

/// A Llama whose head is its embedding.
template <class Sizes>
struct llama {
  TENON_MODULE(llama, (llama_stack<Sizes>, model));
  static constexpr nn::tie tied[] = {{"lm_head.weight", "model.embed_tokens.weight"}};

  /// What it remembers of a batch of sequences.
  template <class T = float>
  using cache =
      std::array<nn::kv_cache<dynamic, Sizes::key_heads, dynamic, Sizes::width / Sizes::heads, T>, Sizes::layers>;

  template <class T = float>
  static cache<T> empty_cache(std::int64_t batch, std::int64_t capacity) {
    cache<T> past;
    for (auto& layer : past) layer = typename cache<T>::value_type(extents{batch, capacity});
    return past;
  }

  /// Tokens [N, L] -> [N, L, width], computed in T.
  template <class T = float>
  auto features(auto tokens) const {
    value x = cast<T>(model.embed_tokens(tokens));
    const value places = positions<1>(tokens);
    for (const auto& block : model.layers) x = block(x, places);
    return model.norm(x);
  }

  /// Adds the first `counts` [N] of each row of tokens [N, L] to the cache, and gives the logits [N, vocabulary] of the
  /// token after them. The rest of a row is padding, so that a few lengths serve all prompts; it needs room too.
  template <class T>
  auto next_logits(auto tokens, auto counts, const cache<T>& past) const {
    const value end = past[0].length + counts;
    value x = cast<T>(model.embed_tokens(tokens));
    const value places = positions<1>(tokens, past[0].length);
    for (std::size_t layer = 0; layer < Sizes::layers; ++layer) x = model.layers[layer](x, places, past[layer]);
    const auto last = expand(unsqueeze<1>(unsqueeze<1>(counts - 1)), extent_of<0>(x), known<1>, known<Sizes::width>);
    auto logits = head(model.norm(squeeze<1>(gather<1>(x, last))));
    for (const auto& layer : past) assign(layer.length, end);
    return logits;
  }

  /// Features [..., width] -> the logits of the next token, [..., vocabulary].
  auto head(auto x) const { return linear(x, cast<typename decltype(x)::value_type>(model.embed_tokens.weight)); }
};

}  // namespace models
