#pragma once

#include "../descriptors/op_descriptors.hpp"

namespace tenon {
namespace cudnn {

/// What some versions of cuDNN lack.
enum class feature {
  rnn,
  dilation,
  fused_convolution,
  int8,
  elu,
  deterministic_pooling,
  tensor_cores,
  uint8,
  identity_activation,
  int8x32,
  graph_api,
  bfloat16,
  wide_integers,
  fused_attention,
};

}  // namespace cudnn

namespace detail {

// Versions are compared as 100 * major + minor.
TENON_DETAIL_RULE(needs_rnn, >=, "cuDNN: recurrent layers need version 5 or later");
TENON_DETAIL_RULE(needs_dilation, >=, "cuDNN: dilation needs version 6 or later");
TENON_DETAIL_RULE(needs_fusion, >=, "cuDNN: fused convolution, bias and activation needs version 6 or later");
TENON_DETAIL_RULE(needs_int8, >=, "cuDNN: int8, int32 and NCHW_VECT_C need version 6 or later");
TENON_DETAIL_RULE(needs_elu, >=, "cuDNN: ELU needs version 6 or later");
TENON_DETAIL_RULE(needs_deterministic_pooling, >=, "cuDNN: deterministic max pooling needs version 6 or later");
TENON_DETAIL_RULE(needs_tensor_cores, >=, "cuDNN: tensor cores need version 7 or later");
TENON_DETAIL_RULE(needs_uint8, >=, "cuDNN: uint8 needs version 7.1 or later");
TENON_DETAIL_RULE(needs_identity, >=, "cuDNN: the identity activation needs version 7.1 or later");
TENON_DETAIL_RULE(needs_int8x32, >=, "cuDNN: int8 in blocks of 32 needs version 7.6 or later");
TENON_DETAIL_RULE(needs_graph_api, >=, "cuDNN: the graph API needs version 8.9 or later");
TENON_DETAIL_RULE(needs_bfloat16, >=, "cuDNN: bfloat16 needs version 8.1 or later");
TENON_DETAIL_RULE(needs_wide_integers, >=, "cuDNN: int64 and bool need version 8.9 or later");
TENON_DETAIL_RULE(needs_fused_attention, >=, "cuDNN: fused attention needs version 9.10 or later");
TENON_DETAIL_RULE(
    needs_native_groups, >=,
    "cuDNN: groups in a convolution descriptor need version 7 or later; conv loops over them before that");
TENON_DETAIL_RULE(needs_persistent_rnn, >=, "cuDNN: the persistent recurrent algorithms need version 6 or later");
TENON_DETAIL_RULE(needs_small_persistent_rnn, >=, "cuDNN: persistent_static_small needs version 8.2 or later");
TENON_DETAIL_RULE(needs_projection, >=, "cuDNN: an LSTM's projection needs version 7.1 or later");
TENON_DETAIL_RULE(needs_bfloat16_rnn, >=, "cuDNN: a recurrent layer in bfloat16 needs version 9 or later");
TENON_DETAIL_RULE(descriptor_ranks, ==, "descriptor: its lists must all have one number for each axis");
TENON_DETAIL_RULE(blocked_strides, ==, "descriptor: blocked channels must be packed");
TENON_DETAIL_RULE(equal_padding, ==, "descriptor: cuDNN's legacy calls take the same padding on both sides");

constexpr bool demand(verdict& check, int version, cudnn::feature wanted) {
  using cudnn::feature;
  switch (wanted) {
    case feature::rnn:
      return check.numbers<needs_rnn>(version, 500);
    case feature::dilation:
      return check.numbers<needs_dilation>(version, 600);
    case feature::fused_convolution:
      return check.numbers<needs_fusion>(version, 600);
    case feature::int8:
      return check.numbers<needs_int8>(version, 600);
    case feature::elu:
      return check.numbers<needs_elu>(version, 600);
    case feature::deterministic_pooling:
      return check.numbers<needs_deterministic_pooling>(version, 600);
    case feature::tensor_cores:
      return check.numbers<needs_tensor_cores>(version, 700);
    case feature::uint8:
      return check.numbers<needs_uint8>(version, 701);
    case feature::identity_activation:
      return check.numbers<needs_identity>(version, 701);
    case feature::int8x32:
      return check.numbers<needs_int8x32>(version, 706);
    case feature::graph_api:
      return check.numbers<needs_graph_api>(version, 809);
    case feature::bfloat16:
      return check.numbers<needs_bfloat16>(version, 801);
    case feature::wide_integers:
      return check.numbers<needs_wide_integers>(version, 809);
    case feature::fused_attention:
      return check.numbers<needs_fused_attention>(version, 910);
  }
  return false;
}

constexpr void demand(verdict& check, int version, cudnn::data_type type) {
  using cudnn::data_type, cudnn::feature;
  if (type == data_type::int8 || type == data_type::int32 || type == data_type::int8x4) {
    demand(check, version, feature::int8);
  }
  if (type == data_type::uint8 || type == data_type::uint8x4) demand(check, version, feature::uint8);
  if (type == data_type::int8x32) demand(check, version, feature::int8x32);
  if (type == data_type::bfloat16) demand(check, version, feature::bfloat16);
  if (type == data_type::int64 || type == data_type::boolean) demand(check, version, feature::wide_integers);
}

constexpr void check_ranks(verdict& check, std::initializer_list<axes> lists) {
  for (const axes& list : lists) check.numbers<descriptor_ranks>(list.rank, lists.begin()->rank);
}

// What a version's legacy calls need in order to take each descriptor whole.

constexpr void demand(verdict& check, int version, const cudnn::filter_descriptor& filter) {
  check = check.failed() ? check : check_legacy_extents(filter.extents, 1);
  check_legacy_numbers(check, {filter.extents});
  demand(check, version, filter.type);
}

constexpr void demand(verdict& check, int version, const cudnn::tensor_descriptor& tensor) {
  demand(check, version, cudnn::filter_descriptor{tensor.type, tensor.format, tensor.extents});
  check_legacy_numbers(check, {tensor.strides});
  check_ranks(check, {tensor.extents, tensor.strides});
  if (check.failed() || tensor.format != cudnn::tensor_format::nchw_vect_c) return;
  const axes packed_strides =
      describe_tensor(tensor.type, tensor.format, tensor.extents, tensor.type == cudnn::data_type::int8x32 ? 32 : 4)
          .strides;
  for (int axis = 0; axis < tensor.strides.rank; ++axis) {
    check.numbers<blocked_strides>(tensor.strides[axis], packed_strides[axis]);
  }
}

constexpr void demand(verdict& check, int version, const cudnn::convolution_descriptor& conv) {
  demand(check, version, conv.type);
  demand(check, version, conv.compute_type);
  check_ranks(check, {conv.stride, conv.padding_before, conv.padding_after, conv.dilation});
  check_legacy_numbers(check, {conv.padding_before, conv.stride, conv.dilation, axes_of(conv.groups)});
  for (int axis = 0; axis < conv.stride.rank; ++axis) {
    if (conv.dilation[axis] != 1) demand(check, version, cudnn::feature::dilation);
    check.numbers<equal_padding>(conv.padding_before[axis], conv.padding_after[axis]);
  }
  if (conv.groups != 1) check.numbers<needs_native_groups>(version, 700);
}

constexpr void demand(verdict& check, int version, const cudnn::pooling_descriptor& pool) {
  check_legacy_numbers(check, {pool.window, pool.padding, pool.stride});
  check_ranks(check, {pool.window, pool.padding, pool.stride});
  if (pool.mode == cudnn::pooling_mode::maximum_deterministic) {
    demand(check, version, cudnn::feature::deterministic_pooling);
  }
}

constexpr void demand(verdict& check, int version, const cudnn::activation_descriptor& activation) {
  if (activation.mode == cudnn::activation_mode::elu) demand(check, version, cudnn::feature::elu);
  if (activation.mode == cudnn::activation_mode::identity) demand(check, version, cudnn::feature::identity_activation);
}

constexpr void demand(verdict& check, int /*version*/, const cudnn::lrn_descriptor& lrn) {
  check.numbers<lrn_size_low>(lrn.size, 1);
  check.numbers<lrn_size_high>(lrn.size, 16);
}

constexpr void demand(verdict& check, int version, const cudnn::rnn_descriptor& rnn) {
  demand(check, version, cudnn::feature::rnn);
  if (rnn.type == cudnn::data_type::bfloat16) check.numbers<needs_bfloat16_rnn>(version, 900);
  if (rnn.algorithm != cudnn::rnn_algorithm::standard) check.numbers<needs_persistent_rnn>(version, 600);
  if (rnn.algorithm == cudnn::rnn_algorithm::persistent_static_small) {
    check.numbers<needs_small_persistent_rnn>(version, 802);
  }
  if (rnn.projected > 0) check.numbers<needs_projection>(version, 701);
  demand(check, version, rnn.type);
  check_legacy_numbers(check, {axes_of(rnn.inputs, rnn.hidden, rnn.layers)});
}

template <class Wanted>
constexpr verdict verdict_on(int version, const Wanted& wanted) {
  verdict check;
  demand(check, version, wanted);
  return check;
}

template <int Version, cudnn::feature Wanted>
struct feature_check {
  static constexpr verdict outcome = verdict_on(Version, Wanted);
};

template <int Version, const auto& Descriptor>
struct descriptor_check {
  static constexpr verdict outcome = verdict_on(Version, Descriptor);
};

}  // namespace detail
}  // namespace tenon
