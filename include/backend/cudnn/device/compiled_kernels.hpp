#pragma once

#include <cstdio>

#include "tensor_cores.hpp"
#include "threads.hpp"

// Whether this program was compiled for its GPU.
namespace tenon::detail::gpu {

/// Its only use is to tell for which GPU this file was compiled.
template <class T>
__global__ void probe() {
  await_inputs();
}

/// The newest architecture that has kernels of its own in Tenon and that such a GPU can run, or 0.
constexpr int architecture_worth_having(int capability) {
  return capability >= first_with_waiting        ? first_with_waiting
         : capability >= first_with_tensor_cores ? first_with_tensor_cores
                                                 : 0;
}

/// Throws if the current GPU can run none of the kernels. If it can run only the slower ones of an older GPU, the
/// results are still right, so that is a line on stderr and in describe().
template <class T = void>
[[TENON_COLD]] void check_compiled_kernels(device_context& device) {
  const int capability = device.installed.capability;
  const auto way_out = [&] {
    return text({"compile with -arch=sm_", capability, ", or in CMake with -DCMAKE_CUDA_ARCHITECTURES=", capability});
  };
  cudaFuncAttributes compiled{};
  const cudaError_t status = cudaFuncGetAttributes(&compiled, probe<T>);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
      status == cudaErrorUnsupportedPtxVersion) {
    static_cast<void>(cudaGetLastError());
    fail<device_error>(
        {"this program has no kernels for GPU ", device.where.device, ", which is sm_", capability, ": ", way_out()});
  }
  check(status, "cudaFuncGetAttributes");
  if (compiled.ptxVersion >= architecture_worth_having(capability)) return;
  const std::string line = text({"this program was compiled for sm_", compiled.ptxVersion,
                                 ", so it lacks the faster kernels for GPU ", device.where.device, ": ", way_out()});
  device.remark(line);
  static std::atomic<bool> is_said = false;
  if (!is_said.exchange(true)) static_cast<void>(std::fprintf(stderr, "tenon: %s\n", line.c_str()));
}

}  // namespace tenon::detail::gpu
