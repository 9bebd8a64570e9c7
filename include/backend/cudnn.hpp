#pragma once

// Any compiler can hold tensors on the GPU and use the descriptor handles. Kernels need nvcc.
#include "cudnn/legacy_calls.hpp"
#include "cudnn/memory.hpp"

#ifdef __CUDACC__
#include "cudnn/attention.hpp"
#include "cudnn/batch_norm.hpp"
#include "cudnn/byte_passes.hpp"
#include "cudnn/conv.hpp"
#include "cudnn/cross_entropy.hpp"
#include "cudnn/elementwise.hpp"
#include "cudnn/executor.hpp"
#include "cudnn/gather.hpp"
#include "cudnn/gradient_norm.hpp"
#include "cudnn/grid.hpp"
#include "cudnn/indices.hpp"
#include "cudnn/int8.hpp"
#include "cudnn/int8_blocks.hpp"
#include "cudnn/lrn.hpp"
#include "cudnn/matmul.hpp"
#include "cudnn/max_pool.hpp"
#include "cudnn/moments.hpp"
#include "cudnn/recurrence.hpp"
#include "cudnn/recurrent_stack.hpp"
#include "cudnn/reduce.hpp"
#include "cudnn/resample.hpp"
#include "cudnn/row_norm.hpp"
#include "cudnn/softmax.hpp"
#include "cudnn/update.hpp"
#endif
