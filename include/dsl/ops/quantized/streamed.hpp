#pragma once

#include "../../core/device_rows.hpp"
#include "../../graph/typed_op.hpp"

// The ops that a GPU's passes put in for a few rows, as in generating tokens, where the time goes on fetching weights
// and on starting kernels.
namespace tenon::detail {

template <class Backend, class T>
concept Streams = backend_traits<Backend>::streams && !std::is_same_v<T, double>;

namespace op {

/// Linear layers that share an input, with a norm before them and what follows them.
struct streamed_linear {
  static constexpr op_traits traits{.name = "streamed_linear"};
  static constexpr size_t most_layers = 3;

  /// Its inputs, of which it reads only those that it has. Each further layer adds its weights and its bias.
  enum input : size_t { x, term, norm_weight, norm_bias, weights, bias };
  enum class norm_kind { none, rms, layer };  ///< each with one more vector of weights
  enum class function { none, relu, relu6, silu, gelu, gelu_tanh };

  /// A row of x must be whole packets of `lanes`, and fit shared memory. A few long rows of weights would leave the
  /// device to a few blocks.
  static constexpr bool suits(int64_t outputs, int64_t depth, int64_t lanes, int64_t element_size) {
    const int64_t bytes = depth * element_size;
    return outputs > 0 && outputs < 1 << 28 && depth > 0 && depth % lanes == 0 && bytes <= most_staged_bytes - 64 &&
           bytes <= greater(16 << 10, 64 * outputs);
  }

  /// Each layer has an output, but two that are gated have one.
  void infer(span<const geometry> in, span<geometry> out) const {
    for (size_t layer = 0; layer < out.size(); ++layer)
      (out[layer].extents = in[x].extents)[in[x].rank() - 1] = in[weights + 2 * layer].extents[0];
  }

  /// A block keeps its rows of x, each with padding that puts the next in other banks, and the norm's weights.
  static constexpr int64_t most_staged_bytes = (56 << 10) + 64;
  static constexpr int64_t most_normalised = 4;
  [[nodiscard]] int64_t staged_pitch(int64_t element_size) const {
    return round_up(rows.depth, 128) * element_size + 64;
  }
  [[nodiscard]] int64_t staged_bytes(int64_t count, int64_t element_size) const {
    return count * staged_pitch(element_size) + static_cast<int64_t>(norm) * rows.depth * 4;
  }

  device_rows rows;  ///< of the weights. A `plain` format is that of x.
  norm_kind norm = norm_kind::none;
  double eps = 0;
  function activation = function::none;  ///< of the first layer
  bool is_gated = false;                 ///< that is then multiplied by the second
};

/// The same over weights whose type is not that of x.
struct streamed_compact : streamed_linear {};

/// From (compact rows, indices that have been checked). If it doesn't `select`, it gives all rows, and its second input
/// only says when they are wanted.
struct widened_rows {
  static constexpr op_traits traits{.name = "widen"};

  static void infer(span<const geometry> /*in*/, span<geometry> /*out*/) {}

  device_rows rows;
  bool selects;
};

/// A `cache_append` of one position, and the attention of its query. The further inputs are the query, and the angles
/// of a `rotary` for it and for the key. The result is the last output.
struct newest_attention {
  static constexpr op_traits traits{.name = "append to kv_cache", .appends = 0b11};

  enum input : size_t { keys, values, length, key, value, new_length, query, query_angles, key_angles };

  static void infer(span<const geometry> /*in*/, span<geometry> /*out*/) {}

  double scale;  ///< NaN for the default
  bool interleaves_query = false;
  bool interleaves_key = false;
};

template <class T>
struct attend_newest : newest_attention {};

}  // namespace op
}  // namespace tenon::detail
