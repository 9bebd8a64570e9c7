#pragma once

#include "../graph/effect.hpp"
#include "../ops/indexing/gather.hpp"
#include "../ops/sequences/attention.hpp"
#include "../ops/sequences/positions.hpp"
#include "../runtime/state.hpp"

namespace tenon {
namespace detail {

template <class X>
concept Cache = requires {
  typename X::cached_type;
};

template <Cache X>
struct states_in<X> {
  static constexpr size_t count = 3;
  static void for_each(auto& cache, const auto& function) {
    function(cache.keys), function(cache.values), function(cache.length);
  }
};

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

/// Input 0 as it is, once a cache's keys and values and the length in it have been found to belong together.
struct whole_cache : op_defaults {
  static constexpr op_traits traits{
      .name = "match", .shape_only = 0b110, .is_view = true, .is_identity_if_same_extents = true};
  static constexpr bool ignores_shapes = true;

  static constexpr axes shape(verdict& /*check*/, const axes& length, const axes& /*keys*/, const axes& /*values*/) {
    return length;
  }

  static void infer(span<const geometry> in, span<geometry> out) {
    const axes& length = out[0].extents = in[0].extents;
    if (in[1].extents == in[2].extents && (length.rank == 0 || length[0] == in[1].extents[0])) return;
    fail<shape_error>({"kv_cache: its keys, values and length must have the same batch and capacity, but are ",
                       in[1].extents, ", ", in[2].extents, " and ", length});
  }

  static void view(const geometry& in, geometry& out) { out = in; }
};

/// Its inputs are a cache's keys, values and length, which it writes, the new keys and values, and the new length.
template <class T>
struct cache_append {
  static constexpr op_traits traits{.name = "append to kv_cache", .appends = 0b11};

  template <class Backend, bool, class>
  requires Streams<Backend, T>
  static constexpr const op_type* companion() { return &op_table<attend_newest<T>, Backend>; }
};

}  // namespace op

/// A copy of a cache, made in a program's function, would otherwise name its states as they were then.
template <class Context, class State>
auto as_of_now(const State& kept) {
  return value_like<Context, State>(
      access{}, issue_variable(kind_of<element_t<State>>, access::contents(kept), recording::now()));
}

/// `end` as it is, once it has been found to fit the cache.
auto within_capacity(const auto& end, const auto& cache) {
  return apply(op::checked_indices{{}, {&cache_wording, 1}, 2}, apply(op::whole_cache{}, end, cache.keys, cache.values),
               cache.keys);
}

template <class... X>
constexpr bool is_inferred() {
  constexpr bool is_so = joined<context_t<X>...>::type::phase == stage::inference;
  static_assert(is_so, "kv_cache: it takes the values of an inference program");
  return is_so;
}

/// Gives the new length, or after a mistake nothing.
template <Cache Kept, class Q, class K, class V>
auto append_to(const Kept& cache, const Q& q, const K& k, const V& v) {
  using where = typename joined<context_t<Q>, context_t<K>, context_t<V>>::type;
  using T = typename Kept::cached_type;
  const auto added = apply(op::new_positions{}, q, k, v, cache.keys);
  if constexpr (is_inferred<Q, K, V>() && decltype(added)::valid) {
    const value end = within_capacity(added + as_of_now<where>(cache.length), cache);
    effect append(erased<typename where::backend_type>(op::cache_append<T>{}));
    append.write(access::contents(cache.keys), kind_of<T>);
    append.write(access::contents(cache.values), kind_of<T>);
    append.write(access::contents(cache.length), kind_of<int64_t>);
    for (const value_id link : {lower<where>(k), lower<where>(v), lower<where>(end)})
      append.read(recording::redeem(link));
    append.record();
    return end;
  }
}

/// To the first `end` positions of a cache.
template <class Q, class End, class... Mask>
auto attend_within(const attention_options& options, const Cache auto& cache, const End& end, const Q& q,
                   const Mask&... mask) {
  using where = context_t<End>;
  (expect<attention_mask_rank, rank_of<Mask>, 4>(), ...);
  attending how = attending_by(options);
  how.is_cached = true;
  return attend(how, q, as_of_now<where>(cache.keys), as_of_now<where>(cache.values), pack_of(hold<where>(mask)...),
                end);
}

/// To what a cache holds after k and v have been added.
auto attend_cached(const attention_options& options, const Cache auto& cache, const auto& q, const auto& k,
                   const auto& v, const auto&... mask) {
  if constexpr (std::is_void_v<decltype(append_to(cache, q, k, v))>) {
    return detach(q);
  } else {
    return attend_within(options, cache, append_to(cache, q, k, v), q, mask...);
  }
}

/// To what it holds.
template <class Q>
auto attend_to_held(const attention_options& options, const Cache auto& cache, const Q& q, const auto&... mask) {
  expect<cache_rank, rank_of<Q>, 4>();
  if constexpr (is_inferred<Q>() && rank_of<Q> == 4) {
    const value end = within_capacity(as_of_now<context_t<Q>>(cache.length), cache);
    return attend_within(options, cache, end, q, mask...);
  } else {
    return detach(q);
  }
}

template <int64_t Batch>
extents counts_for([[maybe_unused]] const auto& keys) {
  return is_dynamic(Batch) ? extents{keys.extent(0)} : extents{};
}

/// A state [N, heads, capacity, features] with what `kept` holds, and then zeros.
[[TENON_COLD]] TENON_LINKED variable_ptr lengthened(const variable_ptr& kept, int64_t capacity) {
  const host_access reading({&kept, 1}, false);
  const region old = kept->read();
  axes sizes = old.layout.extents;
  sizes[2] = capacity;
  check_extents(sizes);
  variable_ptr longer = variable::zeros(variable::role::state, sizes, old.element_size);
  auto* const to = static_cast<std::byte*>(longer->read().data);
  const int64_t row = sizes[3] * old.element_size;
  const int64_t held = old.layout.extents[2] * row;
  for (int64_t head = 0; head < sizes[0] * sizes[1]; ++head)
    std::memcpy(to + head * capacity * row, static_cast<const std::byte*>(old.data) + head * held,
                static_cast<size_t>(held));
  return longer;
}

}  // namespace detail

