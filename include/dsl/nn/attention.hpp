#pragma once

#include "../ops/shapes/split.hpp"
#include "dropout.hpp"
#include "init.hpp"
#include "kv_cache.hpp"
#include "layer_masks.hpp"
#include "linear.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(attention_layer_options, ==, "multi_head_attention: its options are nn::dropout and no_bias");
TENON_DETAIL_RULE(attention_layer_rank, ==, "multi_head_attention: each input is [batch, length, width]");

template <int64_t Batch, int64_t Heads, int64_t Capacity, int64_t Features, class T>
inline constexpr hint_role role_of<nn::kv_cache<Batch, Heads, Capacity, Features, T>> = hint_role::cache;

template <Cache Kept>
struct projected_memory {
  const Kept& cache;
};

/// A linear layer with a bias or without.
template <int64_t In, int64_t Out, bool HasBias>
using linear_with = std::conditional_t<HasBias, nn::linear<In, Out>, nn::linear<In, Out, no_bias>>;

}  // namespace detail

namespace nn {

/// Stands for the keys and values of an attention layer, or for a decoder layer's memory, once `project` has put them
/// in this cache.
template <detail::Cache Kept>
detail::projected_memory<Kept> projected(const Kept& cache) {
  return {cache};
}

/// As torch.nn.MultiheadAttention with batch_first, and without the weights among its results. Its options are
/// `nn::dropout` and `no_bias`. After its inputs a call takes any of `nn::causal`, `nn::attn_mask(m)`,
/// `nn::key_padding_mask(m)` and a `kv_cache`.
template <std::int64_t Width, std::int64_t Heads, class... Options>
struct multi_head_attention {
 private:
  using given = detail::option_set<Options...>;
  static constexpr std::int64_t width = detail::greater(Width, 1);
  static constexpr bool has_bias = !given::template has<no_bias>;

  struct checked {
    static constexpr detail::verdict outcome = [] {
      detail::verdict check;
      check.numbers<detail::attention_layer_options>(given::template unknown<dropout<0>, no_bias>, 0);
      check.numbers<detail::option_once>(given::most_repeats(), 1);
      check.numbers<detail::attention_sizes>(detail::lesser(Width, Heads), 1);
      check.numbers<detail::head_width>(Width % detail::greater(Heads, 1), 0);
      return check;
    }();
  };

 public:
  BOOST_HANA_DEFINE_STRUCT(multi_head_attention, (parameter<shape<3 * width, width>>, in_proj_weight),
                           (detail::parameter_if<has_bias, 3 * width>, in_proj_bias),
                           (detail::linear_with<width, width, has_bias>, out_proj), (detail::mode_flag, in_mode));

  multi_head_attention() {
    detail::report<checked>();
    init::xavier_uniform(in_proj_weight);
    if constexpr (has_bias) detail::fill_with(*detail::access::contents(out_proj.bias), 0);
  }

  /// x [N, L, Width] attends to itself.
  template <Expression X, detail::Hint... Hints>
  auto operator()(const X& x, const Hints&... hints) const {
    if constexpr (checked::outcome.failed() || detail::rank_of<X> != 3) {
      detail::expect<detail::attention_layer_rank, detail::rank_of<X>, 3>();
      return detach(x);
    } else {
      const auto [q, k, v] =
          split<-1, width, width, width>(through(x, bound<X>(in_proj_weight), bound<X>(in_proj_bias)));
      return attend(q, k, v, hints...);
    }
  }

  /// query [N, L, Width] attends to key and value [N, S, Width].
  template <Expression Q, Expression K, Expression V, detail::Hint... Hints>
  auto operator()(const Q& query, const K& key, const V& value, const Hints&... hints) const {
    using detail::rank_of;
    constexpr int rank = rank_of<Q> != 3 ? rank_of<Q> : rank_of<K> != 3 ? rank_of<K> : rank_of<V>;
    if constexpr (checked::outcome.failed() || rank != 3) {
      detail::expect<detail::attention_layer_rank, rank, 3>();
      return detach(query);
    } else {
      const auto [q_weight, k_weight, v_weight] = thirds(bound<Q>(in_proj_weight));
      const auto [q_bias, k_bias, v_bias] = thirds(bound<Q>(in_proj_bias));
      return attend(through(query, q_weight, q_bias), through(key, k_weight, k_bias), through(value, v_weight, v_bias),
                    hints...);
    }
  }

