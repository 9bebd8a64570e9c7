#pragma once

#include "version_number.hpp"

// The faults that NVIDIA's release notes and public reports give for what Tenon calls. It needs no NVIDIA header.
namespace tenon::detail {

/// The libraries that a program has loaded, and its GPU.
struct installation {
  cudnn::version cudnn{};
  cudnn::version cublas{};  ///< cuBLASLt's own number: CUDA 13.0 has up to 13.1, and CUDA 13.2 starts with 13.3
  int capability = 0;       ///< 90 for compute capability 9.0
};

enum class fault {
  fused_attention,             ///< 16-bit attention, in either direction
  attention_partial_key_tile,  ///< its gradient reads out of bounds unless the keys are a multiple of 128
  attention_half_key_tile,     ///< its gradient scores 64 absent keys as 0, which overflows beside scores below -88
  tf32_convolution_3d,         ///< wrong results
  convolution_engines,         ///< the `faulty_convolution_engines` access memory out of bounds
  concurrent_product,          ///< the `faulty_product_algorithm` is wrong beside a kernel that uses tensor memory
  product_with_distant_rows,   ///< that algorithm is wrong if a matrix's rows lie 2 GiB apart or more
};

inline constexpr int64_t faulty_convolution_engines[] = {58, 63};
inline constexpr int faulty_product_algorithm = 66;

/// From `first` up to, but not including, `end`.
template <class T>
struct affected {
  [[nodiscard]] constexpr bool contains(const T& item) const { return !(item < first) && item < end; }

  T first{};
  T end{1 << 30};
};

/// It applies where all three ranges do. One that is left out holds everything.
struct known_fault {
  fault what;
  affected<cudnn::version> cudnn{};
  affected<cudnn::version> cublas{};
  affected<int> capability{};
};

inline constexpr known_fault known_faults[] = {
    {.what = fault::fused_attention, .cudnn = {{9, 10, 0}, {9, 10, 2}}},
    {.what = fault::attention_partial_key_tile, .cudnn = {{9, 0, 0}, {9, 16, 0}}},
    {.what = fault::attention_half_key_tile, .capability = {90, 100}},
    {.what = fault::tf32_convolution_3d, .cudnn = {{9, 10, 2}, {9, 16, 0}}},
    {.what = fault::convolution_engines, .cublas = {{}, {13, 6, 1}}, .capability = {120, 130}},
    {.what = fault::concurrent_product, .cublas = {{12, 8, 0}, {13, 3, 0}}, .capability = {100, 120}},
    {.what = fault::product_with_distant_rows, .cublas = {{12, 6, 0}, {13, 3, 0}}, .capability = {90, 120}},
};

constexpr bool has_fault(fault wanted, const installation& installed) {
  bool found = false;
  for (const known_fault& entry : known_faults) {
    found |= entry.what == wanted && entry.cudnn.contains(installed.cudnn) && entry.cublas.contains(installed.cublas) &&
             entry.capability.contains(installed.capability);
  }
  return found;
}

}  // namespace tenon::detail
