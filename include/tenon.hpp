#pragma once

#include "dsl/core/hide_macros.hpp"

// From the inside out, which keeps the include chains and paths in compile errors short.
#include "dsl/core/rule.hpp"

#include "dsl/core/expression.hpp"
#include "dsl/core/print.hpp"
#include "dsl/core/random.hpp"
#include "dsl/core/tensor.hpp"
#include "dsl/core/view.hpp"
#include "dsl/ops/activation.hpp"
#include "dsl/ops/conv.hpp"
#include "dsl/ops/cross_entropy.hpp"
#include "dsl/ops/matmul.hpp"
#include "dsl/ops/max_pool.hpp"
#include "dsl/ops/mean_share.hpp"
#include "dsl/ops/softmax.hpp"

#include "dsl/data/batches.hpp"
#include "dsl/nn/conv.hpp"
#include "dsl/nn/linear.hpp"
#include "dsl/optim/adam.hpp"
#include "dsl/optim/sgd.hpp"
#include "dsl/plan/erased_program.hpp"
#include "dsl/plan/evaluate.hpp"
#include "dsl/plan/gradient.hpp"
#include "dsl/plan/state.hpp"

#include "backend/cudnn/descriptor_text.hpp"
#include "backend/cudnn/version_traits.hpp"
#include "backend/eigen.hpp"
#ifdef TENON_CUDNN
#include "backend/cudnn.hpp"
#endif

#include "dsl/core/restore_macros.hpp"
