#pragma once

#include <limits>

#include "../algebra/matmul.hpp"
#include "../windows/conv.hpp"
#include "blocked.hpp"
#include "quantize.hpp"

namespace tenon {

/// The last argument of `int8_conv` and `int8_linear`.
struct int8_options {
  /// The element of the input that stands for 0. Padding holds it.
  int zero_point = 0;
  double side_scale = 1;
  /// The activation: the result is kept between these. `.low = 0` is ReLU.
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

namespace detail {

TENON_DETAIL_RULE(int8_factors, ==,
                  "int8: the scale and the bias must be vectors with one element for each output channel");
TENON_DETAIL_RULE(int8_side, ==, "int8: the side input must have the shape of the result");

namespace functor {

/// One number for each element.
struct every : floating_type {
  static constexpr const char* name = "fill";
  using has_no_slope = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V /*x*/) const {
    return V(number);
  }

  float number;
};

}  // namespace functor

/// How a side input or a result is stored. Integer sums are the result as it is before scale and bias.
enum class int8_form { none, int8, float32, sums };

template <class T>
inline constexpr int8_form int8_form_of = std::is_same_v<T, std::int8_t>    ? int8_form::int8
                                          : std::is_same_v<T, float>        ? int8_form::float32
                                          : std::is_same_v<T, std::int32_t> ? int8_form::sums
                                                                            : int8_form::none;

namespace op {

/// y from (x, w[, scale, bias[, side]]): a convolution or a linear layer on bytes, described by numbers alone, since
/// the planner makes these too.
struct int8_layer {
  static constexpr op_traits traits{};  // its node is named for what it does

  /// Images and filters are channels-last, and the rest is row-major.
  [[TENON_COLD]] TENON_LINKED void arrange(span<geometry> in, span<geometry> out) const {
    is_linear ? arranged<row_major>::arrange(in, out) : arranged<channels_last>::arrange(in, out);
  }

  /// An input or a result as [N, C, D, H, W]. The rows of a linear layer are the pixels of one image.
  [[nodiscard, TENON_COLD]] TENON_LINKED geometry as_image(const geometry& x) const {
    if (!is_linear) return with_three_spatial_axes(x);
    return laid_out<channels_last>(axes_of(1, x.extents[x.rank() - 1], 1, 1, x.extents.product(0, x.rank() - 1)));
  }

  convolution how;
  bool is_linear = false;
  bool is_unsigned = false;
  int8_form side = int8_form::none;
  int8_form result = int8_form::float32;
  int8_options options{};
  bool is_never_negative = false;  ///< its input, which is `int8_t` with a zero point of 0
};

template <bool IsLinear>
struct any_int8_product {
  static constexpr size_t typed_inputs = 0;

  convolution (*settings_for)(const axes& weight);
  int8_form result;
  int8_options options;
};

template <int Lanes>
struct any_int8_blocks {
  static constexpr size_t typed_inputs = 0;

  convolution (*settings_for)(const axes& weight);
  double scale;
  int8_options options;
};

/// `Plain` is the floating op whose shape rule this has.
template <class Result, class Plain>
struct int8_product : op_defaults {
  static constexpr bool is_linear = std::is_same_v<Plain, linear>;
  static constexpr op_traits traits{.name = is_linear ? "int8_linear" : "int8_conv", .no_gradient = ~std::uint64_t{0}};
  static constexpr bool ignores_shapes = true;
  template <class...>
  using result = Result;

  static constexpr axes shape(verdict& check, const axes& x, const axes& w) { return Plain::shape(check, x, w); }

  static constexpr axes shape(verdict& check, const axes& x, const axes& w, const axes& scale, const axes& bias,
                              const std::same_as<axes> auto&... side) {
    const axes y = Plain::shape(check, x, w);
    for (const axes& each : {scale, bias}) {
      check.numbers<int8_factors>(each.rank, 1);
      check.sizes<int8_factors>(each[0], w[0]);
    }
    (check.numbers<int8_side>(side.rank, y.rank), ...);
    for (int axis = 0; axis < y.rank; ++axis) (check.sizes<int8_side>(side[axis], y[axis]), ...);
    return y;
  }

