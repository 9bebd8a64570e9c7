#pragma once

#include <optional>

#include "../../graph/composer.hpp"
#include "../algebra/matmul.hpp"
#include "../random/dropout.hpp"

namespace tenon {

struct attention_options {
  /// The share of the weights that is dropped, inside `training` programs.
  double dropout_p = 0;
  /// Query i sees only keys 0 to i, however many there are of each.
  bool is_causal = false;
  /// By default 1 / sqrt(E).
  std::optional<double> scale{};
};

namespace detail {

TENON_DETAIL_RULE(attention_rank, ==,
                  "attention: queries, keys and values must all be [N, heads, length, features], or all lack the same "
                  "one or two of the first axes");
TENON_DETAIL_RULE(attention_batch, ==, "attention: queries, keys and values must have the same batch");
TENON_DETAIL_RULE(attention_depth, ==, "attention: queries and keys must have the same number of features");
TENON_DETAIL_RULE(attention_pairs, ==, "attention: keys and values must have the same heads and length");
TENON_DETAIL_RULE(attention_sizes, >=, "attention: there must be at least one head and one feature");
TENON_DETAIL_RULE(attention_groups, ==,
                  "attention: dividing the queries' heads by those of the keys must leave no remainder");
TENON_DETAIL_RULE(attention_mask_rank, <=, "attention: the mask can't have more axes than the queries");
TENON_DETAIL_RULE(attention_mask_extent, ==,
                  "attention: the mask's extents, matched from the last axis, must be 1 or those of [N, heads, "
                  "queries, keys]");
TENON_DETAIL_RULE(head_width, ==, "attention: dividing the width into the heads must leave no remainder");

/// What the kernels are told besides the extents. The operands are q, k and v, the mask if there is one, and then the
/// random key or the count of filled keys, if `drops` or `is_cached` says so.
struct attending {
  /// It keeps the scores. `mask` is absent, or says which keys are seen, or `is_added`.
  [[nodiscard, TENON_COLD]] TENON_LINKED symbol decomposed(span<const symbol> in, symbol mask, bool is_added) const {
    composer& make = composer::current();
    const axes q = make.extents(in[0]);
    const axes k = make.extents(in[1]);
    const axes all = axes_of(q[0], q[1], q[2], k[2]);
    const axes rows = axes_of(q[0], q[1], q[2], 1);
    const auto by_key_head = [&](symbol x, int64_t columns) {
      return make.reshape(x, axes_of(q[0], k[1], q[1] / k[1] * q[2], columns));
    };
    const symbol hidden(-INFINITY);
    symbol scores = make.reshape(make.matmul(by_key_head(in[0], q[3]), make.transpose(in[1])), all) *
                    symbol(std::isnan(scale) ? 1 / std::sqrt(static_cast<double>(q[3])) : scale);
    if (mask) scores = is_added ? scores + mask : mask.select(scores, hidden);
    if (is_causal) scores = (make.iota(axes_of(k[2])) <= make.iota(axes_of(q[2], 1))).select(scores, hidden);
    symbol weights = k[2] > 0 ? math::exp(make.below_peak(scores, rows)) : scores;
    const symbol total = make.sum_to(weights, rows);
    weights = weights / (total == symbol(0)).select(symbol(1), total);
    if (drops) weights = weights * make.kept(in[in.size() - 1], dropout, all) * symbol(dropout.gain());
    return make.reshape(make.matmul(by_key_head(weights, k[2]), in[2]),
                        axes_of(q[0], q[1], q[2], make.extents(in[2])[3]));
  }

  double scale;  ///< NaN for the default
  bool is_causal;
  bool drops = false;
  bool is_cached = false;
  thinning dropout{};
};

namespace op {

/// The mask (input 0), repeated to the extents of the scores of the queries and keys that follow it.
struct over_scores : repeating {
  static constexpr axes shape(verdict& check, const axes& mask, const axes& q, const axes& k) {
    const axes scores = axes_of(q[0], q[1], q[2], k[2]);
    for (int back = 1; back <= lesser(mask.rank, 4); ++back) {
      if (mask[mask.rank - back] != 1) check.sizes<attention_mask_extent>(mask[mask.rank - back], scores[4 - back]);
    }
    return scores;
  }
};

/// dq, dk, dv and the gradient of a mask that is added, from attention's operands and then (y, statistics, dy).
/// `Mask` is the mask's element type, or void.
template <class Mask>
struct attention_gradient : op_defaults {
  using mask_type = Mask;
  static constexpr bool backward = true;
  static constexpr op_traits traits{.name = "attention_gradient"};
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr bool ignores_shapes = true;

