#pragma once

#include "../shapes/pad.hpp"
#include "conv.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(conv_transpose_options, ==,
                  "conv_transpose: its options are stride, padding, padding_end, padding_same, output_padding, "
                  "dilation, groups, flip_kernel");
TENON_DETAIL_RULE(output_padding_limit, <,
                  "conv_transpose: output_padding must be less than the stride or the dilation");
TENON_DETAIL_RULE(
    conv_transpose_output, >=,
    "conv_transpose: the input, and the output once the padding is taken off, must have at least one cell");

namespace op {

/// The input gradient of the convolution that has the same options, and then a bias. An output padding of a stride or
/// more would make that convolution's output longer than x, so `conv_transpose` first lengthens x instead.
template <bool Lengthened, class... Options>
struct conv_transpose : convolving {
  using given = option_set<Options...>;
  using opposite = typename without_option<conv<>, output_padding<0>, Options...>::type;
  using settings = typename opposite::settings;
  static constexpr conv_pass pass = conv_pass::input_gradient;
  static constexpr op_traits traits{.name = "conv_transpose"};
  static constexpr bool has_static_kernels = true;
  static constexpr short_floats takes = short_floats::on_tensor_cores;

  conv_transpose() : convolving{{}, &settings::of} {}

  static constexpr int64_t extra(verdict& check, int axis, int rank) {
    return number_for(check, given::template numbers<output_padding<0>>(axes_of(0)), axis, rank - 2);
  }

  /// The whole strides in the output padding of a spatial axis.
  static constexpr int64_t lengthening(int from_back, int rank) {
    verdict unused;
    const int axis = rank - 3 - from_back;
    return axis < 0 ? 0 : extra(unused, axis, rank) / settings::of(padded_with({}, rank, 1)).window.along[axis].stride;
  }

  static constexpr axes shape(verdict& check, const axes& x, const axes& w, const std::same_as<axes> auto&... bias) {
    check.numbers<conv_transpose_options>(
        given::template unknown<stride<1>, padding<0>, padding_end<0>, padding_same, output_padding<0>, dilation<1>,
                                groups<1>, flip_kernel>,
        0);
    check.numbers<option_once>(given::most_repeats(), 1);
    if (!check.numbers<conv_rank>(x.rank, w.rank) || !has_spatial_axes(check, x.rank)) return all_dynamic(w.rank);
    const convolution how = settings::read(check, w);
    axes y = axes_of(x[0], times(w[1], how.groups));
    for (int axis = 0; axis < how.window.rank; ++axis) {
      const slide& along = how.window.along[axis];
      const int64_t added = extra(check, axis, x.rank);
      check.numbers<padding_not_negative>(added, 0);
      check.numbers<output_padding_limit>(added, greater(along.stride, along.dilation));
      y.push_back(is_named(x[axis + 2]) && added == 0 && along.keeps_extent() ? x[axis + 2] : dynamic);
      if (check.failed() || is_dynamic(x[axis + 2]) || is_dynamic(along.size)) continue;
      const int64_t extent = (x[axis + 2] - 1) * along.stride + along.reach() - along.before - along.after +
                             (Lengthened ? added % along.stride : added);
      if (check.numbers<conv_transpose_output>(lesser(extent, x[axis + 2]), 1)) y[axis + 2] = extent;
    }
    check.sizes<conv_has_channels>(w[0], 1);
    check.sizes<conv_has_channels>(w[1], 1);
    if (!is_dynamic(w[0])) check.numbers<conv_groups>(w[0] % how.groups, 0);
    check.sizes<conv_channels>(x[1], w[0]);
    ((check.numbers<conv_bias>(bias.rank, 1), check.sizes<conv_bias>(bias[0], y[1])), ...);
    return y;
  }

  template <class Backend, class Y, class X, class W, class... Bias>
  static void derive(const derivation& task) {
    derive_conv<Backend, Y, W, X, (sizeof...(Bias) > 0)>(task, pass, settings{});
  }

  static auto general() { return any_conv<pass, true>{{{}, &settings::of}}; }
};

}  // namespace op
}  // namespace detail

/// x [N, C, spatial...] with weight [C, K / groups, kernel...] and perhaps bias [K] -> [N, K, longer...]. It undoes the
/// extents of `conv` with the same options; `output_padding` picks among the extents that a stride makes alike.
template <class... Options, Expression X, Expression Weight, Expression... Bias>
requires(sizeof...(Bias) <= 1) auto conv_transpose(const X& x, const Weight& weight, const Bias&... bias) {
  using direct = detail::op::conv_transpose<false, Options...>;
  using detail::shape_t;
  if constexpr (detail::inferred<direct, shape_t<X>, shape_t<Weight>, shape_t<Bias>...>::outcome.failed()) {
    return detail::apply(direct{}, x, weight, bias...);
  } else {
    constexpr auto added = [](int from_back) { return direct::lengthening(from_back, detail::rank_of<X>); };
    if constexpr (added(0) + added(1) + added(2) == 0) {
      return detail::apply(direct{}, x, weight, bias...);
    } else {
      return detail::apply(detail::op::conv_transpose<true, Options...>{},
                           pad<0, added(0), 0, added(1), 0, added(2)>(x), weight, bias...);
    }
  }
}

}  // namespace tenon
