#pragma once

#include <cublasLt.h>

#include <map>
#include <mutex>
#include <vector>

#include "memory.hpp"
#include "status.hpp"

namespace tenon::detail::gpu {

inline void check(cublasStatus_t status, const char* call, std::string_view subject = {}) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    fail<device_error>({call, " failed with ", cublasLtGetStatusName(status), subject.empty() ? "" : " for ", subject});
  }
}

inline cudnn::version cublas_version() { return cudnn::version::from_number(cublasLtGetVersion()); }

inline cudnnHandle_t create_handle(cudnnHandle_t /*kind*/) {
  cudnn::check_library();
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  return handle;
}

inline cublasLtHandle_t create_handle(cublasLtHandle_t /*kind*/) {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "cublasLtCreate");
  return handle;
}

/// A library's handle for the current device, for the use of one program and so of one thread at a time. Making one
/// takes milliseconds and destroying one stalls the device, so they go back to a pool, which lasts as long as the
/// process.
template <class Handle>
class leased {
 public:
  explicit leased(int device) : device_(device) {
    {
      const std::lock_guard lock(pool().mutex);
      std::vector<Handle>& idle = pool().idle[device];
      if (!idle.empty()) {
        handle_ = idle.back();
        idle.pop_back();
        return;
      }
    }
    handle_ = create_handle(Handle{});
  }

  leased(const leased&) = delete;
  leased& operator=(const leased&) = delete;

  ~leased() {
    const std::lock_guard lock(pool().mutex);
    pool().idle[device_].push_back(handle_);
  }

  [[nodiscard]] Handle get() const { return handle_; }

 private:
  struct shelves {
    std::mutex mutex;
    std::map<int, std::vector<Handle>> idle;
  };

  static shelves& pool() {
    static auto* const all = new shelves;
    return *all;
  }

  int device_;
  Handle handle_ = nullptr;
};

}  // namespace tenon::detail::gpu