  [[nodiscard]] any_int8_product<is_linear> general() const {
    any_int8_product<is_linear> made{nullptr, int8_form_of<Result>, options};
    if constexpr (!is_linear) made.settings_for = &Plain::settings::of;
    return made;
  }

  int8_options options;
};

/// y from (x, w, bias[, side]), all but the bias in blocks, with one scale for all channels. Only a backend that
/// `takes_blocks` gets it.
template <int Lanes, class Plain>
struct int8_blocks : op_defaults {
  static constexpr op_traits traits{.name = "int8_conv", .no_gradient = ~std::uint64_t{0}};
  static constexpr bool ignores_shapes = true;

  static constexpr axes shape(verdict& check, const axes& x, const axes& w, const axes& bias,
                              const std::same_as<axes> auto&... side) {
    using join = join_channels;
    const axes y = int8_product<std::int8_t, Plain>::shape(check, join::joined(x), join::joined(w), bias, bias,
                                                           join::joined(side)...);
    return split_channels<Lanes>::shape(check, y);
  }

  /// cuDNN's call has no zero point, no groups, dilation or uneven padding, and no activation but ReLU.
  static bool takes(const int8_options& given, const convolution& how) {
    bool even = true;
    for (const slide& along : how.window.along) even &= along.before == along.after;
    return even && how.groups == 1 && !how.flip && !how.window.is_dilated() && how.window.rank == 2 &&
           given.zero_point == 0 && (given.low == 0 || given.low == int8_options{}.low) &&
           given.high == int8_options{}.high;
  }

  [[nodiscard]] auto general() const { return any_int8_blocks<Lanes>{&Plain::settings::of, scale, options}; }

