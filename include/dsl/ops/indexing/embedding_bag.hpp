#pragma once

#include "../reductions/extremes.hpp"
#include "../shapes/pad.hpp"
#include "../shapes/ranges.hpp"
#include "../shapes/slice.hpp"
#include "scatter.hpp"
#include "sort.hpp"

namespace tenon {

enum class bag_mode { sum, mean, max };

namespace detail {

TENON_DETAIL_RULE(bag_rank, ==, "embedding_bag: the indices are a matrix, or else they and the offsets are vectors");
TENON_DETAIL_RULE(bag_weights, ==, "embedding_bag: the sample weights must have the shape of the indices");

inline constexpr index_wording offset_wording{"embedding_bag", "the offset", ", the number of indices",
                                              index_wording::start};
inline constexpr index_wording offset_order_wording{"embedding_bag", "the offset",
                                                    "must be 0 if it is the first, and else at least the one before",
                                                    index_wording::condition};

template <bag_mode Mode, class Weight, class... Scales>
auto bag_items(const auto& indices, const Weight& weight, const Scales&... scales) {
  static_assert(sizeof...(Scales) == 0 || Mode == bag_mode::sum,
                "embedding_bag: only bag_mode::sum takes sample weights");
  return (as_type<computed<element_t<Weight>>>(tenon::embedding(indices, weight)) * ... *
          tenon::unsqueeze<-1>(detail::apply(op::matching<bag_weights>{}, scales, indices)));
}

}  // namespace detail

/// Reduces the rows of weight [rows, features] that each row of indices [bags, items] names -> [bags, features].
template <bag_mode Mode = bag_mode::mean, Expression Indices, Expression Weight, Expression... Scales>
requires(sizeof...(Scales) <= 1 && (detail::Floating<detail::element_t<Scales>> &&
                                    ...)) auto embedding_bag(const Indices& indices, const Weight& weight,
                                                             const Scales&... sample_weights) {
  using namespace detail;
  expect<bag_rank, rank_of<Indices>, 2>();
  constexpr reducer kind = Mode == bag_mode::sum ? reducer::sum : reducer::mean;
  const auto items = bag_items<Mode>(indices, weight, sample_weights...);
  if constexpr (Mode == bag_mode::max) {
    return cast<element_t<Weight>>(amax<1>(items));
  } else {
    return cast<element_t<Weight>>(detail::apply(op::reduce<kind, 1>{}, items));
  }
}

/// Likewise for bags of any lengths, one after the other, which start at the `offsets`. An empty one gives zeros.
template <bag_mode Mode = bag_mode::mean, Expression Indices, Expression Weight, Expression Offsets,
          Expression... Scales>
requires(sizeof...(Scales) <= 1 && !detail::Floating<detail::element_t<Offsets>>) auto embedding_bag(
    const Indices& indices, const Weight& weight, const Offsets& offsets, const Scales&... sample_weights) {
  using namespace detail;
  expect<bag_rank, (rank_of<Indices> == 1 ? rank_of<Offsets> : rank_of<Indices>), 1>();
  const auto count = extent_of<0>(indices);
  const auto within = checked_along<0>(offset_wording, offsets, (count + 1).carrier);
  const auto before = take<0>(within, places_along<0>(within) - 1);
  const auto starts =
      provided(offset_order_wording, where(places_along<0>(within) == 0, within == 0, before <= within), within);
  const auto bags = searchsorted(starts, arange(count), {.right = true}) - 1;
  const auto items = bag_items<Mode>(indices, weight, sample_weights...);
  const auto zeros = with_extents(element_t<decltype(items)>{}, extent_of<0>(offsets), extent_of<-1>(weight));
  if constexpr (Mode == bag_mode::max) {
    const auto order = argsort<0>(items);
    return cast<element_t<Weight>>(
        scatter<0>(zeros, take<0>(bags, order), detail::apply(op::gather<0>{}, items, order)));
  } else if constexpr (Mode == bag_mode::mean) {
    const auto lengths = summed_into({0, true}, filled_like(int64_t{1}, bags), bags, offsets);
    return cast<element_t<Weight>>(summed_into({0, true}, items, bags, zeros) / unsqueeze<1>(maximum(lengths, 1)));
  } else {
    return cast<element_t<Weight>>(summed_into({0, true}, items, bags, zeros));
  }
}

}  // namespace tenon
