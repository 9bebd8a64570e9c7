#pragma once

#include "../../../dsl/core/rnn_options.hpp"

#include "../../../dsl/ops/norms/lrn.hpp"
#include "../../../dsl/ops/windows/conv.hpp"
#include "../../../dsl/ops/windows/pooling.hpp"
#include "tensor_descriptor.hpp"

namespace tenon {

namespace cudnn {

/// A 1-d convolution has a second spatial axis on which nothing happens. The legacy calls need equal padding.
struct convolution_descriptor {
  data_type type{};  ///< of the tensors, which decides the math type
  data_type compute_type{};
  integers padding_before{};
  integers padding_after{};
  integers stride{};
  integers dilation{};
  std::int64_t groups = 1;
  bool flip_kernel = false;

  friend constexpr bool operator==(const convolution_descriptor&, const convolution_descriptor&) = default;
};

enum class pooling_mode { maximum, average, average_excluding_padding, maximum_deterministic };

/// NaN is always passed on.
struct pooling_descriptor {
  pooling_mode mode{};
  integers window{};
  integers padding{};
  integers stride{};

  friend constexpr bool operator==(const pooling_descriptor&, const pooling_descriptor&) = default;
};

enum class activation_mode { sigmoid, relu, tanh, clipped_relu, elu, identity };

struct activation_descriptor {
  activation_mode mode{};
  double coefficient = 0;  ///< the ceiling of a clipped ReLU, or ELU's alpha
  bool propagates_nan = true;

  friend constexpr bool operator==(const activation_descriptor&, const activation_descriptor&) = default;
};

/// Across channels: y = x / (k + alpha / size * sum of x^2)^beta.
struct lrn_descriptor {
  std::int64_t size = 1;
  double alpha = 0;
  double beta = 0;
  double k = 0;

  friend constexpr bool operator==(const lrn_descriptor&, const lrn_descriptor&) = default;
};

enum class rnn_cell { relu, tanh, lstm, gru };

/// With both biases, as in PyTorch.
struct rnn_descriptor {
  data_type type{};
  data_type compute_type{};
  rnn_cell cell{};
  std::int64_t inputs = 0;
  std::int64_t hidden = 0;
  std::int64_t layers = 1;
  bool bidirectional = false;
  std::int64_t projected = 0;  ///< the size of an LSTM's projection, if it has one
  bool skips_input = false;
  bool padded = false;  ///< samples may have lengths of their own
  rnn_algorithm algorithm = rnn_algorithm::standard;

