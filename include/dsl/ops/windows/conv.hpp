#pragma once

#include "../reductions/reduce.hpp"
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

namespace op {

/// A convolution, as passes see it.
struct convolving : floating_op {
  convolution (*settings_for)(const axes& weight);
};

/// Any pass, of which the user has called those that `IsCalled`.
template <conv_pass Pass, bool IsCalled>
struct any_conv : convolving {
  static constexpr conv_pass pass = Pass;
  static constexpr op_traits traits{.shape_only = IsCalled ? 0 : 0b100};
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr size_t typed_inputs = 3;
};

/// A convolution of `bfloat16` whose kernel takes that as it is, which a pass puts in.
struct paired_conv : convolving {
  static constexpr op_traits traits{.name = "conv"};
  static constexpr bool has_body = true;
};

/// The three passes of a convolution, which are each other's derivatives.
struct conv_family {
  convolving forward;
  const op_type* passes[3];
  const op_type* bias_sum;
};

[[TENON_COLD]] TENON_LINKED void derive_conv(const derivation& task, conv_pass pass, const conv_family& family) {
  // Of x, w and y, a pass reads two and gives the gradient of the third.
  constexpr size_t roles[3][3] = {{0, 1, 2}, {2, 1, 0}, {0, 2, 1}};
  const auto& own = roles[static_cast<int>(pass)];
  edge operands[3];
  for (size_t place = 0; place < 3; ++place) operands[own[place]] = place < 2 ? task.input(place) : task.dy[0];
  for (size_t input = 0; input < 2; ++input) {
    const size_t wanted = (own[input] + 1) % 3;
    const edge inputs[] = {operands[roles[wanted][0]], operands[roles[wanted][1]], task.input(input)};
    task.found[input] = make_node({*family.passes[wanted], &family.forward}, {inputs, wanted == 0 ? 2U : 3U});
  }
  if (family.bias_sum != nullptr) task.found[2] = make_node({*family.bias_sum, nullptr}, {task.dy[0]});
}

template <class... Options>
struct conv;

template <class Backend, class X, class W, class Y, bool HasBias, class... Options>
void derive_conv(const derivation& task, conv_pass pass, conv_settings<Options...> settings);

/// dx from (dy, w), with the extents of x.
template <class Settings>
struct conv_input_gradient : convolving {
  using settings = Settings;
  static constexpr conv_pass pass = conv_pass::input_gradient;
  static constexpr op_traits traits{.name = "conv_input_gradient", .shape_only = 0b100};
  static constexpr bool has_static_kernels = true;
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr axes shape(verdict& /*check*/, const axes& /*dy*/, const axes& /*w*/, const axes& x) { return x; }

  template <class Backend, class X, class Y, class W, class>
  static void derive(const derivation& task) {
    derive_conv<Backend, X, W, Y, false>(task, pass, settings{});
  }

  static auto general() { return any_conv<pass, false>{{{}, &settings::of}}; }
};

/// dw from (x, dy), with the extents of w.
template <class Settings>
struct conv_weight_gradient : floating_op {
  using settings = Settings;
  static constexpr conv_pass pass = conv_pass::weight_gradient;
  static constexpr op_traits traits{.name = "conv_weight_gradient", .shape_only = 0b100};
  static constexpr bool has_static_kernels = true;
  static constexpr short_floats takes = short_floats::on_tensor_cores;
  static constexpr axes shape(verdict& /*check*/, const axes& /*x*/, const axes& /*dy*/, const axes& w) { return w; }

  template <class Backend, class W, class X, class Y, class>
  static void derive(const derivation& task) {
    derive_conv<Backend, X, W, Y, false>(task, pass, settings{});
  }

  static auto general() { return any_conv<pass, false>{{{}, &settings::of}}; }
};

/// The sum of dy over the batch and the spatial axes.
template <int... Spatial>
struct bias_gradient : reduce<reducer::sum, 0, (Spatial + 2)...> {
  static constexpr op_traits traits{.name = "bias_gradient"};

  static auto general() { return any_reduction<reducer::sum>{&bias_gradient::reduced, true}; }
};

template <int... Axis>
bias_gradient<Axis...> bias_gradient_over(std::integer_sequence<int, Axis...> /*spatial*/);

template <class Backend, class Any, int Rank, bool HasBias>
inline constexpr const op_type* bias_sum_for = nullptr;
template <class Backend, class Any, int Rank>
inline constexpr const op_type* bias_sum_for<Backend, Any, Rank, true> =
    &op_table<decltype(bias_gradient_over(std::make_integer_sequence<int, Rank - 2>{})), Backend, true, Any, Any>;

template <class Backend, class X, class W, class Y, bool HasBias, class... Options>
void derive_conv(const derivation& task, conv_pass pass, conv_settings<Options...> /*settings*/) {
  using settings = conv_settings<Options...>;
  static constexpr conv_family family{{{}, &settings::of},
                                      {&op_table<conv<Options...>, Backend, true, Y, X, W>,
                                       &op_table<conv_input_gradient<settings>, Backend, true, X, Y, W, X>,
                                       &op_table<conv_weight_gradient<settings>, Backend, true, W, X, Y, W>},
                                      bias_sum_for<Backend, any_shape<element_t<X>>, rank_of<X>, HasBias>};
  derive_conv(task, pass, family);
}

template <class... Options>
struct conv : convolving {
  using in_pairs = paired_conv;
  using settings = conv_settings<Options...>;
  static constexpr conv_pass pass = conv_pass::forward;
  static constexpr op_traits traits{.name = "conv"};
  static constexpr bool has_static_kernels = true;
  static constexpr short_floats takes = short_floats::on_tensor_cores;

  conv() : convolving{{}, &settings::of} {}

  static constexpr axes shape(verdict& check, const axes& x, const axes& w, const std::same_as<axes> auto&... bias) {
    if (!check.numbers<conv_rank>(x.rank, w.rank) || !has_spatial_axes(check, x.rank)) return all_dynamic(w.rank);
    const convolution how = settings::read(check, w);
    axes y = axes_of(x[0], w[0]);
    for (int axis = 0; axis < how.window.rank; ++axis) {
      y.push_back(how.window.along[axis].positions(check, x[axis + 2], false));
    }
    check.sizes<conv_has_channels>(w[0], 1);
    check.sizes<conv_has_channels>(w[1], 1);
    if (!is_dynamic(w[0])) check.numbers<conv_groups>(w[0] % how.groups, 0);
    if (!is_dynamic(x[1])) check.numbers<conv_groups>(x[1] % how.groups, 0);
    check.sizes<conv_channels>(x[1], times(w[1], how.groups));
    ((check.numbers<conv_bias>(bias.rank, 1), check.sizes<conv_bias>(bias[0], w[0])), ...);
    return y;
  }

  template <class Backend, class Y, class X, class W, class... Bias>
  static void derive(const derivation& task) {
    derive_conv<Backend, X, W, Y, (sizeof...(Bias) > 0)>(task, pass, settings{});
  }

  static auto general() { return any_conv<pass, true>{{{}, &settings::of}}; }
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
