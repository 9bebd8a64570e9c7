#pragma once

#include <cmath>

#include "../legacy/algorithms.hpp"
#include "features.hpp"
#include "known_faults.hpp"

namespace tenon::cudnn {

/// With cuDNN's numbers.
enum class math_type { standard, tensor_op, tensor_op_with_conversion, fma };

enum class rnn_interface { none, v5, v6, v8 };

/// How a ranking of the legacy algorithms is asked for.
enum class algorithm_query { best_within_limit, ranked_v7 };

/// All that differs between versions of cuDNN. It needs no cuDNN header; `header_traits` is the instance for the one in
/// use.
template <int Major, int Minor>
struct version_traits {
  static_assert(Major >= 4, "cuDNN: Tenon needs version 4 or later");

  static constexpr int major_version = Major;
  static constexpr int minor_version = Minor;
  static constexpr int number = 100 * Major + Minor;

  /// Whether the version has a feature, or can take a descriptor whole.
  template <class Wanted>
  static constexpr bool has(const Wanted& wanted) {
    return !detail::verdict_on(number, wanted).failed();
  }

  /// Stops the build, naming the version needed, unless this one has the feature.
  template <feature Wanted>
  static constexpr void require() {
    detail::report<detail::feature_check<number, Wanted>>();
  }

  /// Likewise for all that a `static constexpr` descriptor asks of the legacy calls.
  template <const auto& Descriptor>
  static constexpr void require_support() {
    detail::report<detail::descriptor_check<number, Descriptor>>();
  }

  /// Whether code built against this version's header can run on a library.
  static constexpr bool runs_on(const version& library) {
    return library.major == Major && (Major >= 7 ? library.minor >= Minor : library.minor == Minor);
  }

  /// Faults go by the libraries that are loaded, which may be newer than the header, and by the GPU.
  static constexpr bool has_fault(detail::fault wanted, const detail::installation& installed) {
    return detail::has_fault(wanted, installed);
  }

  // In 4, the plain names take no filter format, no NaN option and a bare activation mode, which has no ceiling. The
  // full signatures are there too, with the suffix _v4, and Tenon calls those.
  static constexpr bool filter_takes_format = Major >= 5;
  static constexpr bool pooling_takes_nan_option = Major >= 5;
  static constexpr bool activation_takes_descriptor = Major >= 5;
  /// AddTensor and the backward convolutions.
  static constexpr bool has_v3_names = Major < 5;
  /// Of the 2-d setter. Tenon calls the N-d one, which always has it.
  static constexpr bool conv2d_takes_compute_type = Major >= 6;
  static constexpr bool has_get_property = Major >= 6;
  /// Otherwise a convolution is a loop over its groups.
  static constexpr bool has_native_groups = Major >= 7;
  static constexpr bool has_math_type = Major >= 7;
  static constexpr bool has_tf32 = Major >= 8;
  static constexpr bool has_status_categories = Major >= 9;
  static constexpr bool has_last_error_message = Major >= 9;
  /// Earlier versions have few backward algorithms, or none, for channels-last data.
  static constexpr bool prefers_channels_last = Major >= 8;
  static constexpr conv_path default_conv_path = Major >= 9 ? conv_path::graph : conv_path::legacy;
  static constexpr algorithm_query legacy_query =
      Major >= 7 ? algorithm_query::ranked_v7 : algorithm_query::best_within_limit;
  static constexpr rnn_interface rnn = Major >= 8   ? rnn_interface::v8
                                       : Major >= 6 ? rnn_interface::v6
                                       : Major == 5 ? rnn_interface::v5
                                                    : rnn_interface::none;

  static constexpr bool has_rnn_projection = number >= 701;
  /// Longer sequences are refused by cuDNN.
  static constexpr std::int64_t most_rnn_steps = 65535;

  static constexpr bool batch_norm_keeps_inverse_variance = Major < 5;
  /// The Ex calls, whose persistent mode is the only quick batch norm over channels-last data.
  static constexpr bool has_persistent_batch_norm = number >= 706;
  static constexpr double batch_norm_least_epsilon = number >= 706 ? 0 : 1e-5;

  /// What batch norm's running statistic holds for a variance.
  static double batch_norm_statistic(double variance, double epsilon) {
    return batch_norm_keeps_inverse_variance ? 1 / std::sqrt(variance + epsilon) : variance;
  }

  /// From 8, the standard math type rounds `float` to TF32, so exact arithmetic must be asked for.
  static constexpr math_type math_for(data_type type, bool tf32) {
    if (type == data_type::float32) return has_tf32 && !tf32 ? math_type::fma : math_type::standard;
    const bool tensor_op = type == data_type::float16 || type == data_type::bfloat16 || type == data_type::int8x32;
    return tensor_op && has_math_type ? math_type::tensor_op : math_type::standard;
  }

  /// From 9 a status has a sub-code, which must be dropped before it is compared.
  static constexpr int status_category(int status) { return has_status_categories ? status / 1000 * 1000 : status; }

  // Without those that were never implemented and those known to be bad.
  static constexpr auto forward_algorithms = detail::sound_algorithms<forward_algorithm>(number);
  static constexpr auto backward_data_algorithms = detail::sound_algorithms<backward_data_algorithm>(number);
  static constexpr auto backward_filter_algorithms = detail::sound_algorithms<backward_filter_algorithm>(number);
};

}  // namespace tenon::cudnn
