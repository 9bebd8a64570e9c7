#pragma once

struct CUstream_st;  // cudaStream_t points to this

namespace tenon::backend {

/// The CPU, on Eigen's packets.
struct eigen_t {};

/// An NVIDIA GPU, on cuDNN and cuBLASLt. By default: the current device and its default stream.
struct cudnn_t {
  int ordinal = -1;
  CUstream_st* stream = nullptr;

  [[nodiscard]] constexpr cudnn_t device(int number) const { return {number, stream}; }
  [[nodiscard]] constexpr cudnn_t on(CUstream_st* queue) const { return {ordinal, queue}; }
};

inline constexpr eigen_t eigen{};
inline constexpr cudnn_t cudnn{};

// `best` follows a macro, not the compiler: .cu and .cpp files of one program must agree on it.
#ifdef TENON_CUDNN
inline namespace with_cudnn {
using best_t = cudnn_t;
inline constexpr best_t best{};
}  // namespace with_cudnn
#else
inline namespace without_cudnn {
using best_t = eigen_t;
inline constexpr best_t best{};
}  // namespace without_cudnn
#endif

}  // namespace tenon::backend