namespace nn {

/// The keys and values of the positions so far, for one attention layer of an inference program. Its memory has a fixed
/// size and its length is data, so one plan serves every token. The batch and the capacity may be dynamic, and with a
/// dynamic batch each sample has its own length.
template <std::int64_t Batch, std::int64_t Heads, std::int64_t Capacity, std::int64_t Features, Element T = float>
struct kv_cache {
  using cached_type = T;

  kv_cache() = default;

  /// An extent for each of the dynamic axes.
  explicit kv_cache(const extents& sizes) : keys(sizes), values(sizes), length(detail::counts_for<Batch>(keys)) {}

  /// Starts new sequences. A program that has captured it does so on `reset` too.
  void clear() { length.set(0); }

  /// Gives it at least this capacity, and keeps what it holds.
  void reserve(std::int64_t capacity) requires(detail::is_dynamic(Capacity)) {
    if (capacity <= keys.extent(2)) return;
    const detail::variable_ptr both[] = {detail::lengthened(detail::access::contents(keys), capacity),
                                         detail::lengthened(detail::access::contents(values), capacity)};
    detail::replace_variable(keys, both[0]);
    detail::replace_variable(values, both[1]);
  }

  /// Inside a program: adds keys and values [N, Heads, L, Features], without attending to them.
  void append(const Expression auto& k, const Expression auto& v) const { detail::append_to(*this, k, k, v); }

  /// Inside a program: sample i goes on from what sample `origins[i]` held, as in a beam search.
  void reorder(const Expression auto& origins) const {
    assign(keys, index_select<0>(keys, origins));
    assign(values, index_select<0>(values, origins));
    if constexpr (detail::is_dynamic(Batch)) assign(length, index_select<0>(length, origins));
  }

  state<T, shape<Batch, Heads, Capacity, Features>> keys;
  state<T, shape<Batch, Heads, Capacity, Features>> values;
  /// How many positions are filled. Setting it lower forgets the last ones.
  state<std::int64_t, std::conditional_t<detail::is_dynamic(Batch), shape<Batch>, shape<>>> length;
};

}  // namespace nn

/// Adds k and v to the cache, and attends to all that it then holds. The queries are at the new positions, so with
/// `is_causal` each sees the old keys and the new ones up to its own. A sequence past the capacity throws data_error.
auto scaled_dot_product_attention(const Expression auto& q, const Expression auto& k, const Expression auto& v,
                                  const detail::Cache auto& cache, const attention_options& options = {}) {
  return detail::attend_cached(options, cache, q, k, v);
}

/// With a mask that broadcasts to [N, heads, L, Capacity].
auto scaled_dot_product_attention(const Expression auto& q, const Expression auto& k, const Expression auto& v,
                                  const Expression auto& mask, const detail::Cache auto& cache,
                                  const attention_options& options = {}) {
  return detail::attend_cached(options, cache, q, k, v, mask);
}

/// Attends to what the cache holds, and adds nothing.
auto scaled_dot_product_attention(const Expression auto& q, const detail::Cache auto& cache,
                                  const attention_options& options = {}) {
  return detail::attend_to_held(options, cache, q);
}

}  // namespace tenon
