#pragma once

#include "reduce.hpp"
#include "sliding.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(conv_options, ==,
                  "conv: its options are stride, padding, padding_end, padding_same, dilation, groups, flip_kernel");
TENON_DETAIL_RULE(conv_one_padding, <=, "conv: give padding or padding_same, not both");
TENON_DETAIL_RULE(conv_same_stride, ==, "conv: padding_same needs a stride of 1");
TENON_DETAIL_RULE(conv_rank, ==, "conv: the input must have as many axes as the weight");
TENON_DETAIL_RULE(conv_channels, ==, "conv: the input's channels must equal the layer's input channels");
TENON_DETAIL_RULE(conv_has_channels, >=, "conv: there must be at least one input and one output channel");
TENON_DETAIL_RULE(conv_groups, ==, "conv: dividing the channels into the groups must leave no remainder");
TENON_DETAIL_RULE(conv_bias, ==, "conv: the bias must be a vector with one element for each output channel");

enum class conv_pass { forward, input_gradient, weight_gradient };

/// A convolution's options, which its three passes share.
template <class... Options>
struct conv_settings {
  using given = option_set<Options...>;

  [[gnu::noinline]] static constexpr convolution read(verdict& check, const axes& w) {
    check.numbers<conv_options>(given::template unknown<stride<1>, padding<0>, padding_end<0>, padding_same,
                                                        dilation<1>, groups<1>, flip_kernel>,
                                0);
    axes sizes;
    for (int axis = 2; axis < w.rank; ++axis) sizes.push_back(w[axis]);
    convolution result{read_sliding<given>(check, sizes.rank, sizes, axes_of(1)),
                       given::template numbers<groups<1>>(axes_of(1))[0], given::template has<flip_kernel>};
    if (!check.numbers<option_positive>(result.groups, 1)) result.groups = 1;
    if (!given::template has<padding_same>) return result;
    check.numbers<conv_one_padding>(1 + given::template count<padding<0>> + given::template count<padding_end<0>>, 1);
    for (slide& along : result.window.along) {
      check.numbers<conv_same_stride>(along.stride, 1);
      along.before = (along.reach() - 1) / 2;
      along.after = along.reach() - 1 - along.before;
    }
    return result;
  }

  static constexpr convolution of(const axes& w) {
    verdict unused;
    return read(unused, w);
  }
};

/// Each cell of the output, or of the input if it is `Transposed`, meets one filter of input 1.
template <bool Transposed>
int64_t products_with_weights(span<const geometry> in, const geometry& out) {
  return (Transposed ? in[0] : out).size() * in[1].extents.product(1, in[1].rank());
}

namespace op {

/// dx from (dy, w), with the extents of x.
template <class Settings>
struct conv_input_gradient : floating_op {
  using settings = Settings;
  static constexpr conv_pass pass = conv_pass::input_gradient;
  static constexpr op_traits traits{.name = "conv_input_gradient", .shape_only = 0b100};
  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& /*w*/, const axes& x) { return x; }
};

/// dw from (x, dy), with the extents of w.
template <class Settings>
struct conv_weight_gradient : floating_op {
  using settings = Settings;
  static constexpr conv_pass pass = conv_pass::weight_gradient;
  static constexpr op_traits traits{.name = "conv_weight_gradient", .shape_only = 0b100};
  static constexpr axes shape(verdict& /*check*/, const axes& /*x*/, const axes& /*dy*/, const axes& w) { return w; }
};

/// The sum of dy over the batch and the spatial axes.
template <int... Spatial>
struct bias_gradient : reduce<reducer::sum, 0, Spatial...> {
  static constexpr op_traits traits{.name = "sum", .acts_as = epilogue::channel_sums};
};

template <int... Axis>
auto over_pixels(const auto& dy, std::integer_sequence<int, Axis...> /*spatial*/) {
  return apply(bias_gradient<(Axis + 2)...>{}, dy);
}

template <class... Options>
struct conv : floating_op {
  using settings = conv_settings<Options...>;
  static constexpr conv_pass pass = conv_pass::forward;
  [[gnu::cold]] static void slides(const axes& w, convolution& how) { how = settings::of(w); }
  static constexpr op_traits traits{
      .name = "conv", .products = &products_with_weights<false>, .in_int8 = int8_role::conv, .slides = &slides};

  static constexpr axes shape(verdict& check, const axes& x, const axes& w, const std::same_as<axes> auto&... bias) {
    if (!check.numbers<conv_rank>(x.rank, w.rank) || !has_spatial_axes(check, x.rank)) return all_dynamic(w.rank);
    const convolution how = settings::read(check, w);
    axes y = axes_of(x[0], w[0]);
    for (int axis = 0; axis < how.window.rank; ++axis) {
      y.push_back(how.window.along[axis].positions(check, x[axis + 2], false));
    }
    check.sizes<conv_has_channels>(w[0], 1);
    check.sizes<conv_has_channels>(w[1], 1);
    if (w[0] != dynamic) check.numbers<conv_groups>(w[0] % how.groups, 0);
    if (x[1] != dynamic) check.numbers<conv_groups>(x[1] % how.groups, 0);
    if (w[1] != dynamic) check.sizes<conv_channels>(x[1], w[1] * how.groups);
    ((check.numbers<conv_bias>(bias.rank, 1), check.sizes<conv_bias>(bias[0], w[0])), ...);
    return y;
  }

  template <size_t Input, class Y>
  [[nodiscard]] auto derivative(const Y& dy, const Y& /*y*/, const auto& x, const auto& w,
                                const auto&... /*bias*/) const {
    if constexpr (Input == 0) {
      return apply(conv_input_gradient<settings>{}, dy, w, x);
    } else if constexpr (Input == 1) {
      return apply(conv_weight_gradient<settings>{}, x, dy, w);
    } else {
      return over_pixels(dy, std::make_integer_sequence<int, rank_of<Y> - 2>{});
    }
  }
};

}  // namespace op

template <class Op>
concept Convolution = requires {
  Op::pass;
};

/// Whether a pass is one that the user called, so that a bias or a ReLU may follow it.
template <Convolution Op>
inline constexpr bool takes_epilogue = Op::traits.shape_only == 0;

}  // namespace detail

/// x [N, C, spatial...] with weight [K, C / groups, kernel...] and perhaps bias [K] -> [N, K, positions...].
/// As in PyTorch it is a cross-correlation, unless `flip_kernel` is given.
template <class... Options, Expression X, Expression Weight, Expression... Bias>
requires(sizeof...(Bias) <= 1) auto conv(const X& x, const Weight& weight, const Bias&... bias) {
  return detail::apply(detail::op::conv<Options...>{}, x, weight, bias...);
}

}  // namespace tenon
