#pragma once

#include "compiler.hpp"

// Marks code that the CPU and the GPU share. It changes no definition, only where one may be called.
#ifdef __CUDACC__
#define TENON_HOST_DEVICE __host__ __device__
#else
#define TENON_HOST_DEVICE
#endif
