#pragma once

#include "../graph/effect.hpp"
#include "../ops/attention.hpp"
#include "../ops/positions.hpp"
#include "../runtime/state.hpp"

namespace tenon {
namespace nn {

/// The keys and values of the positions so far, for one attention layer of an inference program. Its memory has a fixed
/// size and its length is data, so one plan serves every token.
template <std::int64_t Batch, std::int64_t Heads, std::int64_t Capacity, std::int64_t Features, Element T = float>
struct kv_cache {
  /// Starts new sequences. A program's `reset` does so too.
  void clear() { length.set(0); }

  state<T, shape<Batch, Heads, Capacity, Features>> keys;
  state<T, shape<Batch, Heads, Capacity, Features>> values;
  /// How many positions are filled. Setting it lower forgets the last ones.
  state<std::int64_t> length;
};

}  // namespace nn

namespace detail {

TENON_DETAIL_RULE(cache_rank, ==, "kv_cache: queries, keys and values must be [N, heads, length, features]");
TENON_DETAIL_RULE(cache_extent, ==, "kv_cache: new keys and values must have the cache's batch, heads and features");
TENON_DETAIL_RULE(cache_rows, ==, "kv_cache: there must be one new key and value for each query");
TENON_DETAIL_RULE(cache_capacity, <=, "kv_cache: the sequence can't be longer than the capacity");

inline constexpr index_wording cache_wording{"kv_cache", "a sequence of length", "capacity", index_wording::length};

namespace op {

/// The number of new positions, from the extents of (q, k, v, the cache's keys).
struct new_positions : length_of<2> {
  static constexpr op_traits traits{.name = "length", .shape_only = 0b1111};

  template <class Q, class K, class V, class Kept>
  static constexpr bool accepts = floating_op::accepts<Q, K, V, Kept>;

  static constexpr axes shape(verdict& check, const axes& q, const axes& k, const axes& v, const axes& kept) {
    for (const int rank : {q.rank, k.rank, v.rank}) check.numbers<cache_rank>(rank, 4);
    for (const axes& fresh : {k, v}) {
      for (const int axis : {0, 1, 3}) check.sizes<cache_extent>(fresh[axis], kept[axis]);
      check.sizes<cache_rows>(fresh[2], q[2]);
    }
    if (std::is_constant_evaluated()) check.sizes<cache_capacity>(q[2], kept[2]);
    return {};
  }
};

/// Its inputs are a cache's keys, values and length, which it writes, the new keys and values, and the new length.
template <class T>
struct cache_append {
  static constexpr op_traits traits{.name = "append to kv_cache"};
};

}  // namespace op

/// A copy of a cache, made in a program's function, would otherwise name its states as they were then.
template <class Context, class State>
auto as_of_now(const State& kept) {
  return value_like<Context, State>(
      access{}, issue_variable(kind_of<element_t<State>>, access::contents(kept), recording::now()));
}

template <class Cache, class Q, class K, class V, class... Mask>
auto attend_cached(const attention_options& options, const Cache& cache, const Q& q, const K& k, const V& v,
                   const Mask&... mask) {
  using where = typename joined<context_t<Q>, context_t<K>, context_t<V>>::type;
  using T = element_t<decltype(cache.keys)>;
  static_assert(where::phase == stage::inference, "kv_cache: it takes the values of an inference program");
  const auto added = apply(op::new_positions{}, q, k, v, cache.keys);
  if constexpr (where::phase != stage::inference || !decltype(added)::valid) {
    return detach(q);
  } else {
    (expect<attention_mask_rank, rank_of<Mask>, 4>(), ...);
    attending how = attending_by(options);
    how.is_cached = true;
    const value end = within_limit<static_extents<shape_t<decltype(cache.keys)>>[2]>(
        cache_wording, added + as_of_now<where>(cache.length));
    effect append(erased<typename where::backend_type>(op::cache_append<T>{}));
    append.write(access::contents(cache.keys), kind_of<T>);
    append.write(access::contents(cache.values), kind_of<T>);
    append.write(access::contents(cache.length), kind_of<int64_t>);
    for (const value_id link : {lower<where>(k), lower<where>(v), lower<where>(end)})
      append.read(recording::redeem(link));
    append.record();
    return attend(how, q, as_of_now<where>(cache.keys), as_of_now<where>(cache.values), pack_of(hold<where>(mask)...),
                  end);
  }
}

}  // namespace detail

/// Adds k and v to the cache, and attends to all that it then holds. The queries are at the new positions, so with
/// `is_causal` each sees the old keys and the new ones up to its own. A sequence past the capacity throws data_error.
template <std::int64_t Batch, std::int64_t Heads, std::int64_t Capacity, std::int64_t Features, class T>
auto scaled_dot_product_attention(const Expression auto& q, const Expression auto& k, const Expression auto& v,
                                  const nn::kv_cache<Batch, Heads, Capacity, Features, T>& cache,
                                  const attention_options& options = {}) {
  return detail::attend_cached(options, cache, q, k, v);
}

/// With a mask that broadcasts to [N, heads, L, Capacity].
template <std::int64_t Batch, std::int64_t Heads, std::int64_t Capacity, std::int64_t Features, class T>
auto scaled_dot_product_attention(const Expression auto& q, const Expression auto& k, const Expression auto& v,
                                  const Expression auto& mask,
                                  const nn::kv_cache<Batch, Heads, Capacity, Features, T>& cache,
                                  const attention_options& options = {}) {
  return detail::attend_cached(options, cache, q, k, v, mask);
}

}  // namespace tenon
