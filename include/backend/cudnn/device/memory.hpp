#pragma once

#include <memory>

#include "device_scope.hpp"

namespace tenon::detail {
namespace gpu {

/// Owns one of CUDA's or cuBLASLt's objects. A failure to destroy it, as happens at exit, is ignored.
template <auto Destroy>
struct destroyer {
  void operator()(auto* raw) const {
    const device_scope scope(device, std::nothrow);
    static_cast<void>(Destroy(raw));
  }

  int device = device_scope::innermost();
};
template <class Raw, auto Destroy>
using owned = std::unique_ptr<std::remove_pointer_t<Raw>, destroyer<Destroy>>;

using event = owned<cudaEvent_t, &cudaEventDestroy>;

inline event make_event(unsigned flags) {
  cudaEvent_t made = nullptr;
  check(cudaEventCreateWithFlags(&made, flags), "cudaEventCreateWithFlags");
  return event(made);
}

/// In host memory that kernels can write.
template <class T>
using mapped = owned<T*, &cudaFreeHost>;

template <class T>
mapped<T> mapped_to_devices() {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, sizeof(T), cudaHostAllocMapped | cudaHostAllocPortable), "cudaHostAlloc");
  return mapped<T>(new (memory) T{});
}

class device_memory final : public memory {
 public:
  TENON_DETAIL_ONE_PER_PROCESS static inline std::atomic<size_t> held = 0;  ///< bytes, on all devices
  [[nodiscard]] void* allocate(size_t bytes, int device) const override {
    const device_scope scope(device);
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());
      size_t free = 0;
      size_t total = 0;
      check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
      fail<memory_error>({"out of GPU memory: ", bytes, " bytes wanted and ", free, " of ", total, " free on device ",
                          device, ", while Tenon's tensors and programs hold ", held.load()});
    }
    check(status, "cudaMalloc");
    held += bytes;
    return data;
  }

  /// It waits for the work that may still use the memory.
  void release(void* data, size_t bytes, int device) const noexcept override {
    const device_scope scope(device, std::nothrow);
    static_cast<void>(cudaFree(data));
    held -= bytes;
  }

  void quiesce(int device) const noexcept override {
    const device_scope scope(device, std::nothrow);
    static_cast<void>(cudaDeviceSynchronize());
  }

  void clear(void* data, size_t bytes, const location& where) const override {
    const device_scope scope(where.device);
    check(cudaMemsetAsync(data, 0, bytes, where.stream), "cudaMemsetAsync");
    check(cudaStreamSynchronize(where.stream), "cudaStreamSynchronize");
  }

  void copy(void* target, const void* source, size_t bytes, const location& where) const override {
    const device_scope scope(where.device);
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, where.stream), "cudaMemcpyAsync");
    check(cudaStreamSynchronize(where.stream), "cudaStreamSynchronize");
  }
};

inline constexpr device_memory the_device_memory{};

}  // namespace gpu

template <>
struct locator<backend::cudnn_t> {
  static location find(backend::cudnn_t tag) {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) {
      static_cast<void>(cudaGetLastError());
      fail<device_error>({"backend::cudnn: no GPU can be used: ", cudaGetErrorString(status)});
    }
    if (tag.ordinal == -1) tag.ordinal = gpu::device_scope::current();
    if (tag.ordinal < 0 || tag.ordinal >= count) {
      fail<device_error>({"backend::cudnn: there is no GPU ", tag.ordinal, "; this machine has ", count});
    }
    return {&gpu::the_device_memory, tag.ordinal, tag.stream};
  }
};

}  // namespace tenon::detail
