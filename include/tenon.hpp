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
#include "dsl/ops/signature.hpp"
#include "dsl/runtime/program.hpp"

#include "dsl/ops/matmul.hpp"

#include "dsl/ops/activation.hpp"
#include "dsl/ops/adaptive_max_pool.hpp"
#include "dsl/ops/attention.hpp"
#include "dsl/ops/avg_pool.hpp"
#include "dsl/ops/boxes.hpp"
#include "dsl/ops/concat.hpp"
#include "dsl/ops/conv_transpose.hpp"
#include "dsl/ops/cross_entropy.hpp"
#include "dsl/ops/ctc.hpp"
#include "dsl/ops/custom.hpp"
#include "dsl/ops/dropout.hpp"
#include "dsl/ops/einsum.hpp"
#include "dsl/ops/embedding_bag.hpp"
#include "dsl/ops/extremes.hpp"
#include "dsl/ops/fourier.hpp"
#include "dsl/ops/gather.hpp"
#include "dsl/ops/grid_sample.hpp"
#include "dsl/ops/int8.hpp"
#include "dsl/ops/linear_algebra.hpp"
#include "dsl/ops/loss.hpp"
#include "dsl/ops/lrn.hpp"
#include "dsl/ops/max_pool.hpp"
#include "dsl/ops/norm.hpp"
#include "dsl/ops/pad.hpp"
#include "dsl/ops/random.hpp"
#include "dsl/ops/repeat.hpp"
#include "dsl/ops/rotary.hpp"
#include "dsl/ops/rounding.hpp"
#include "dsl/ops/sample.hpp"
#include "dsl/ops/smooth_activation.hpp"
#include "dsl/ops/softmax.hpp"
#include "dsl/ops/split.hpp"
#include "dsl/ops/top_k.hpp"
#include "dsl/ops/trigonometry.hpp"
#include "dsl/ops/upsample.hpp"
#include "dsl/ops/variance.hpp"
#include "dsl/ops/whole_numbers.hpp"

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
#include "dsl/ops/gradient.hpp"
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
