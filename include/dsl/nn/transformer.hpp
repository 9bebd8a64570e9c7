#pragma once

#include "activation.hpp"
#include "attention.hpp"
#include "norm.hpp"

namespace tenon {
namespace nn {

/// A transformer layer normalises what goes into each of its parts, rather than each sum.
struct norm_first {};

}  // namespace nn

namespace detail {

TENON_DETAIL_RULE(transformer_options, ==,
                  "transformer layer: its options are nn::dropout, nn::eps, nn::norm_first, no_bias, and one of "
                  "nn::relu, nn::gelu and nn::gelu_tanh");

/// What encoder and decoder layers share.
template <int64_t Width, int64_t Heads, int64_t Hidden, class... Options>
struct transformer_parts {
  using given = option_set<Options...>;

  static constexpr verdict outcome = [] {
    verdict check;
    check.numbers<transformer_options>(
        given::template unknown<nn::dropout<0>, nn::eps<0>, nn::norm_first, no_bias, nn::relu, nn::gelu, nn::gelu_tanh>,
        0);
    const int activations =
        given::template count<nn::relu> + given::template count<nn::gelu> + given::template count<nn::gelu_tanh>;
    check.numbers<option_once>(greater(given::most_repeats(), activations), 1);
    return check;
  }();

  static constexpr bool has_bias = !given::template has<no_bias>;
  static constexpr double probability = real_option<nn::dropout<0.1>, Options...>;
  static constexpr double epsilon = real_option<nn::eps<1e-5>, Options...>;

  using dropout = nn::dropout<probability>;
  using attention = std::conditional_t<has_bias, nn::multi_head_attention<Width, Heads, dropout>,
                                       nn::multi_head_attention<Width, Heads, dropout, no_bias>>;
  using norm = std::conditional_t<has_bias, nn::layer_norm<Width, nn::eps<epsilon>>,
                                  nn::layer_norm<Width, nn::eps<epsilon>, no_bias>>;
  using widening = linear_with<Width, Hidden, has_bias>;
  using narrowing = linear_with<Hidden, Width, has_bias>;
  using activation =
      std::conditional_t<given::template has<nn::gelu>, nn::gelu,
                         std::conditional_t<given::template has<nn::gelu_tanh>, nn::gelu_tanh, nn::relu>>;

  /// x plus what `part` makes of it, with the norm on one side or the other.
  template <class X>
  static auto around(const X& x, const norm& normalise, const dropout& drop, const auto& part) {
    const auto in = hold<context_t<X>>(x);
    if constexpr (given::template has<nn::norm_first>) {
      return in + drop(part(normalise(in)));
    } else {
      return normalise(in + drop(part(in)));
    }
  }

  static auto feed_forward(const auto& layer, const auto& x, const norm& normalise, const dropout& drop) {
    return around(x, normalise, drop,
                  [&](const auto& h) { return layer.linear2(layer.dropout(activation{}(layer.linear1(h)))); });
  }
};

}  // namespace detail

namespace nn {

/// As torch.nn.TransformerEncoderLayer with batch_first, on x [N, L, Width]. Its options are `nn::dropout` (0.1),
/// `nn::eps`, `nn::norm_first`, `no_bias`, and `nn::gelu` or `nn::gelu_tanh` in place of ReLU. After x a call takes
/// what `multi_head_attention` does.
template <std::int64_t Width, std::int64_t Heads, std::int64_t Hidden, class... Options>
struct transformer_encoder_layer {
 private:
  using parts = detail::transformer_parts<Width, Heads, Hidden, Options...>;

 public:
  BOOST_HANA_DEFINE_STRUCT(transformer_encoder_layer, (typename parts::attention, self_attn),
                           (typename parts::widening, linear1), (typename parts::dropout, dropout),
                           (typename parts::narrowing, linear2), (typename parts::norm, norm1),
                           (typename parts::norm, norm2), (typename parts::dropout, dropout1),
                           (typename parts::dropout, dropout2));

  transformer_encoder_layer() { detail::report<parts>(); }

  auto operator()(const Expression auto& x, const detail::Hint auto&... hints) const {
    const auto attended = parts::around(x, norm1, dropout1, [&](const auto& h) { return self_attn(h, hints...); });
    return observed(*this, parts::feed_forward(*this, attended, norm2, dropout2));
  }
};

/// As torch.nn.TransformerDecoderLayer, likewise, on x and a memory [N, S, Width]. The masks and the cache are for its
/// attention to x, but for `nn::memory_mask` and `nn::memory_key_padding_mask`.
template <std::int64_t Width, std::int64_t Heads, std::int64_t Hidden, class... Options>
struct transformer_decoder_layer {
 private:
  using parts = detail::transformer_parts<Width, Heads, Hidden, Options...>;

 public:
  BOOST_HANA_DEFINE_STRUCT(transformer_decoder_layer, (typename parts::attention, self_attn),
                           (typename parts::attention, multihead_attn), (typename parts::widening, linear1),
                           (typename parts::dropout, dropout), (typename parts::narrowing, linear2),
                           (typename parts::norm, norm1), (typename parts::norm, norm2), (typename parts::norm, norm3),
                           (typename parts::dropout, dropout1), (typename parts::dropout, dropout2),
                           (typename parts::dropout, dropout3));

  transformer_decoder_layer() { detail::report<parts>(); }

  /// Inside a program: projects a memory once, for calls that take `nn::projected(cache)` in its place.
  void project(const Expression auto& memory, const detail::Cache auto& cache) const {
    multihead_attn.project(memory, memory, cache);
  }

  template <class Memory, detail::Hint... Hints>
  requires Expression<Memory> || requires(const Memory& given) { given.cache; }
  auto operator()(const Expression auto& x, const Memory& memory, const Hints&... hints) const {
    using detail::as_hint, detail::hint_for, detail::hint_role;
    detail::check_hints<hint_role::memory_padding, Hints...>();
    const auto attended = parts::around(x, norm1, dropout1, [&](const auto& h) {
      return self_attn(h, hint_for<hint_role::causal>(hints...), hint_for<hint_role::pairs>(hints...),
                       hint_for<hint_role::padding>(hints...), hint_for<hint_role::cache>(hints...));
    });
    const auto informed = parts::around(attended, norm2, dropout2, [&](const auto& h) {
      const auto pairs = as_hint<hint_role::pairs>(hint_for<hint_role::memory_pairs>(hints...));
      const auto padding = as_hint<hint_role::padding>(hint_for<hint_role::memory_padding>(hints...));
      if constexpr (Expression<Memory>) {
        return multihead_attn(h, memory, memory, pairs, padding);
      } else {
        return multihead_attn(h, memory, pairs, padding);
      }
    });
    return observed(*this, parts::feed_forward(*this, informed, norm3, dropout3));
  }
};

}  // namespace nn
}  // namespace tenon
