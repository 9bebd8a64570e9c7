#pragma once

#include "../quantized/quantize.hpp"
#include "../reductions/reduce.hpp"
#include "pooling.hpp"
#include "resample.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(avg_pool_options, ==,
                  "avg_pool: its options are window, stride, padding, padding_end, ceil_mode, exclude_padding");

template <class... Options>
struct avg_pool_rule {
  using pooling = pool_settings<Options...>;
  static constexpr const char* name = "avg_pool";
  static constexpr bool copies = false;
  static constexpr bool counts_padding = !pooling::given::template has<exclude_padding>;

  static constexpr int axis_count(int rank) { return rank - 2; }

  static constexpr axes shape(verdict& check, const axes& x) {
    check.numbers<avg_pool_options>(
        pooling::given::template unknown<window<1>, stride<1>, padding<0>, padding_end<0>, ceil_mode, exclude_padding>,
        0);
    return pooling::shape(check, x);
  }

  /// What sticks out past the padding, in ceil mode, never counts.
  static cell_sources sources(const resampled_axis& axis, int64_t cell) {
    const slide along = pooling::of(axis.rank).along[max_spatial_rank - 1 - axis.from_back];
    const int64_t start = cell * along.stride - along.before;
    const int64_t end = lesser(start + along.size, axis.in + along.after);
    const int64_t first = greater(start, 0);
    const int64_t count = greater(lesser(end, axis.in) - first, 0);
    return one_run({first, count, 1.0 / static_cast<double>(greater(counts_padding ? end - start : count, 1))});
  }
};

template <int64_t... Sizes>
struct adaptive_avg_pool_rule {
  static constexpr const char* name = "adaptive_avg_pool";
  static constexpr bool copies = false;

  static constexpr int axis_count(int rank) { return rank - 2; }
  static constexpr axes shape(verdict& check, const axes& x) {
    return with_spatial_extents(check, x, axes_of(Sizes...));
  }

  static cell_sources sources(const resampled_axis& axis, int64_t cell) {
    const covered cells(cell, axis.in, axis.out);
    return one_run({cells.first, cells.end - cells.first, 1.0 / static_cast<double>(cells.end - cells.first)});
  }
};

template <int... Axis>
auto spatial_mean(const auto& x, std::integer_sequence<int, Axis...> /*spatial*/) {
  return tenon::mean<(Axis + 2)..., keep_dims>(x);
}

}  // namespace detail

/// Averages each window of x: [N, C, spatial...] -> [N, C, pooled...]. The stride defaults to the window.
/// Padding counts in the divisor unless `exclude_padding` is given. Bytes are rounded as by `quantize`.
template <class... Options, Expression X>
auto avg_pool(const X& x) {
  if constexpr (detail::Byte<detail::element_t<X>>) {
    return quantize<detail::element_t<X>>(avg_pool<Options...>(cast<float>(x)), 1);
  } else {
    return detail::apply(detail::op::resample<detail::avg_pool_rule<Options...>>{}, x);
  }
}

/// Averages over windows that are chosen to give these spatial extents, one for each axis or one for all.
template <std::int64_t... Sizes, Expression X>
auto adaptive_avg_pool(const X& x) {
  using general = detail::op::resample<detail::adaptive_avg_pool_rule<Sizes...>>;
  if constexpr (detail::Byte<detail::element_t<X>>) {
    return quantize<detail::element_t<X>>(adaptive_avg_pool<Sizes...>(cast<float>(x)), 1);
  } else if constexpr (((Sizes == 1) && ...) && !detail::inferred<general, detail::shape_t<X>>::outcome.failed()) {
    return detail::spatial_mean(x, std::make_integer_sequence<int, detail::rank_of<X> - 2>{});
  } else {
    return detail::apply(general{}, x);
  }
}

/// [N, C, spatial...] -> [N, C, 1...].
auto global_avg_pool(const Expression auto& x) { return adaptive_avg_pool<1>(x); }

}  // namespace tenon
