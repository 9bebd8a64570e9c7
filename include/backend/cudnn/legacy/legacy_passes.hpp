#pragma once

#include "../conv/conv_problem.hpp"
#include "../descriptors/descriptor_handle.hpp"
#include "../tuning/candidate.hpp"

namespace tenon::detail::gpu {

/// The handles of a problem. Before cuDNN knew groups, they describe one group among the others' channels.
template <class Traits>
struct legacy_operands {
  legacy_operands(cudnnHandle_t handle, const conv_problem& whole, bool tf32, handle_cache& cache)
      : library(handle),
        task(whole),
        subject(to_string(whole)),
        rounds(Traits::has_native_groups ? 1 : whole.conv.groups) {
    conv_problem part = whole;
    part.x.extents[1] /= rounds;
    part.y.extents[1] /= rounds;
    part.w.extents[0] /= rounds;
    part.conv.groups /= rounds;
    x = cache(part.x);
    w = cache(part.w);
    y = cache(part.y);
    conv = cache(part.conv, {.tf32 = tf32});
    const int64_t size = size_of(part.x.type);
    steps = {part.x.extents[1] * part.x.strides[1] * size, part.w.extents.product() * size,
             part.y.extents[1] * part.y.strides[1] * size};
  }

  cudnnHandle_t library;
  conv_problem task;
  std::string subject;
  int64_t rounds;
  std::array<int64_t, 3> steps{};  ///< in bytes, from one group's x, w and y to the next's
  handle_cache::entry_for<cudnn::tensor_descriptor> x;
  handle_cache::entry_for<cudnn::filter_descriptor> w;
  handle_cache::entry_for<cudnn::tensor_descriptor> y;
  handle_cache::entry_for<cudnn::convolution_descriptor> conv;
};

/// What a convolution call takes besides descriptors.
struct legacy_arguments {
  const void* alpha;
  const void* beta;
  conv_problem::addresses at;
  void* workspace;
  size_t workspace_bytes;
};

/// The legacy calls of one pass. `operands` are the handle and the descriptors, in the order of that pass's queries.
template <class Algorithm, class Traits>
struct legacy_pass;

template <class Traits>
struct legacy_pass<cudnn::forward_algorithm, Traits> {
  using raw = cudnnConvolutionFwdAlgo_t;
  using ranking = cudnnConvolutionFwdAlgoPerf_t;
  static constexpr const char* name = "cudnnGetConvolutionForward";
  static constexpr auto sound = Traits::forward_algorithms;

  static auto query(const legacy_operands<Traits>& on, auto call) {
    return call(on.library, on.x->get(), on.w->get(), on.conv->get(), on.y->get());
  }
  static cudnnStatus_t best(auto... operands) { return cudnnGetConvolutionForwardAlgorithm(operands...); }
  static cudnnStatus_t ranked(auto... operands) { return cudnnGetConvolutionForwardAlgorithm_v7(operands...); }
  static cudnnStatus_t workspace(auto... operands) { return cudnnGetConvolutionForwardWorkspaceSize(operands...); }

  static void run(const legacy_operands<Traits>& on, raw algorithm, const legacy_arguments& with) {
    check(
        cudnnConvolutionForward(on.library, with.alpha, on.x->get(), with.at.x, on.w->get(), with.at.w, on.conv->get(),
                                algorithm, with.workspace, with.workspace_bytes, with.beta, on.y->get(), with.at.y),
        "cudnnConvolutionForward", on.subject);
  }
};

template <class Traits>
struct legacy_pass<cudnn::backward_data_algorithm, Traits> {
  using raw = cudnnConvolutionBwdDataAlgo_t;
  using ranking = cudnnConvolutionBwdDataAlgoPerf_t;
  static constexpr const char* name = "cudnnGetConvolutionBackwardData";
  static constexpr auto sound = Traits::backward_data_algorithms;

  static auto query(const legacy_operands<Traits>& on, auto call) {
    return call(on.library, on.w->get(), on.y->get(), on.conv->get(), on.x->get());
  }
  static cudnnStatus_t best(auto... operands) { return cudnnGetConvolutionBackwardDataAlgorithm(operands...); }
  static cudnnStatus_t ranked(auto... operands) { return cudnnGetConvolutionBackwardDataAlgorithm_v7(operands...); }
  static cudnnStatus_t workspace(auto... operands) { return cudnnGetConvolutionBackwardDataWorkspaceSize(operands...); }

  static void run(const legacy_operands<Traits>& on, raw algorithm, const legacy_arguments& with) {
    const auto call = [&](auto... operands) {
      if constexpr (Traits::has_v3_names) {
        check(cudnnConvolutionBackwardData_v3(operands...), "cudnnConvolutionBackwardData_v3", on.subject);
      } else {
        check(cudnnConvolutionBackwardData(operands...), "cudnnConvolutionBackwardData", on.subject);
      }
    };
    call(on.library, with.alpha, on.w->get(), with.at.w, on.y->get(), with.at.y, on.conv->get(), algorithm,
         with.workspace, with.workspace_bytes, with.beta, on.x->get(), with.at.x);
  }
};

template <class Traits>
struct legacy_pass<cudnn::backward_filter_algorithm, Traits> {
  using raw = cudnnConvolutionBwdFilterAlgo_t;
  using ranking = cudnnConvolutionBwdFilterAlgoPerf_t;
  static constexpr const char* name = "cudnnGetConvolutionBackwardFilter";
  static constexpr auto sound = Traits::backward_filter_algorithms;

  static auto query(const legacy_operands<Traits>& on, auto call) {
    return call(on.library, on.x->get(), on.y->get(), on.conv->get(), on.w->get());
  }
  static cudnnStatus_t best(auto... operands) { return cudnnGetConvolutionBackwardFilterAlgorithm(operands...); }
  static cudnnStatus_t ranked(auto... operands) { return cudnnGetConvolutionBackwardFilterAlgorithm_v7(operands...); }
  static cudnnStatus_t workspace(auto... operands) {
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(operands...);
  }

  static void run(const legacy_operands<Traits>& on, raw algorithm, const legacy_arguments& with) {
    const auto call = [&](auto... operands) {
      if constexpr (Traits::has_v3_names) {
        check(cudnnConvolutionBackwardFilter_v3(operands...), "cudnnConvolutionBackwardFilter_v3", on.subject);
      } else {
        check(cudnnConvolutionBackwardFilter(operands...), "cudnnConvolutionBackwardFilter", on.subject);
      }
    };
    call(on.library, with.alpha, on.x->get(), with.at.x, on.y->get(), with.at.y, on.conv->get(), algorithm,
         with.workspace, with.workspace_bytes, with.beta, on.w->get(), with.at.w);
  }
};

}  // namespace tenon::detail::gpu
