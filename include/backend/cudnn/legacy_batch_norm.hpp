#pragma once

#include "../portable/norm.hpp"
#include "grid.hpp"
#include "library_call.hpp"
#include "tail.hpp"

namespace tenon::detail {
namespace gpu {

/// cuDNN saves the mean and the inverse standard deviation in the parameters' type; Tenon the mean and the variance in
/// double.
template <class Number>
struct convert_statistics {
  __device__ void operator()(int64_t /*outer*/, int64_t channel, int64_t /*end*/) const {
    if (to_library) {
      library_mean[channel] = static_cast<Number>(mean[channel]);
      inverse[channel] = static_cast<Number>(1 / std::sqrt(variance[channel] + eps));
      return;
    }
    const double spread = 1 / (double{inverse[channel]} * inverse[channel]) - eps;
    if (mean != nullptr) mean[channel] = library_mean[channel];
    if (variance != nullptr) variance[channel] = spread < 0 ? 0 : spread;
  }

  double* mean;
  double* variance;
  Number* library_mean;
  Number* inverse;
  double eps;
  bool to_library;
};

template <class Number>
struct keep_statistics {
  __device__ void operator()(int64_t /*outer*/, int64_t channel, int64_t /*end*/) const {
    mean[channel] = given_mean[channel];
    variance[channel] = given_variance[channel];
  }

  const Number* given_mean;
  const Number* given_variance;
  double* mean;
  double* variance;
};

/// The workspace has cuDNN's two saved statistics, and room for the weight gradients that nobody reads.
template <class T>
class legacy_batch_norm final : public launcher {
  using number = computed<T>;

 public:
  legacy_batch_norm(const normalisation& how, bool backward, const problem& task)
      : how_(how),
        backward_(backward),
        channels_(task.in[0].extents[1]),
        library_(device_context::of(task).cudnn_handle()),
        each_channel_(task, {1, channels_}) {
    const axes& x = task.in[0].extents;
    const cudnn::tensor_descriptor subject = channels_last_descriptor<T>(axes_of(x[0], x[1], x.product(2, x.rank)));
    handle_cache& handles = device_context::of(task).handles;
    x_ = handles(subject);
    weights_ = handles(describe_tensor(cudnn::data_type_of<number>, cudnn::tensor_format::nchw, axes_of(1, channels_)));
    workspace_bytes = 4 * static_cast<size_t>(round_up(channels_, 16)) * sizeof(number);
    note = "cuDNN, " + to_string(subject);
  }

  void run(const buffers& data) override {
    const auto spare = [&](int place) {
      return static_cast<number*>(data.workspace) + place * round_up(channels_, 16);
    };
    const void* const one = scalar_for(cudnn::data_type_of<T>, true);
    const void* const zero = scalar_for(cudnn::data_type_of<T>, false);
    constexpr cudnnBatchNormMode_t mode = CUDNN_BATCHNORM_SPATIAL;
    if (backward_) {
      each_channel_(convert_statistics<number>{static_cast<double*>(data.in[2]), static_cast<double*>(data.in[3]),
                                               spare(0), spare(1), how_.eps, true});
      check_with(cudnnBatchNormalizationBackward(
                     library_, mode, one, zero, one, zero, *x_, data.in[0], *x_, data.in[1], *x_, data.out[0],
                     *weights_, data.in[4], data.out[1] != nullptr ? data.out[1] : spare(2),
                     data.out[2] != nullptr ? data.out[2] : spare(3), how_.eps, spare(0), spare(1)),
                 "cudnnBatchNormalizationBackward", *x_);
    } else if (how_.kind == norm_kind::batch) {
      check_with(cudnnBatchNormalizationForwardTraining(library_, mode, one, zero, *x_, data.in[0], *x_, data.out[0],
                                                        *weights_, data.in[1], data.in[2], 0, nullptr, nullptr,
                                                        how_.eps, spare(0), spare(1)),
                 "cudnnBatchNormalizationForwardTraining", *x_);
      each_channel_(convert_statistics<number>{data.output<double>(1), data.output<double>(2), spare(0), spare(1),
                                               how_.eps, false});
    } else {
      check_with(
          cudnnBatchNormalizationForwardInference(library_, mode, one, zero, *x_, data.in[0], *x_, data.out[0],
                                                  *weights_, data.in[1], data.in[2], data.in[3], data.in[4], how_.eps),
          "cudnnBatchNormalizationForwardInference", *x_);
      if (data.out[1] != nullptr)
        each_channel_(keep_statistics<number>{data.input<number>(3), data.input<number>(4), data.output<double>(1),
                                              data.output<double>(2)});
    }
  }

 private:
  normalisation how_;
  bool backward_;
  int64_t channels_;
  cudnnHandle_t library_;
  grid<backend::cudnn_t> each_channel_;
  handle_cache::entry_for<cudnn::tensor_descriptor> x_;
  handle_cache::entry_for<cudnn::tensor_descriptor> weights_;
};

}  // namespace gpu

/// cuDNN has batch norm only with weights, and no gradient through statistics that were given. Version 4 keeps those in
/// another form.
template <class T>
struct norm_library<T, backend::cudnn_t> {
  [[gnu::cold]] static launcher_ptr make(const normalisation& how, bool backward, const problem& task) {
    using traits = cudnn::header_traits;
    const bool known = how.kind == norm_kind::batch || (how.kind == norm_kind::given_statistics && !backward);
    if (!gpu::takes_legacy_path(task.options) || !known || !how.affine || !gpu::fits_descriptor<T>(task.in[0]) ||
        how.eps < traits::batch_norm_least_epsilon || traits::batch_norm_keeps_inverse_variance) {
      return nullptr;
    }
    launcher_ptr call = new gpu::legacy_batch_norm<T>(how, backward, task);
    if (task.finish != epilogue::relu) return call;
    return new gpu::with_tail<T>(call, {task.out[0].size(), task.out[0].extents[1], 1}, false, true,
                                 gpu::device_context::of(task));
  }
};

}  // namespace tenon::detail