  double scale;
  int8_options options;
};

}  // namespace op

template <class Result, class X, class W, class... Rest>
inline constexpr bool suits_int8 = Byte<X>&& std::is_same_v<W, std::int8_t>&& std::is_same_v<Result, std::int32_t>;
template <class Result, class X, class W, class Scale, class Bias, class... Side>
inline constexpr bool suits_int8<Result, X, W, Scale, Bias, Side...> =
    suits_int8<std::int32_t, X, W>&& std::is_same_v<Scale, float>&& std::is_same_v<Bias, float> &&
    ((std::is_same_v<Side, std::int8_t> || std::is_same_v<Side, float>)&&...) &&
    (std::is_same_v<Result, std::int8_t> || std::is_same_v<Result, float>);

/// Bytes come out in blocks if they went in so.
template <class Result, class Plain, class X, class... Rest>
auto apply_int8(const int8_options& options, const X& x, const Rest&... rest) {
  expect_no_training<X, Rest...>();
  static_assert(suits_int8<Result, element_t<X>, element_t<Rest>...>,
                "int8: the input is int8 or uint8, the weight int8, scale and bias float, and the side input and the "
                "result int8 or float; without scale and bias the result is int32");
  if constexpr (Byte<element_t<X>>) check_zero_point<element_t<X>>(options.zero_point);
  if (!(options.low <= options.high)) fail<data_error>({"int8: low must be at most high"});
  if constexpr (Blocked<X> && Convolution<Plain> && std::is_same_v<Result, std::int8_t>) {
    return in_blocks<X::lanes>(apply(op::int8_product<Result, Plain>{{}, options}, x, rest...));
  } else {
    return apply(op::int8_product<Result, Plain>{{}, options}, x, rest...);
  }
}

/// With one scale for all channels, which is all that cuDNN's call over blocks has.
template <class Result, class Plain, class X, class Weight, class Bias, class... Side>
auto apply_int8_alike(const int8_options& options, const X& x, const Weight& w, double scale, const Bias& bias,
                      const Side&... side) {
  const auto plain =
      apply_int8<Result, Plain>(options, x, w, map(functor::every{{}, static_cast<float>(scale)}, bias), bias, side...);
  using direct = op::int8_blocks<block_size<X>, Plain>;
  using where_to = context_t<decltype(plain)>;
  if constexpr (Blocked<decltype(plain)> && std::is_same_v<element_t<X>, std::int8_t> &&
                block_size<Weight> == block_size<X> &&
                ((block_size<Side> == block_size<X> && std::is_same_v<element_t<Side>, std::int8_t>)&&...) &&
                backend_traits<typename where_to::backend_type>::takes_blocks) {
    using result = value_like<where_to, decltype(plain.blocks())>;
    if constexpr (!std::remove_cvref_t<decltype(plain.blocks())>::valid) {
      return plain;
    } else if (direct::takes(options, Plain::settings::of(padded_with({}, rank_of<Weight>, 1))) &&
               !Plain::settings::given::template has<padding_same>) {
      return as_blocked(result(apply(direct{{}, scale, options}, x.blocks(), w.blocks(), bias, side.blocks()...)));
    } else {
      return as_blocked(result(plain.blocks()));
    }
  } else {
    return plain;
  }
}

}  // namespace detail

/// The sums of `conv(x - zero_point, weight)` in 32 bits. `Result` is `int32_t`.
template <Element Result, class... Options>
auto int8_conv(const Expression auto& x, const Expression auto& weight, const int8_options& options = {}) {
  return detail::apply_int8<Result, detail::op::conv<Options...>>(options, x, weight);
}

/// scale * those sums + bias, kept between `low` and `high`, as `float` or rounded to `int8_t` as by `quantize`.
template <Element Result, class... Options>
auto int8_conv(const Expression auto& x, const Expression auto& weight, const Expression auto& scale,
               const Expression auto& bias, const int8_options& options = {}) {
  return detail::apply_int8<Result, detail::op::conv<Options...>>(options, x, weight, scale, bias);
}

/// Likewise with side_scale * side added to the bias.
template <Element Result, class... Options>
auto int8_conv(const Expression auto& x, const Expression auto& weight, const Expression auto& scale,
               const Expression auto& bias, const Expression auto& side, const int8_options& options = {}) {
  return detail::apply_int8<Result, detail::op::conv<Options...>>(options, x, weight, scale, bias, side);
}

// The last two with one scale for all channels.

template <Element Result, class... Options>
auto int8_conv(const Expression auto& x, const Expression auto& weight, double scale, const Expression auto& bias,
               const int8_options& options = {}) {
  return detail::apply_int8_alike<Result, detail::op::conv<Options...>>(options, x, weight, scale, bias);
}

template <Element Result, class... Options>
auto int8_conv(const Expression auto& x, const Expression auto& weight, double scale, const Expression auto& bias,
               const Expression auto& side, const int8_options& options = {}) {
  return detail::apply_int8_alike<Result, detail::op::conv<Options...>>(options, x, weight, scale, bias, side);
}

// The first three for `linear`.

template <Element Result>
auto int8_linear(const Expression auto& x, const Expression auto& weight, const int8_options& options = {}) {
  return detail::apply_int8<Result, detail::op::linear>(options, x, weight);
}

template <Element Result>
auto int8_linear(const Expression auto& x, const Expression auto& weight, const Expression auto& scale,
                 const Expression auto& bias, const int8_options& options = {}) {
  return detail::apply_int8<Result, detail::op::linear>(options, x, weight, scale, bias);
}

template <Element Result>
auto int8_linear(const Expression auto& x, const Expression auto& weight, const Expression auto& scale,
                 const Expression auto& bias, const Expression auto& side, const int8_options& options = {}) {
  return detail::apply_int8<Result, detail::op::linear>(options, x, weight, scale, bias, side);
}

}  // namespace tenon
