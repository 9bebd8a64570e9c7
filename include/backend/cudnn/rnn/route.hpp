#pragma once

#include "../../../dsl/ops/sequences/recurrent_stack.hpp"

// Which recurrent layers take Tenon's own kernel; see recurrence.hpp. That is settled while they are recorded.
namespace tenon::detail {
namespace gpu::on_chip {

inline constexpr int block_units = 32;
inline constexpr int most_units = 8 * block_units;  ///< a cluster has at most eight blocks

/// Whether the device has clusters of blocks, and the kernels were compiled for them.
bool has_clusters(const location& where);

}  // namespace gpu::on_chip

template <>
struct recurrent_route<backend::cudnn_t> {
  static constexpr bool whole_stacks = true;

  template <class T>
  static constexpr bool has_recurrence(const stack_settings& settings) {
    return ShortFloat<T> && settings.projected == 0 && settings.hidden % gpu::on_chip::block_units == 0 &&
           settings.hidden <= gpu::on_chip::most_units;
  }

  static bool prefers_recurrence(bool has_it, const program_options& options, const location& where) {
    const bool pinned = options.rnn == cudnn::rnn_algorithm::on_chip;
    const bool chosen =
        (pinned || options.rnn == cudnn::rnn_algorithm::automatic) && has_it && gpu::on_chip::has_clusters(where);
    if (pinned && !chosen) {
      fail<device_error>(
          {"the recurrent algorithm on_chip is pinned, but can't run this layer: ",
           has_it ? "it needs a GPU of compute capability 9.0 or more, and code compiled for that"
                  : "it takes a 16-bit type, no projection, and hidden units that are a multiple of 32 up to 256"});
    }
    return chosen;
  }
};

}  // namespace tenon::detail