  /// Inside a program: starts a cache anew with the projections of key and value [N, S, Width].
  template <Expression K>
  void project(const K& key, const Expression auto& value, const detail::Cache auto& memory) const {
    const auto [q_weight, k_weight, v_weight] = thirds(bound<K>(in_proj_weight));
    const auto [q_bias, k_bias, v_bias] = thirds(bound<K>(in_proj_bias));
    assign(memory.length, 0);
    memory.append(split_heads<Heads>(through(key, k_weight, k_bias)),
                  split_heads<Heads>(through(value, v_weight, v_bias)));
  }

  /// query [N, L, Width] attends to what `project` has left in a cache.
  template <Expression Q, class Cache, detail::Hint... Hints>
  auto operator()(const Q& query, const detail::projected_memory<Cache>& memory, const Hints&... hints) const {
    static_assert(detail::hint_count<detail::hint_role::cache, Hints...> == 0,
                  "multi_head_attention: attention to a projected memory takes no other cache");
    const auto [q_weight, k_weight, v_weight] = thirds(bound<Q>(in_proj_weight));
    const auto [q_bias, k_bias, v_bias] = thirds(bound<Q>(in_proj_bias));
    return attend(through(query, q_weight, q_bias), memory, memory, hints...);
  }

  /// The share of the weights that is dropped.
  detail::probability p = detail::real_option<dropout<0>, Options...>;

 private:
  /// In the precision and the program of X, so that gradients flow through its parts.
  template <class X, class Weights>
  static auto bound(const Weights& weights) {
    if constexpr (Expression<Weights>) {
      return detail::hold<detail::context_t<X>>(detail::in_precision_of<X>(weights));
    } else {
      return weights;
    }
  }

  template <class Weights>
  static auto thirds(const Weights& weights) {
    if constexpr (Expression<Weights>) {
      return split<0, width, width, width>(weights);
    } else {
      return std::tuple(weights, weights, weights);
    }
  }

  static auto through(const auto& x, const auto& weight, [[maybe_unused]] const auto& bias) {
    if constexpr (has_bias) {
      return tenon::linear(x, weight, bias);
    } else {
      return tenon::linear(x, weight);
    }
  }

  template <class Q, class K, class... Hints>
  auto attend(const Q& q, const K& k, const auto& v, const Hints&... hints) const {
    using detail::hint_role;
    detail::check_hints<hint_role::cache, Hints...>();
    const attention_options options{in_mode.trains() ? double{p} : 0,
                                    detail::hint_count<hint_role::causal, Hints...> != 0};
    const auto with = [&](const auto&... mask) {
      if constexpr (!Expression<K>) {
        return detail::attend_to_held(options, k.cache, split_heads<Heads>(q), mask...);
      } else if constexpr (detail::hint_count<hint_role::cache, Hints...> != 0) {
        return detail::attend_cached(options, detail::hint_for<hint_role::cache>(hints...), split_heads<Heads>(q),
                                     split_heads<Heads>(k), split_heads<Heads>(v), mask...);
      } else {
        return detail::attend_or_drop(options, split_heads<Heads>(q), split_heads<Heads>(k), split_heads<Heads>(v),
                                      mask...);
      }
    };
    const auto masks = detail::keeping_mask<Heads, detail::context_t<Q>>(
        detail::hint_for<hint_role::pairs>(hints...), detail::hint_for<hint_role::padding>(hints...));
    return observed(*this, out_proj(join_heads(unpack(masks, with))));
  }
};

}  // namespace nn
}  // namespace tenon
