#pragma once

#include "../ops/indexing/gather.hpp"
#include "init.hpp"
#include "options.hpp"

namespace tenon::nn {

/// Indices [...] -> their rows of `weight`: [..., Features]. Its one option is `padding_idx`.
template <std::int64_t Rows, std::int64_t Features, class... Options>
struct embedding {
 private:
  using given = detail::option_set<Options...>;
  static constexpr bool pads = given::template has<padding_idx<0>>;
  static constexpr std::int64_t padding_row =
      detail::from_front(given::template numbers<padding_idx<0>>(detail::axes_of(0))[0], Rows);
  static_assert(sizeof...(Options) == (pads ? 1 : 0) && (!pads || (padding_row >= 0 && padding_row < Rows)),
                "embedding: its one option is padding_idx, which must name one of its rows");

 public:
  BOOST_HANA_DEFINE_STRUCT(embedding, (parameter<shape<Rows, Features>>, weight));

  embedding() { detail::initialise_rows(weight, pads ? padding_row : -1); }

  auto operator()(const Expression auto& indices) const {
    return observed(*this,
                    tenon::embedding(indices, weight, pads ? embedding_options{padding_row} : embedding_options{}));
  }
};

}  // namespace tenon::nn
