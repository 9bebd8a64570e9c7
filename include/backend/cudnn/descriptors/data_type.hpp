#pragma once

#include "../../../dsl/core/layout.hpp"
#include "../../../dsl/core/short_float.hpp"

namespace tenon {
namespace cudnn {

// Enumerators have cuDNN's numbers, which are the same in every version that has them.

enum class data_type {
  float32,
  float64,
  float16,
  int8,
  int32,
  int8x4,
  uint8,
  uint8x4,
  int8x32,
  bfloat16,
  int64,
  boolean
};

enum class tensor_format {
  nchw,
  nhwc,
  nchw_vect_c,
  strided,  ///< none of cuDNN's: only the strides tell
};

}  // namespace cudnn

namespace detail {

template <class Layout>
inline constexpr int block_lanes = 1;
template <int Lanes>
inline constexpr int block_lanes<channels_blocked<Lanes>> = Lanes;

template <class T, int Lanes>
constexpr cudnn::data_type find_data_type() {
  using type = cudnn::data_type;
  static_assert(Lanes == 1 || (std::is_same_v<T, std::int8_t> && (Lanes == 4 || Lanes == 32)) ||
                    (std::is_same_v<T, std::uint8_t> && Lanes == 4),
                "descriptor: channels_blocked takes int8 in blocks of 4 or 32, or uint8 in blocks of 4");
  if constexpr (std::is_same_v<T, std::int8_t>) {
    return Lanes == 1 ? type::int8 : Lanes == 4 ? type::int8x4 : type::int8x32;
  } else if constexpr (std::is_same_v<T, std::uint8_t>) {
    return Lanes == 1 ? type::uint8 : type::uint8x4;
  } else if constexpr (std::is_same_v<T, tenon::float16>) {
    return type::float16;
  } else if constexpr (std::is_same_v<T, tenon::bfloat16>) {
    return type::bfloat16;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return std::is_same_v<T, float> ? type::float32 : type::float64;
  } else if constexpr (std::is_same_v<T, std::int32_t> || std::is_same_v<T, std::int64_t>) {
    return sizeof(T) == 4 ? type::int32 : type::int64;
  } else {
    static_assert(std::is_same_v<T, bool>, "descriptor: cuDNN has no data type for this element type");
    return type::boolean;
  }
}

constexpr bool is_quantised(cudnn::data_type type) {
  return type == cudnn::data_type::int8 || (type >= cudnn::data_type::int8x4 && type <= cudnn::data_type::int8x32);
}

/// Of one number, not of a block of them.
constexpr int size_of(cudnn::data_type type) {
  constexpr int sizes[] = {4, 8, 2, 1, 4, 1, 1, 1, 1, 2, 8, 1};
  return sizes[static_cast<int>(type)];
}

constexpr const char* name_of(cudnn::data_type type) {
  constexpr const char* names[] = {"float32", "float64", "float16", "int8",     "int32", "int8x4",
                                   "uint8",   "uint8x4", "int8x32", "bfloat16", "int64", "boolean"};
  return names[static_cast<int>(type)];
}

constexpr const char* name_of(cudnn::tensor_format format) {
  constexpr const char* names[] = {"nchw", "nhwc", "nchw_vect_c", "strided"};
  return names[static_cast<int>(format)];
}

}  // namespace detail

namespace cudnn {

template <class T, class Layout = row_major>
inline constexpr data_type data_type_of = detail::find_data_type<T, detail::block_lanes<Layout>>();

/// What sums of products are kept in: 16-bit types accumulate in `float`, and 8-bit ones in 32 bits.
template <class T>
inline constexpr data_type compute_type_of = std::is_same_v<T, double> ? data_type::float64
                                             : std::is_integral_v<T>   ? data_type::int32
                                                                       : data_type::float32;

/// The type of alpha and beta. cuDNN takes them as `void*`, so a wrong one would go unnoticed.
template <class T>
using scalar_type_of = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class Layout>
inline constexpr tensor_format format_of = std::is_same_v<Layout, channels_last> ? tensor_format::nhwc
                                           : std::is_same_v<Layout, row_major>   ? tensor_format::nchw
                                                                                 : tensor_format::nchw_vect_c;

}  // namespace cudnn
}  // namespace tenon
