#pragma once

#include <span>
#include <string_view>

#include "../../../dsl/core/conv_options.hpp"

namespace tenon {
namespace cudnn {

template <class Algorithm>
struct algorithm_list {
  Algorithm items[8]{};
  int count = 0;

  [[nodiscard]] constexpr const Algorithm* begin() const { return items; }
  [[nodiscard]] constexpr const Algorithm* end() const { return items + count; }
  [[nodiscard]] constexpr int size() const { return count; }

  [[nodiscard]] constexpr bool contains(Algorithm wanted) const {
    bool found = false;
    for (const Algorithm item : *this) found |= item == wanted;
    return found;
  }

  /// Appends an algorithm, unless it is there already.
  constexpr void add(Algorithm item) {
    if (!contains(item)) items[count++] = item;
  }
};

}  // namespace cudnn

namespace detail {

/// Versions are 100 * major + minor.
struct algorithm_facts {
  const char* name;
  int since = 400;
  int bad_from = 0;   ///< it gives wrong results, or crashes, from this version
  int bad_until = 0;  ///< up to, but not including, this one
  bool deterministic = true;

  /// Winograd's method and the FFT transform whole tiles, so NaN, an outlier and mere rounding spread beyond a window.
  [[nodiscard]] constexpr bool mixes_windows() const {
    return std::string_view(name).starts_with("fft") || std::string_view(name).starts_with("winograd");
  }
};

inline constexpr int never = 1 << 30;

inline constexpr algorithm_facts forward_facts[] = {
    {"implicit_gemm"}, {"implicit_precomp_gemm"},     {"gemm"},          {"direct", never},
    {"fft"},           {"fft_tiling", 400, 501, 700}, {"winograd", 500}, {"winograd_nonfused", 501, 501, 700}};

inline constexpr algorithm_facts backward_data_facts[] = {
    {.name = "algo_0", .deterministic = false}, {"algo_1"}, {"fft"}, {"fft_tiling"}, {"winograd", 500},
    {"winograd_nonfused", 501, 501, 700}};

inline constexpr algorithm_facts backward_filter_facts[] = {{.name = "algo_0", .deterministic = false},
                                                            {"algo_1"},
                                                            {"fft"},
                                                            {.name = "algo_3", .deterministic = false},
                                                            {"winograd", never},
                                                            {"winograd_nonfused", 501, 501, 700},
                                                            {"fft_tiling", 600, 600, never}};

constexpr std::span<const algorithm_facts> table_of(cudnn::forward_algorithm /*any*/) { return forward_facts; }
constexpr std::span<const algorithm_facts> table_of(cudnn::backward_data_algorithm /*any*/) {
  return backward_data_facts;
}
constexpr std::span<const algorithm_facts> table_of(cudnn::backward_filter_algorithm /*any*/) {
  return backward_filter_facts;
}

template <class Algorithm>
constexpr const algorithm_facts& facts_of(Algorithm algorithm) {
  return table_of(algorithm)[static_cast<std::size_t>(algorithm)];
}

/// Those that a version implements and that are not known to be bad in it.
template <class Algorithm>
constexpr cudnn::algorithm_list<Algorithm> sound_algorithms(int version) {
  cudnn::algorithm_list<Algorithm> result;
  int number = 0;
  for (const algorithm_facts& facts : table_of(Algorithm{})) {
    if (version >= facts.since && (version < facts.bad_from || version >= facts.bad_until)) {
      result.add(static_cast<Algorithm>(number));
    }
    ++number;
  }
  return result;
}

}  // namespace detail
}  // namespace tenon
