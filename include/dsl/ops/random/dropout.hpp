#pragma once

#include "../../core/random_stream.hpp"
#include "../elementwise/compare.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(dropout_rank, >=, "dropout_channels: the input is [N, C, ...], with at least 2 axes");

inline void check_probability(double probability) {
  if (!(probability >= 0 && probability <= 1)) fail<data_error>({"dropout: the probability must be between 0 and 1"});
}

namespace op {

/// From (the random key, x): for each element of x, or each channel of each sample, whether it is kept.
template <bool ByChannel>
struct keep_mask : op_defaults {
  static constexpr op_traits traits{.name = "dropout_mask", .shape_only = 0b10};
  static constexpr size_t typed_inputs = 0;
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class...>
  using result = bool;

  static constexpr axes shape(verdict& /*check*/, const axes& /*key*/, axes x) {
    for (int axis = 2; ByChannel && axis < x.rank; ++axis) x[axis] = 1;
    return x;
  }

  thinning how;
};

}  // namespace op

/// A layer that trains differently must know its program, which it learns from its input.
inline void refuse_unbound(const char* user) {
  if (recording::active == nullptr || !recording::active->trains) return;
  fail<error>({user,
               ": in a training program its input must come from the program's arguments; give anything else the type "
               "of one of the program's values, as in `decltype(x) h = w;`"});
}

template <bool ByChannel, class X>
auto drop(const X& x, double probability, bool active) {
  static_assert(Floating<element_t<X>>, "dropout: it takes a floating type; use cast<T>");
  if constexpr (ByChannel) expect<dropout_rank, rank_of<X>, 2>();
  check_probability(probability);
  using where = context_t<X>;
  if constexpr (where::phase == stage::training) {
    value_like<where, X> y = x;
    if (!active || probability == 0) return y;
    recording& program = recording::required("dropout");
    const auto key = value_at<value<int64_t, shape<>, where>>(program.random_key());
    const thinning how{probability, program.draws++};
    return y = tenon::where(apply(op::keep_mask<ByChannel>{{}, how}, key, y), y * how.gain(), 0);
  } else {
    if (active && probability > 0) refuse_unbound("dropout");
    return hold<where>(x);
  }
}

}  // namespace detail

/// In a training program: zeroes each element with this probability, anew on each call, and scales the rest to keep the
/// mean. Anywhere else it is x.
auto dropout(const Expression auto& x, double probability = 0.5) { return detail::drop<false>(x, probability, true); }

/// Likewise for whole channels of x [N, C, ...].
auto dropout_channels(const Expression auto& x, double probability = 0.5) {
  return detail::drop<true>(x, probability, true);
}

}  // namespace tenon
