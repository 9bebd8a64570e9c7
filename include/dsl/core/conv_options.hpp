#pragma once

namespace tenon::cudnn {

// The algorithms of cuDNN's legacy interface, under its own numbers.

enum class forward_algorithm {
  implicit_gemm,
  implicit_precomp_gemm,
  gemm,
  direct,
  fft,
  fft_tiling,
  winograd,
  winograd_nonfused
};
enum class backward_data_algorithm { algo_0, algo_1, fft, fft_tiling, winograd, winograd_nonfused };
enum class backward_filter_algorithm { algo_0, algo_1, fft, algo_3, winograd, winograd_nonfused, fft_tiling };

/// What `allow` and `pin` return.
template <class Algorithm>
struct algorithm_wish {
  enum class kind { none, allow, pin };
  kind wanted = kind::none;
  Algorithm algorithm{};
};

/// Adds an algorithm that is otherwise left out: a Winograd or FFT one, or one that is known to be bad in the version.
template <class Algorithm>
constexpr algorithm_wish<Algorithm> allow(Algorithm algorithm) {
  return {algorithm_wish<Algorithm>::kind::allow, algorithm};
}

/// Uses this algorithm or throws. That pass then takes the legacy path.
template <class Algorithm>
constexpr algorithm_wish<Algorithm> pin(Algorithm algorithm) {
  return {algorithm_wish<Algorithm>::kind::pin, algorithm};
}

enum class conv_path {
  automatic,  ///< the graph API from cuDNN 9 on, and the legacy calls before that or where it has no engine
  graph,
  legacy,
};

struct conv_options {
  conv_path path = conv_path::automatic;
  algorithm_wish<forward_algorithm> forward{};
  algorithm_wish<backward_data_algorithm> backward_data{};
  algorithm_wish<backward_filter_algorithm> backward_filter{};
};

}  // namespace tenon::cudnn
