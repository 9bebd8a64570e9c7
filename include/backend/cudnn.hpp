#pragma once

// Any compiler can hold tensors on the GPU and use the descriptor handles. Kernels need nvcc.
#include "cudnn/device/memory.hpp"
#include "cudnn/legacy/legacy_calls.hpp"

#ifdef __CUDACC__
#include "cudnn/attention/attention.hpp"
#include "cudnn/conv/conv.hpp"
#include "cudnn/device/grid.hpp"
#include "cudnn/executor.hpp"
#include "cudnn/int8/byte_passes.hpp"
#include "cudnn/int8/int8.hpp"
#include "cudnn/int8/int8_blocks.hpp"
#include "cudnn/kernels/batch_norm.hpp"
#include "cudnn/kernels/cross_entropy.hpp"
#include "cudnn/kernels/elementwise.hpp"
#include "cudnn/kernels/gather.hpp"
#include "cudnn/kernels/gradient_norm.hpp"
#include "cudnn/kernels/indices.hpp"
#include "cudnn/kernels/lrn.hpp"
#include "cudnn/kernels/matmul.hpp"
#include "cudnn/kernels/max_pool.hpp"
#include "cudnn/kernels/moments.hpp"
#include "cudnn/kernels/reduce.hpp"
#include "cudnn/kernels/resample.hpp"
#include "cudnn/kernels/row_norm.hpp"
#include "cudnn/kernels/softmax.hpp"
#include "cudnn/kernels/update.hpp"
#include "cudnn/rnn/recurrence.hpp"
#include "cudnn/rnn/recurrent_stack.hpp"
#endif