  template <class Q, class... X>
  using like_q = operand<element_t<Q>, tenon::shape<>>;
  template <class Q, class... X>
  using saved = std::conditional_t<Floating<Mask>, type_list<like_q<Q>, like_q<Q>, operand<Mask, tenon::shape<>>>,
                                   type_list<like_q<Q>, like_q<Q>>>;

  static constexpr axes shape(verdict& /*check*/, const axes& q, const std::same_as<axes> auto&... /*rest*/) {
    return q;
  }

  static void saved_extents(span<const geometry> in, span<geometry> out) {
    for (size_t place = 1; place < out.size(); ++place) out[place] = in[place];
  }

  attending how;
};

/// It saves [2, N, heads, queries]: the logarithm of each softmax's divisor, and what rounding that has lost.
template <class Mask>
struct attention : op_defaults {
  using mask_type = Mask;
  static constexpr bool backward = false;
  static constexpr op_traits traits{.name = "attention"};
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr bool derives_jointly = true;
  static constexpr bool ignores_shapes = true;

  template <class Q, class K, class V, class... Rest>
  static constexpr bool accepts = floating_op::accepts<Q, K, V>;

  template <class Y, class... X>
  using saved = type_list<operand<computed<element_t<Y>>, tenon::shape<>>>;

  static constexpr axes shape(verdict& check, const axes& q, const axes& k, const axes& v,
                              const std::same_as<axes> auto&... /*rest*/) {
    check.sizes<attention_batch>(k[0], q[0]);
    check.sizes<attention_batch>(v[0], q[0]);
    check.sizes<attention_depth>(k[3], q[3]);
    check.sizes<attention_pairs>(v[1], k[1]);
    check.sizes<attention_pairs>(v[2], k[2]);
    for (const int64_t size : {q[1], k[1], q[3], v[3]}) check.sizes<attention_sizes>(size, 1);
    if (!is_dynamic(q[1]) && k[1] > 0) check.numbers<attention_groups>(q[1] % k[1], 0);
    return axes_of(q[0], q[1], q[2], v[3]);
  }

  static void saved_extents(span<const geometry> in, span<geometry> out) {
    out[1].extents = axes_of(2, in[0].extents[0], in[0].extents[1], in[0].extents[2]);
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& y, const auto& statistics, const auto&... inputs) const {
    return apply(attention_gradient<Mask>{{}, how}, inputs..., y, statistics, dy);
  }

  void decompose(span<const symbol> in, span<symbol> out) const {
    out[0] = how.decomposed(in, std::is_void_v<Mask> ? symbol() : in[3], Floating<Mask>);
  }

  template <class Backend, bool Derives, class Y>
  requires Derives static constexpr const op_type* companion() {
    return batched_product<Backend, computed<element_t<Y>>>;
  }

  attending how;
};

/// [..., Width] as [..., Heads, Width / Heads].
template <int64_t Heads>
struct by_heads : reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    const int64_t width = x[static_cast<int>(greater(x.rank, 1)) - 1];
    if (check.numbers<attention_sizes>(Heads, 1) && !is_dynamic(width)) {
      check.numbers<head_width>(width % greater(Heads, 1), 0);
    }
    return unflatten<-1, greater(Heads, 1), -1>::shape(check, x);
  }
};

}  // namespace op

template <class Op>
concept Attending = requires {
  typename Op::mask_type;
};

/// [N, heads, length, features] with the heads side by side, so that joining them moves nothing.
inline geometry by_position(const axes& extents) { return packed(extents, axes_of(0, 2, 1, 3)); }

inline void keep_features_together(geometry& layout) {
  if (layout.extents[3] > 1 && layout.strides[3] != 1) layout = by_position(layout.extents);
}

template <Attending Op>
struct attention_arrangement {
  [[TENON_COLD]] static void arrange(span<geometry> in, span<geometry> out) {
    for (size_t place = 0; place < 3; ++place) keep_features_together(in[place]);
    if (Op::backward) keep_features_together(in[in.size() - 1]);
    for (size_t place = 0; place < (Op::backward ? 3 : 1); ++place) out[place] = by_position(out[place].extents);
  }
};

inline attending attending_by(const attention_options& options) {
  check_probability(options.dropout_p);
  if (options.scale && !std::isfinite(*options.scale)) fail<data_error>({"attention: the scale must be finite"});
  return {options.scale.value_or(NAN), options.is_causal};
}

