#pragma once

#include "../../../dsl/core/shape.hpp"
#include "data_type.hpp"

namespace tenon {
namespace cudnn {

/// One integer for each axis: it has `rank` and `[]`, and compares equal to `extents{...}` and `strides{...}`.
using integers = detail::axes;

/// Where axes of extent 1 are added to make four. cuDNN takes axis 0 for the batch and axis 1 for the channels.
enum class pad {
  trailing,  ///< for convolution, pooling, softmax, LRN and batch norm: [N, C, L] is [N, C, L, 1]
  leading,   ///< for broadcasting: [H, W] is [1, 1, H, W]
};

/// Extents are listed N, C, spatial whatever the format. With `nchw_vect_c` the strides count blocks.
struct tensor_descriptor {
  data_type type{};
  tensor_format format{};
  integers extents{};
  integers strides{};

  friend constexpr bool operator==(const tensor_descriptor&, const tensor_descriptor&) = default;
};

/// Extents are listed K, C / groups, kernel.
struct filter_descriptor {
  data_type type{};
  tensor_format format{};
  integers extents{};

  friend constexpr bool operator==(const filter_descriptor&, const filter_descriptor&) = default;
};

}  // namespace cudnn

namespace detail {

TENON_DETAIL_RULE(fits_32_bits, <=,
                  "descriptor: cuDNN's legacy calls keep extents, strides and element counts in 32 bits");
TENON_DETAIL_RULE(descriptor_not_empty, >=, "descriptor: cuDNN takes no extent of 0; skip empty tensors");
TENON_DETAIL_RULE(whole_blocks, ==, "descriptor: dividing the channels into the blocks must leave no remainder");
TENON_DETAIL_RULE(has_channel_axis, >=, "descriptor: the shape is [N, C, ...], with at least 2 axes");

inline constexpr int64_t largest_legacy_number = std::numeric_limits<std::int32_t>::max();
inline constexpr int least_descriptor_rank = 4;

/// A packed tensor, padded at the end. Its numbers may be too large for the legacy calls.
constexpr cudnn::tensor_descriptor describe_tensor(cudnn::data_type type, cudnn::tensor_format format,
                                                   const axes& sizes, int lanes = 1) {
  const axes extents = padded_with(sizes, least_descriptor_rank, 1);
  axes stored = extents;
  stored[1] /= lanes;
  return {
      type, format, extents,
      (format == cudnn::tensor_format::nhwc ? laid_out<channels_last>(stored) : laid_out<row_major>(stored)).strides};
}

/// A dynamic extent counts as 1, the least that it can be.
constexpr verdict check_legacy_extents(const axes& sizes, int lanes) {
  verdict check;
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size == dynamic) continue;
    if (!check.numbers<descriptor_not_empty>(size, 1) || !check.numbers<fits_32_bits>(size, largest_legacy_number)) {
      break;
    }
    if (!check.numbers<fits_32_bits>(count *= size, largest_legacy_number)) break;
  }
  if (lanes > 1 && check.numbers<has_channel_axis>(sizes.rank, 2) && sizes[1] != dynamic) {
    check.numbers<whole_blocks>(sizes[1] % lanes, 0);
  }
  return check;
}

template <class Shape, int Lanes>
struct legacy_shape {
  static constexpr verdict outcome = check_legacy_extents(static_extents<Shape>, Lanes);
};

/// All extents, checked by the compiler where it can and else here.
template <class Shape, int Lanes = 1>
constexpr axes legacy_extents(const axes& given) {
  report<legacy_shape<Shape, Lanes>>();
  if (legacy_shape<Shape, Lanes>::outcome.failed()) return padded_with({}, Shape::rank, Lanes);
  const axes sizes = complete_extents(static_extents<Shape>, given);
  const verdict check = check_legacy_extents(sizes, Lanes);
  if (check.failed()) check.raise({" (given ", sizes, ")"});
  return sizes;
}

}  // namespace detail

namespace cudnn {

/// The descriptor of a packed tensor, with at least `Rank` axes. `sizes` gives the dynamic extents, if there are any.
template <class T, class Shape, class Layout = row_major, pad Side = pad::trailing, int Rank = 4>
constexpr tensor_descriptor tensor_descriptor_of(const extents& sizes = extents{}) {
  static_assert(Rank >= detail::least_descriptor_rank && Rank <= detail::max_rank,
                "descriptor: it is padded to between 4 and 8 axes");
  constexpr int lanes = detail::block_lanes<Layout>;
  constexpr int added = Side == pad::leading ? static_cast<int>(detail::greater(Rank - Shape::rank, 0)) : 0;
  static_assert(lanes == 1 || added == 0, "descriptor: leading axes would move the blocked channels away from axis 1");
  const integers own = detail::legacy_extents<Shape, lanes>(sizes);
  const tensor_descriptor trailing =
      detail::describe_tensor(data_type_of<T, Layout>, format_of<Layout>, detail::padded_with(own, Rank, 1), lanes);
  if (added == 0) return trailing;
  const bool as_rows = std::is_same_v<Layout, row_major> || Shape::rank < 3;
  tensor_descriptor leading{trailing.type, as_rows ? tensor_format::nchw : tensor_format::strided,
                            detail::padded_with({}, added, 1), detail::padded_with({}, added, own.product())};
  for (int axis = 0; axis < own.rank; ++axis) {
    leading.extents.push_back(own[axis]);
    leading.strides.push_back(trailing.strides[axis]);
  }
  return leading;
}

/// The descriptor of weights [K, C / groups, kernel...].
template <class T, class Shape, class Layout = row_major>
constexpr filter_descriptor filter_descriptor_of(const extents& sizes = extents{}) {
  detail::expect<detail::has_channel_axis, Shape::rank, 2>();
  const tensor_descriptor weights = tensor_descriptor_of<T, Shape, Layout>(sizes);
  return {weights.type, weights.format, weights.extents};
}

/// One number for each channel of data of this shape: [1, C, 1, 1] or [1, C, 1, 1, 1]. Beside 8-bit data it is `float`.
/// `sizes` is needed only if the channels are dynamic.
template <class T, class DataShape>
constexpr tensor_descriptor bias_descriptor_of(const extents& sizes = extents{}) {
  detail::expect<detail::has_channel_axis, DataShape::rank, 2>();
  constexpr integers declared = detail::static_extents<DataShape>;
  constexpr std::int64_t known = DataShape::rank < 2 ? 1 : declared[1];
  const integers channels =
      known == dynamic ? detail::axes_of(1, detail::complete_extents(declared, sizes)[1]) : integers{};
  return detail::describe_tensor(
      detail::is_quantised(data_type_of<T>) ? data_type::float32 : data_type_of<T>, tensor_format::nchw,
      detail::padded_with(detail::legacy_extents<shape<1, known>>(channels), DataShape::rank, 1));
}

/// Batch norm's scale, bias and statistics for data of this shape. They are `float` unless the data is `double`.
template <class T, class DataShape>
constexpr tensor_descriptor batch_norm_descriptor_of(const extents& sizes = extents{}) {
  return bias_descriptor_of<scalar_type_of<T>, DataShape>(sizes);
}

}  // namespace cudnn
}  // namespace tenon