  friend constexpr bool operator==(const rnn_descriptor&, const rnn_descriptor&) = default;
};

}  // namespace cudnn

namespace detail {

TENON_DETAIL_RULE(pooling_options, ==, "pooling descriptor: cuDNN's pooling takes only window, stride and padding");
TENON_DETAIL_RULE(descriptor_not_negative, >=, "descriptor: no number in it may be negative");

TENON_DETAIL_RULE(lrn_size_high, <=, "lrn descriptor: cuDNN takes a size of at most 16");
TENON_DETAIL_RULE(rnn_sizes, >=, "rnn descriptor: the inputs, hidden units and layers must each be at least 1");

/// One field of each axis of a window, with at least two axes.
constexpr axes field_of(const sliding& window, int64_t slide::*field) {
  axes result;
  for (int axis = 0; axis < greater(window.rank, 2); ++axis) {
    result.push_back(axis < lesser(window.rank, max_spatial_rank) ? window.along[axis].*field : slide{}.*field);
  }
  return result;
}

template <class T>
constexpr cudnn::convolution_descriptor describe_convolution(const convolution& how) {
  return {cudnn::data_type_of<T>,
          cudnn::compute_type_of<T>,
          field_of(how.window, &slide::before),
          field_of(how.window, &slide::after),
          field_of(how.window, &slide::stride),
          field_of(how.window, &slide::dilation),
          how.groups,
          how.flip};
}

constexpr void check_legacy_numbers(verdict& check, std::initializer_list<axes> lists) {
  for (const axes& list : lists) {
    for (const int64_t number : list) {
      check.numbers<fits_32_bits>(number, largest_legacy_number);
      check.numbers<descriptor_not_negative>(number, 0);
    }
  }
}

template <class T, class Weights, class... Options>
struct checked_convolution {
  static constexpr auto both = [] {
    constexpr axes w = static_extents<Weights>;
    verdict check;
    if (!has_spatial_axes(check, w.rank)) return std::pair{cudnn::convolution_descriptor{}, check};
    const auto result = describe_convolution<T>(conv_settings<Options...>::read(check, w));
    if (w[0] != dynamic) check.numbers<conv_groups>(w[0] % result.groups, 0);
    check_legacy_numbers(check, {result.padding_after, result.stride, result.dilation, axes_of(result.groups)});
    return std::pair{result, check};
  }();
  static constexpr verdict outcome = both.second;
};

template <class Input, class... Options>
struct checked_pooling {
  static constexpr auto both = [] {
    verdict check;
    check.numbers<pooling_options>(option_set<Options...>::template unknown<window<1>, stride<1>, padding<0>>, 0);
    const sliding result =
        has_spatial_axes(check, Input::rank) ? pool_settings<Options...>::read(check, Input::rank) : sliding{};
    pool_settings<Options...>::shape(check, static_extents<Input>);
    check_legacy_numbers(check, {field_of(result, &slide::stride)});
    return std::pair{result, check};
  }();
  static constexpr verdict outcome = both.second;
};

}  // namespace detail

namespace cudnn {

/// For elements of type T and weights [K, C / groups, kernel...]. It takes the options of `conv`.
template <class T, class WeightShape, class... Options>
constexpr convolution_descriptor convolution_descriptor_of() {
  static_assert(!detail::option_set<Options...>::template has<padding_same> ||
                    detail::static_extents<WeightShape>.product(2, WeightShape::rank) != dynamic,
                "descriptor: padding_same needs a kernel of static extents");
  using checked = detail::checked_convolution<T, WeightShape, Options...>;
  detail::report<checked>();
  return checked::both.first;
}

/// For an input [N, C, spatial...]. It takes `window`, `stride` and `padding`.
template <pooling_mode Mode, class InputShape, class... Options>
constexpr pooling_descriptor pooling_descriptor_of() {
  using checked = detail::checked_pooling<InputShape, Options...>;
  detail::report<checked>();
  constexpr detail::sliding how = checked::both.first;
  return {Mode, detail::field_of(how, &detail::slide::size), detail::field_of(how, &detail::slide::before),
          detail::field_of(how, &detail::slide::stride)};
}

/// For an even size, cuDNN's window reaches further up and PyTorch's further down.
template <std::int64_t Size>
constexpr lrn_descriptor lrn_descriptor_of(const lrn_options& options = {}) {
  detail::expect<detail::lrn_size_low, Size, 1>();
  detail::expect<detail::lrn_size_high, Size, 16>();
  if (!(options.k >= 1e-5 && options.beta >= 0.01)) {
    detail::fail<data_error>({"lrn descriptor: cuDNN needs k of at least 1e-5 and beta of at least 0.01"});
  }
  return {Size, options.alpha, options.beta, options.k};
}

template <class T, rnn_cell Cell, std::int64_t Inputs, std::int64_t Hidden, std::int64_t Layers = 1,
          bool Bidirectional = false>
constexpr rnn_descriptor rnn_descriptor_of() {
  using detail::greater, detail::lesser;
  static_assert(!std::is_integral_v<T>, "rnn descriptor: it takes floating types");
  detail::expect<detail::rnn_sizes, lesser(lesser(Inputs, Hidden), Layers), 1>();
  detail::expect<detail::fits_32_bits, greater(greater(Inputs, Hidden), Layers), detail::largest_legacy_number>();
  return {data_type_of<T>, compute_type_of<T>, Cell, Inputs, Hidden, Layers, Bidirectional};
}

/// The extents of a convolution's output, by the rule of `conv`.
constexpr integers output_extents(const convolution_descriptor& conv, const tensor_descriptor& x,
                                  const filter_descriptor& w) {
  detail::verdict check;
  check.numbers<detail::conv_rank>(x.extents.rank, w.extents.rank);
  check.numbers<detail::option_numbers>(conv.stride.rank, x.extents.rank - 2);
  check.numbers<detail::conv_channels>(x.extents[1], w.extents[1] * conv.groups);
  integers y = detail::axes_of(x.extents[0], w.extents[0]);
  for (int axis = 0; axis < conv.stride.rank; ++axis) {
    const detail::slide along{w.extents[axis + 2], conv.stride[axis], conv.dilation[axis], conv.padding_before[axis],
                              conv.padding_after[axis]};
    y.push_back(along.positions(check, x.extents[axis + 2], false));
  }
  if (check.failed()) check.raise();
  return y;
}

constexpr integers output_extents(const pooling_descriptor& pool, const tensor_descriptor& x) {
  detail::verdict check;
  check.numbers<detail::option_numbers>(pool.window.rank, x.extents.rank - 2);
  integers y = x.extents;
  for (int axis = 0; axis < pool.window.rank; ++axis) {
    const detail::slide along{pool.window[axis], pool.stride[axis], 1, pool.padding[axis], pool.padding[axis]};
    y[axis + 2] = along.positions(check, x.extents[axis + 2], false);
  }
  if (check.failed()) check.raise();
  return y;
}

}  // namespace cudnn
}  // namespace tenon
