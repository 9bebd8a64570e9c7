#pragma once

#include "device_context.hpp"

namespace tenon::detail::gpu {

inline constexpr int block_threads = 256;

/// Kernels loop over the grid, so no extent is limited by its size.
inline int64_t blocks_for(int64_t items, int64_t each = block_threads) {
  return greater(lesser(divide_up(items, each), 1 << 20), 1);
}

struct launch_shape {
  int64_t blocks;
  int threads = block_threads;
  size_t shared_bytes = 0;
  int layers = 1;  ///< of so many blocks each
};

/// While one lives, it gets this thread's launches.
class launch_diverter {
 public:
  TENON_DETAIL_ONE_PER_PROCESS static inline thread_local launch_diverter* active = nullptr;

  launch_diverter() { active = this; }
  launch_diverter(const launch_diverter&) = delete;
  launch_diverter& operator=(const launch_diverter&) = delete;
  virtual ~launch_diverter() { active = nullptr; }

  virtual void divert(const cudaKernelNodeParams& kernel) = 0;
};

/// A kernel that `overlaps` may start before the one ahead of it has ended.
inline void start(const cudaKernelNodeParams& kernel, cudaStream_t stream, bool overlaps) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t size{kernel.gridDim, kernel.blockDim, kernel.sharedMemBytes,
                                stream,         &early,          overlaps ? 1U : 0U};
  check(cudaLaunchKernelExC(&size, kernel.func, kernel.kernelParams), "cudaLaunchKernelExC");
}

/// Every thread of the kernel must call `await_inputs` before it touches the device's memory.
[[gnu::noinline]] inline void launch_erased(void* function, launch_shape size, cudaStream_t stream, void** arguments) {
  const cudaKernelNodeParams kernel{function,
                                    dim3(static_cast<unsigned>(size.blocks), static_cast<unsigned>(size.layers)),
                                    dim3(static_cast<unsigned>(size.threads)),
                                    static_cast<unsigned>(size.shared_bytes),
                                    arguments,
                                    nullptr};
  launch_diverter::active != nullptr ? launch_diverter::active->divert(kernel) : start(kernel, stream, false);
}

template <class... Parameters>
void launch(void (*function)(Parameters...), launch_shape size, cudaStream_t stream,
            std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {&arguments...};
  launch_erased(reinterpret_cast<void*>(function), size, stream, addresses);
}

/// The architecture whose instructions a kernel was compiled with, as in 90. It may be older than the device's.
template <class Function>
int architecture_of(Function* function) {
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, reinterpret_cast<const void*>(function)), "cudaFuncGetAttributes");
  return compiled.ptxVersion;
}

/// Kernels share a multiprocessor only while it needn't move the border between its cache and its shared memory.
template <class Function>
void prefer_shared_memory(Function* function) {
  check(cudaFuncSetAttribute(reinterpret_cast<const void*>(function), cudaFuncAttributePreferredSharedMemoryCarveout,
                             cudaSharedmemCarveoutMaxShared),
        "cudaFuncSetAttribute");
}

/// How many blocks of this shape the device runs at once.
template <class Function>
int64_t resident_blocks(Function* function, const launch_shape& size, const device_context& device) {
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, reinterpret_cast<const void*>(function), size.threads,
                                                      size.shared_bytes),
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
  return each * device.multiprocessors();
}

/// The architecture from which a kernel can wait for those before it, and so may start early.
inline constexpr int first_with_waiting = 90;

}  // namespace tenon::detail::gpu
