#pragma once

// Any compiler can hold tensors on the GPU and use the descriptor handles. Kernels need nvcc, or the compiled runtime.
#include "cudnn/device/memory.hpp"
#include "cudnn/legacy/legacy_calls.hpp"

#ifdef TENON_COMPILED
#include "cudnn/rnn/route.hpp"
#ifdef __CUDACC__
#include "cudnn/kernels/elementwise.hpp"  // for the user's functors
#endif
#elif defined(__CUDACC__)
#include "cudnn/executor.hpp"
#include "cudnn/kernels.hpp"
#include "cudnn/rnn/route_definitions.hpp"
#endif
