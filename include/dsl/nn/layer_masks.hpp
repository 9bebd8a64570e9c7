#pragma once

#include "../ops/elementwise/compare.hpp"
#include "parameter.hpp"

// What the attention layers take after their inputs, in any order.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(padding_mask_rank, ==, "key_padding_mask: it is [batch, keys]");
TENON_DETAIL_RULE(pair_mask_rank, >=, "attn_mask: it is [queries, keys], with at least 2 axes");

/// The last two are for a decoder's attention to its memory.
enum class hint_role { none, causal, pairs, padding, cache, memory_pairs, memory_padding };

struct causal_hint {};

template <hint_role Role, class Mask>
struct mask_hint {
  Mask mask;
};

template <class X>
inline constexpr hint_role role_of = std::is_same_v<X, causal_hint> ? hint_role::causal : hint_role::none;
template <hint_role Role, class Mask>
inline constexpr hint_role role_of<mask_hint<Role, Mask>> = Role;

/// `absent` stands for one that was not given.
template <class X>
concept Hint = (role_of<X> != hint_role::none) || std::is_same_v<X, absent>;

template <hint_role Role, class... Hints>
inline constexpr int hint_count = (0 + ... + int{role_of<Hints> == Role});

template <hint_role Last, class... Hints>
void check_hints() {
  static_assert(((role_of<Hints> <= Last) && ...), "attention layer: only a decoder layer takes masks for a memory");
  static_assert(((std::is_same_v<Hints, absent> || hint_count<role_of<Hints>, Hints...> == 1) && ...),
                "attention layer: each kind of mask, and a cache, may be given only once");
}

template <hint_role Role>
absent hint_for() {
  return {};
}

template <hint_role Role, class First, class... Rest>
decltype(auto) hint_for([[maybe_unused]] const First& first, [[maybe_unused]] const Rest&... rest) {
  if constexpr (role_of<First> == Role) {
    return first;
  } else {
    return hint_for<Role>(rest...);
  }
}

/// After a mistake it gives no mask, at which nothing else objects.
template <hint_role Role, class X>
auto make_hint([[maybe_unused]] const X& mask) {
  constexpr bool is_mask = std::is_same_v<element_t<X>, bool> || Floating<element_t<X>>;
  constexpr bool pads = Role == hint_role::padding || Role == hint_role::memory_padding;
  static_assert(is_mask, "attention: a mask holds bool, or floating numbers that are added to the scores; use cast<T>");
  expect<std::conditional_t<pads, padding_mask_rank, pair_mask_rank>, rank_of<X>, 2>();
  if constexpr (is_mask && (pads ? rank_of<X> == 2 : rank_of<X> >= 2)) {
    return mask_hint<Role, decltype(hold<context_t<X>>(mask))>{hold<context_t<X>>(mask)};
  } else {
    return absent{};
  }
}

/// The same mask in another role.
template <hint_role Role, class Given>
auto as_hint(const Given& given) {
  if constexpr (std::is_same_v<Given, absent>) {
    return given;
  } else {
    return mask_hint<Role, decltype(given.mask)>{given.mask};
  }
}

/// A layer's mask as the attention function wants it: over [N, heads, queries, keys], and with `true` for what is seen.
template <int64_t Heads, class Context, hint_role Role, class Mask>
auto turned_round(const mask_hint<Role, Mask>& given) {
  auto hidden = hold<Context>(given.mask);
  auto kept = [&] {
    if constexpr (Floating<element_t<Mask>>) {
      return hidden;
    } else {
      return !hidden;
    }
  }();
  if constexpr (Role == hint_role::padding) {
    return unsqueeze<1>(unsqueeze<1>(kept));
  } else if constexpr (rank_of<Mask> == 3) {
    return unflatten<0, -1, Heads>(kept);
  } else {
    return kept;
  }
}

/// A pack of the one mask that does what both do, or of none.
template <int64_t Heads, class Context, class Pairs, class Padding>
auto keeping_mask([[maybe_unused]] const Pairs& pairs, [[maybe_unused]] const Padding& padding) {
  if constexpr (std::is_same_v<Pairs, absent> && std::is_same_v<Padding, absent>) {
    return pack<>{};
  } else if constexpr (std::is_same_v<Padding, absent>) {
    return pack_of(turned_round<Heads, Context>(pairs));
  } else if constexpr (std::is_same_v<Pairs, absent>) {
    return pack_of(turned_round<Heads, Context>(padding));
  } else {
    const auto a = turned_round<Heads, Context>(pairs);
    const auto b = turned_round<Heads, Context>(padding);
    constexpr bool a_adds = Floating<element_t<decltype(a)>>;
    constexpr bool b_adds = Floating<element_t<decltype(b)>>;
    if constexpr (a_adds && b_adds) {
      return pack_of(a + b);
    } else if constexpr (a_adds) {
      return pack_of(where(b, a, -INFINITY));
    } else if constexpr (b_adds) {
      return pack_of(where(a, b, -INFINITY));
    } else {
      return pack_of(a & b);
    }
  }
}

}  // namespace detail

namespace nn {

/// No position sees a later one.
inline constexpr detail::causal_hint causal{};

// As in PyTorch's layers, and unlike in the attention function, `true` hides a key. Floating numbers are added to the
// scores.

/// [queries, keys], [N * heads, queries, keys], or whatever of four axes broadcasts to [N, heads, queries, keys].
auto attn_mask(const Expression auto& mask) { return detail::make_hint<detail::hint_role::pairs>(mask); }

/// [N, keys].
auto key_padding_mask(const Expression auto& mask) { return detail::make_hint<detail::hint_role::padding>(mask); }

/// The same two for a decoder layer's attention to its memory.
auto memory_mask(const Expression auto& mask) { return detail::make_hint<detail::hint_role::memory_pairs>(mask); }

auto memory_key_padding_mask(const Expression auto& mask) {
  return detail::make_hint<detail::hint_role::memory_padding>(mask);
}

}  // namespace nn
}  // namespace tenon
