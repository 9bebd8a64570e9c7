#pragma once

#include <cuda_runtime_api.h>

// What differs between major versions of CUDA. A function that one of them lacks is looked up only when its call is
// instantiated, since the stream's type is deduced.
namespace tenon::detail::gpu {

template <int Major>
struct cuda_traits {
  static constexpr int major = Major;

  /// CUDA 13 has dropped the forms without the edges' data, and given their names to the later ones.
  static cudaError_t capture_info(auto stream, auto... rest) {
    if constexpr (Major >= 13) {
      return cudaStreamGetCaptureInfo(stream, rest...);
    } else {
      return cudaStreamGetCaptureInfo_v3(stream, rest...);
    }
  }

  static cudaError_t update_capture_dependencies(auto stream, auto... rest) {
    if constexpr (Major >= 13) {
      return cudaStreamUpdateCaptureDependencies(stream, rest...);
    } else {
      return cudaStreamUpdateCaptureDependencies_v2(stream, rest...);
    }
  }
};

// This is the one place that reads CUDA's version. Generated kernels need cudaLibraryLoadData, which came with 12.8.
static_assert(CUDART_VERSION >= 12080, "Tenon needs CUDA 12.8 or later");
using cuda_header_traits = cuda_traits<CUDART_VERSION / 1000>;

}  // namespace tenon::detail::gpu