/// Over operands of four axes. `masks` has a mask or nothing, and `last` is the operand that `how` announces.
template <class Q, class... Mask, size_t... Place>
auto attend(const attending& how, const Q& q, const auto& k, const auto& v,
            const slots<std::index_sequence<Place...>, Mask...>& masks, const auto&... last) {
  if constexpr (sizeof...(Mask) == 0) {
    return apply(op::attention<void>{{}, how}, q, k, v, last...);
  } else {
    using given = element_t<type_at<0, Mask...>>;
    static_assert(std::is_same_v<given, bool> || Floating<given>,
                  "attention: a mask holds bool, or floating numbers that are added to the scores; use cast<T>");
    using kept = std::conditional_t<Floating<given>, computed<floating<element_t<Q>>>, bool>;
    using context = typename joined<context_t<Q>, context_t<decltype(k)>, context_t<Mask>...>::type;
    const auto mask = hold<context>(item_at<0>(masks));
    return apply(op::attention<kept>{{}, how}, q, k, v, apply(op::over_scores{}, as_type<kept>(mask), q, k), last...);
  }
}

template <class Q, class K, class V, class... Mask>
auto attend_or_drop(const attention_options& options, const Q& q, const K& k, const V& v, const Mask&... mask) {
  using where = typename joined<context_t<Q>, context_t<K>, context_t<V>, context_t<Mask>...>::type;
  if constexpr (rank_of<Q> != rank_of<K> || rank_of<Q> != rank_of<V>) {
    expect<attention_rank, rank_of<Q> != rank_of<K> ? rank_of<K> : rank_of<V>, rank_of<Q>>();
    return detach(q);
  } else if constexpr (rank_of<Q> < 2 || 4 < rank_of<Q>) {
    expect<attention_rank, rank_of<Q>, 4>();
    return detach(q);
  } else if constexpr (((rank_of<Q> < rank_of<Mask>) || ...)) {
    (expect<attention_mask_rank, rank_of<Mask>, rank_of<Q>>(), ...);
    return detach(q);
  } else if constexpr (rank_of<Q> < 4) {
    const auto lifted = [](const auto& x) { return unsqueeze<0>(hold<where>(x)); };
    return squeeze<0>(attend_or_drop(options, lifted(q), lifted(k), lifted(v), mask...));
  } else if constexpr (where::phase == stage::training) {
    attending how = attending_by(options);
    const auto masks = pack_of(hold<where>(mask)...);
    using result = value_like<where, decltype(attend(how, q, k, v, masks))>;
    if (options.dropout_p == 0) return result(attend(how, q, k, v, masks));
    recording& program = recording::required("attention");
    how.drops = true;
    how.dropout = {options.dropout_p, program.draws++};
    return result(attend(how, q, k, v, masks, value_at<value<int64_t, shape<>, where>>(program.random_key())));
  } else {
    if (options.dropout_p > 0 && !InProgram<where>) refuse_unbound("attention");
    return attend(attending_by(options), q, k, v, pack_of(hold<where>(mask)...));
  }
}

}  // namespace detail

/// softmax(q k' * scale) v, for q [N, heads, L, E], k [N, key heads, S, E] and v [N, key heads, S, Ev], gives
/// [N, heads, L, Ev]. The first one or two axes may be left out. Neighbouring heads share a key head if there are fewer
/// of those. The scores are never stored.
auto scaled_dot_product_attention(const Expression auto& q, const Expression auto& k, const Expression auto& v,
                                  const attention_options& options = {}) {
  return detail::attend_or_drop(options, q, k, v);
}

/// With a mask that broadcasts to [N, heads, L, S]. `true` lets a query see a key, and floating numbers are added to
/// the scores. A query that sees no key gives zeros.
auto scaled_dot_product_attention(const Expression auto& q, const Expression auto& k, const Expression auto& v,
                                  const Expression auto& mask, const attention_options& options = {}) {
  return detail::attend_or_drop(options, q, k, v, mask);
}

/// [..., L, Width] -> [..., Heads, L, Width / Heads]. Nothing is moved.
template <std::int64_t Heads>
auto split_heads(const Expression auto& x) {
  return transpose<-3, -2>(detail::apply(detail::op::by_heads<Heads>{}, x));
}

/// [..., Heads, L, E] -> [..., L, Heads * E].
auto join_heads(const Expression auto& x) { return flatten<-2, -1>(transpose<-3, -2>(x)); }

}  // namespace tenon
