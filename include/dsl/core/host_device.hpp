#pragma once

#include "compiler.hpp"

// Marks code that the CPU and the GPU share. It changes no definition, only where one may be called.
#ifdef __CUDACC__
#define TENON_HOST_DEVICE __host__ __device__
// Functors are such code, so what they call must claim to be too, even for operands that never reach the device.
#define TENON_DETAIL_UNCHECKED _Pragma("nv_exec_check_disable")
#else
#define TENON_HOST_DEVICE
#define TENON_DETAIL_UNCHECKED
#endif
