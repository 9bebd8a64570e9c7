#pragma once

#include "positions.hpp"

namespace tenon {

/// Llama 3's longer context. A pair that turns fewer than `low_freq_factor` times within the original context turns
/// `factor` times slower, one that turns more than `high_freq_factor` times is as it was, and those between are
/// blended.
struct rotary_scaling {
  double factor = 1;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  double original_context = 8192;
};

struct rotary_options {
  /// Pair i of E features turns by position * theta^(-2i / E).
  double theta = 10000;
  /// The pairs are neighbours, as in GPT-J, rather than features i and i + E / 2, as in the transformers library's
  /// Llama.
  bool interleaved = false;
  rotary_scaling scaling{};
};

namespace detail {

TENON_DETAIL_RULE(rotary_rank, >=, "rotary: the input is [..., length, features], with at least 2 axes");
TENON_DETAIL_RULE(rotary_pairs, ==, "rotary: dividing the features into pairs must leave no remainder");
TENON_DETAIL_RULE(rotary_positions, ==,
                  "rotary: the positions are [length], or [samples, length] for an input with more than 2 axes");

namespace op {

/// The cosine and sine of each pair's angle, [samples or 1, length, features / 2, 2], from the positions and the
/// extents of x.
template <class Number>
struct rotary_angles : op_defaults {
  static constexpr op_traits traits{.name = "rotary_angles", .shape_only = 0b10};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class...>
  using result = Number;

  template <class Position, class T>
  static constexpr bool accepts = IndexType<Position>;

  static constexpr axes shape(verdict& check, const axes& places, const axes& x) {
    if (!check.numbers<rotary_rank>(x.rank, 2)) return all_dynamic(4);
    const int64_t features = x[x.rank - 1];
    const bool has_samples = places.rank == 2 && x.rank > 2;
    if (has_samples || check.numbers<rotary_positions>(places.rank, 1))
      check.sizes<rotary_positions>(places[places.rank - 1], x[x.rank - 2]);
    if (has_samples) check.sizes<rotary_positions>(places[0], x[0]);
    if (!is_dynamic(features)) check.numbers<rotary_pairs>(features % 2, 0);
    return axes_of(has_samples ? x[0] : 1, x[x.rank - 2], is_dynamic(features) ? dynamic : features / 2, 2);
  }

  using has_no_padding = void;
  double theta;
  rotary_scaling scaling;
};

/// From x and its angles.
struct rotary : op_defaults {
  static constexpr op_traits traits{.name = "rotary", .no_gradient = 0b10};
  static constexpr short_floats takes = short_floats::everywhere;
  static constexpr bool ignores_shapes = true;

  template <class T, class Number>
  static constexpr bool accepts = Floating<T>;

  static constexpr axes shape(verdict& /*check*/, const axes& x, const axes& /*angles*/) { return x; }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& /*x*/, const auto& angles) const {
    return apply(rotary{{}, interleaved, !turns_back}, dy, angles);
  }

  bool interleaved;
  bool turns_back;
};

}  // namespace op
}  // namespace detail

/// Turns each pair of features of x [..., L, E] by an angle that grows with its row's position. `places` is [L], or
/// [N, L] for the N samples along its first axis.
template <Expression X>
auto rotary(const X& x, const Expression auto& places, const rotary_options& options = {}) {
  using namespace detail;
  if (!(options.theta > 0)) fail<data_error>({"rotary: theta must be more than zero"});
  const rotary_scaling& scaling = options.scaling;
  if (!(scaling.factor > 0 && scaling.original_context > 0 && scaling.low_freq_factor < scaling.high_freq_factor))
    fail<data_error>(
        {"rotary: a scaling needs a factor and a context above zero, and low_freq_factor below high_freq_factor"});
  const auto angles = apply(op::rotary_angles<computed<floating<element_t<X>>>>{{}, options.theta, scaling}, places, x);
  return apply(op::rotary{{}, options.interleaved, false}, x, angles);
}

/// At the positions from 0 on.
template <Expression X>
auto rotary(const X& x, const rotary_options& options = {}) {
  if constexpr (detail::rank_of<X> < 2) {
    detail::expect<detail::rotary_rank, detail::rank_of<X>, 2>();
    return detach(x);
  } else {
    return rotary(x, positions<-2>(x), options);
  }
}

}  // namespace tenon
