#pragma once

#include <cuda_runtime_api.h>

#include <new>

#include "../../../dsl/core/memory.hpp"

struct CUctx_st;

namespace tenon::detail::gpu {

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // or the next launch would report it again
  if (status == cudaErrorMemoryAllocation) fail<memory_error>({"out of GPU memory in ", call});
  fail<device_error>({call, " failed with ", cudaGetErrorName(status), ": ", cudaGetErrorString(status),
                      status == cudaErrorNoKernelImageForDevice
                          ? "; compile for this GPU, with -arch=native or CMAKE_CUDA_ARCHITECTURES"
                          : ""});
}

inline int attribute_of(int device, cudaDeviceAttr name) {
  int found = 0;
  check(cudaDeviceGetAttribute(&found, name, device), "cudaDeviceGetAttribute");
  return found;
}

/// 90 for compute capability 9.0.
inline int capability_of(int device) {
  return 10 * attribute_of(device, cudaDevAttrComputeCapabilityMajor) +
         attribute_of(device, cudaDevAttrComputeCapabilityMinor);
}

/// The driver's calls that look at contexts without making one. The runtime finds them, so no program links the driver.
struct context_calls {
  static const context_calls& get() {
    static const context_calls all;
    return all;
  }

  [[nodiscard]] bool thread_has_context() const {
    CUctx_st* context = nullptr;
    return get_current(&context) != 0 || context != nullptr;
  }

  [[nodiscard]] bool device_has_context(int device) const {
    unsigned flags = 0;
    int is_active = 0;
    return get_state(device, &flags, &is_active) != 0 || is_active != 0;
  }

  int (*get_current)(CUctx_st**) = nullptr;
  int (*set_current)(CUctx_st*) = nullptr;
  int (*get_state)(int, unsigned*, int*) = nullptr;

 private:
  context_calls() {
    find("cuCtxGetCurrent", get_current);
    find("cuCtxSetCurrent", set_current);
    find("cuDevicePrimaryCtxGetState", get_state);
  }

  /// One that is missing always fails.
  template <class... Parameters>
  static void find(const char* name, int (*&call)(Parameters...)) {
    constexpr unsigned interface_version = 12000;
    void* found = nullptr;
    static_cast<void>(cudaGetDriverEntryPointByVersion(name, &found, interface_version, cudaEnableDefault, nullptr));
    call = reinterpret_cast<int (*)(Parameters...)>(found);
    if (call == nullptr) call = [](Parameters... /*unused*/) { return 1; };
  }
};

/// Makes a device the thread's current one for a scope.
///
/// Selecting a device makes a context on it, which takes hundreds of megabytes, and so does nearly any other call while
/// it is current. So every call is made in a scope, and one that ends doesn't go back to a device that has no context,
/// but leaves the thread without any.
class device_scope {
 public:
  explicit device_scope(int device) : device_scope(device, std::nothrow) { check(status_, "cudaSetDevice"); }

  /// For destructors, which may run at exit, when CUDA has gone. A negative device changes nothing.
  device_scope(int device, std::nothrow_t /*quietly*/) noexcept : enclosing_(innermost_) {
    if (device < 0) return;
    const int outer = current();
    status_ = cudaSetDevice(device);  // also binds the context, in a thread that has not used CUDA
    if (status_ != cudaSuccess) return;
    innermost_ = device;
    if (outer != device) outer_ = outer;
  }

  device_scope(const device_scope&) = delete;
  device_scope& operator=(const device_scope&) = delete;

  ~device_scope() {
    innermost_ = enclosing_;
    if (outer_ < 0) return;
    if (context_calls::get().device_has_context(outer_)) {
      static_cast<void>(cudaSetDevice(outer_));
    } else {
      context_calls::get().set_current(nullptr);
      unbound_ = outer_;
    }
  }

  /// The thread's device as the user last left it, or -1 if CUDA can't say.
  static int current() noexcept {
    if (unbound_ >= 0 && !context_calls::get().thread_has_context()) return unbound_;
    int device = -1;
    return cudaGetDevice(&device) == cudaSuccess ? device : -1;
  }

  /// The device of this thread's innermost scope, or -1.
  static int innermost() noexcept { return innermost_; }

 private:
  static inline thread_local int innermost_ = -1;
  static inline thread_local int unbound_ = -1;  ///< the device that a scope didn't go back to

  int enclosing_;
  int outer_ = -1;
  cudaError_t status_ = cudaSuccess;
};

}  // namespace tenon::detail::gpu
