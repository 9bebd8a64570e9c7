#pragma once

#if !defined(__GNUC__) && !defined(__clang__)
#error "Tenon needs GCC 12 or Clang 14, or later: its kernels use their vector types. On Windows, take MinGW-w64"
#elif __cplusplus < 202002L
#error "Tenon needs -std=c++20 or later"
#elif defined(__clang__) ? __clang_major__ < 14 : __GNUC__ < 12
#error "Tenon needs GCC 12 or Clang 14, or later"
#elif defined(__CUDACC__) && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ < 1208
#error "Tenon needs CUDA 12.8 or later"
#elif !defined(__cpp_exceptions) || !defined(__cpp_rtti)
#error "Tenon needs exceptions and RTTI: remove -fno-exceptions and -fno-rtti"
#elif !__has_include(<Eigen/Core>)
#error "Tenon needs Eigen: install libeigen3-dev, and pass -I/usr/include/eigen3"
#elif defined(__EMSCRIPTEN__) && defined(__SSE2__) && !__has_include(<Eigen/Version>)
#error "For WebAssembly's vectors, Tenon needs Eigen 5"
#elif !__has_include(<boost/hana.hpp>)
#error "Tenon needs Boost's headers: install libboost-dev"
#else

#include "dsl/core/compiler.hpp"
#include "dsl/core/hide_macros.hpp"

// From the inside out, which keeps the include chains and paths in compile errors short.
#include "dsl/core/rule_macro.hpp"

#include "dsl/core/rule.hpp"

#include "dsl/graph/value.hpp"

#include "dsl/core/print.hpp"
#include "dsl/core/tensor.hpp"
#include "dsl/core/view.hpp"
#include "dsl/graph/expression.hpp"
#include "dsl/ops/shapes/signature.hpp"
#include "dsl/runtime/program.hpp"

#include "dsl/ops/algebra/matmul.hpp"

#include "dsl/ops/algebra/einsum.hpp"
#include "dsl/ops/algebra/fourier.hpp"
#include "dsl/ops/algebra/linear_algebra.hpp"
#include "dsl/ops/custom.hpp"
#include "dsl/ops/elementwise/activation.hpp"
#include "dsl/ops/elementwise/rounding.hpp"
#include "dsl/ops/elementwise/smooth_activation.hpp"
#include "dsl/ops/elementwise/trigonometry.hpp"
#include "dsl/ops/elementwise/whole_numbers.hpp"
#include "dsl/ops/indexing/boxes.hpp"
#include "dsl/ops/indexing/embedding_bag.hpp"
#include "dsl/ops/indexing/gather.hpp"
#include "dsl/ops/indexing/grid_sample.hpp"
#include "dsl/ops/indexing/top_k.hpp"
#include "dsl/ops/losses/cross_entropy.hpp"
#include "dsl/ops/losses/ctc.hpp"
#include "dsl/ops/losses/loss.hpp"
#include "dsl/ops/norms/lrn.hpp"
#include "dsl/ops/norms/norm.hpp"
#include "dsl/ops/quantized/int8.hpp"
#include "dsl/ops/random/dropout.hpp"
#include "dsl/ops/random/random.hpp"
#include "dsl/ops/random/sample.hpp"
#include "dsl/ops/reductions/extremes.hpp"
#include "dsl/ops/reductions/softmax.hpp"
#include "dsl/ops/reductions/variance.hpp"
#include "dsl/ops/sequences/attention.hpp"
#include "dsl/ops/sequences/rotary.hpp"
#include "dsl/ops/shapes/concat.hpp"
#include "dsl/ops/shapes/pad.hpp"
#include "dsl/ops/shapes/repeat.hpp"
#include "dsl/ops/shapes/split.hpp"
#include "dsl/ops/windows/adaptive_max_pool.hpp"
#include "dsl/ops/windows/avg_pool.hpp"
#include "dsl/ops/windows/conv_transpose.hpp"
#include "dsl/ops/windows/max_pool.hpp"
#include "dsl/ops/windows/upsample.hpp"

#include "dsl/data/batches.hpp"
#include "dsl/nn/activation.hpp"
#include "dsl/nn/conv.hpp"
#include "dsl/nn/dropout.hpp"
#include "dsl/nn/embedding.hpp"
#include "dsl/nn/for_each_parameter.hpp"
#include "dsl/nn/init.hpp"
#include "dsl/nn/linear.hpp"
#include "dsl/nn/norm.hpp"
#include "dsl/nn/recurrent_cell.hpp"
#include "dsl/nn/sequential.hpp"
#include "dsl/nn/spatial.hpp"
#include "dsl/nn/store_as.hpp"
#include "dsl/nn/summary.hpp"
#include "dsl/nn/tap.hpp"
#include "dsl/nn/transformer.hpp"
#include "dsl/ops/derivatives/gradient.hpp"
#include "dsl/optim/adam.hpp"
#include "dsl/optim/rmsprop.hpp"
#include "dsl/optim/schedule.hpp"
#include "dsl/optim/sgd.hpp"
#include "dsl/quant/programs.hpp"
#include "dsl/runtime/erased_program.hpp"
#include "dsl/runtime/evaluate.hpp"
#include "dsl/runtime/state.hpp"

#include "backend/cudnn/descriptors/descriptor_text.hpp"
#include "backend/cudnn/versions/version_traits.hpp"
#include "backend/eigen/matrix.hpp"
#include "backend/eigen/unplanned.hpp"

#ifdef TENON_COMPILED
#include "backend/eigen/kernels/elementwise.hpp"  // for the user's functors
#include "dsl/runtime/library_check.hpp"
#else
#include "backend/eigen.hpp"
#include "backend/portable.hpp"
#include "dsl/definitions.hpp"
#endif
#ifdef TENON_CUDNN
#include "backend/cudnn.hpp"
#endif

#include "dsl/core/restore_macros.hpp"

#endif
