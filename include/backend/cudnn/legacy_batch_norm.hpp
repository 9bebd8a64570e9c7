#pragma once

#include "../portable/norm.hpp"
#include "grid.hpp"
#include "library_call.hpp"
#include "tail.hpp"

namespace tenon::detail::gpu {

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

/// The workspace has cuDNN's two saved statistics, room for the weight gradients that nobody reads, and cuDNN's own.
template <class T, class Traits = cudnn::header_traits>
class legacy_batch_norm final : public launcher {
  using number = computed<T>;

 public:
  legacy_batch_norm(const normalisation& how, bool backward, const problem& task)
      : how_(how),
        backward_(backward),
        pitch_(round_up(task.in[0].extents[1], 64)),
        library_(device_context::of(task).cudnn_handle()),
        each_channel_(task, {1, task.in[0].extents[1]}) {
    const axes& x = task.in[0].extents;
    const cudnn::tensor_descriptor subject = channels_last_descriptor<T>(axes_of(x[0], x[1], x.product(2, x.rank)));
    handle_cache& handles = device_context::of(task).handles;
    x_ = handles(subject);
    weights_ = handles(describe_tensor(cudnn::data_type_of<number>, cudnn::tensor_format::nchw, axes_of(1, x[1])));
    if (how.kind == norm_kind::batch) own_bytes_ = persistent_workspace(task.options.workspace_limit);
    runs_alone = own_bytes_.has_value();  // its blocks may wait for each other, and so need the whole device
    workspace_bytes = 4 * static_cast<size_t>(pitch_) * sizeof(number) + own_bytes_.value_or(0);
    note = text({"cuDNN, ", own_bytes_ ? "persistent, " : "", to_string(subject)});
  }

  void run(const buffers& data) override {
    if (backward_) return differentiate(data);
    how_.kind == norm_kind::batch ? train(data) : evaluate(data);
  }

 private:
  static constexpr auto persistent = late<Traits>(2);
  static constexpr auto nothing_fused = late<Traits>(0);

  /// Nothing if the persistent mode can't be had, or would need memory that lasts from one pass to the other.
  [[nodiscard]] std::optional<size_t> persistent_workspace([[maybe_unused]] size_t limit) const {
    if constexpr (Traits::has_persistent_batch_norm && !std::is_same_v<T, double>) {
      size_t bytes = 0;
      size_t reserve = 0;
      const cudnnStatus_t status =
          backward_
              ? cudnnGetBatchNormalizationBackwardExWorkspaceSize(library_, persistent, nothing_fused, *x_, nullptr,
                                                                  *x_, nullptr, *x_, *weights_, nullptr, &bytes)
              : cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(library_, persistent, nothing_fused, *x_,
                                                                         nullptr, *x_, *weights_, nullptr, &bytes);
      if (is_unsupported(status)) return std::nullopt;
      check_with(status, "cudnnGetBatchNormalizationExWorkspaceSize", *x_);
      check_with(cudnnGetBatchNormalizationTrainingExReserveSpaceSize(library_, persistent, nothing_fused, nullptr, *x_,
                                                                      &reserve),
                 "cudnnGetBatchNormalizationTrainingExReserveSpaceSize", *x_);
      if (reserve == 0 && bytes <= limit) return bytes;
    }
    return std::nullopt;
  }

  [[nodiscard]] number* spare(const buffers& data, int place) const {
    return static_cast<number*>(data.workspace) + place * pitch_;
  }

  void train(const buffers& data) const {
    number* const mean = spare(data, 0);
    number* const inverse = spare(data, 1);
    if (!own_bytes_) {
      check_with(cudnnBatchNormalizationForwardTraining(library_, CUDNN_BATCHNORM_SPATIAL, one_, zero_, *x_, data.in[0],
                                                        *x_, data.out[0], *weights_, data.in[1], data.in[2], 0, nullptr,
                                                        nullptr, how_.eps, mean, inverse),
                 "cudnnBatchNormalizationForwardTraining", *x_);
    } else if constexpr (Traits::has_persistent_batch_norm) {
      check_with(cudnnBatchNormalizationForwardTrainingEx(library_, persistent, nothing_fused, one_, zero_, *x_,
                                                          data.in[0], nullptr, nullptr, *x_, data.out[0], *weights_,
                                                          data.in[1], data.in[2], 0, nullptr, nullptr, how_.eps, mean,
                                                          inverse, nullptr, spare(data, 4), *own_bytes_, nullptr, 0),
                 "cudnnBatchNormalizationForwardTrainingEx", *x_);
    }
    each_channel_(
        convert_statistics<number>{data.output<double>(1), data.output<double>(2), mean, inverse, how_.eps, false});
  }

  void differentiate(const buffers& data) const {
    number* const mean = spare(data, 0);
    number* const inverse = spare(data, 1);
    void* const dweight = data.out[1] != nullptr ? data.out[1] : spare(data, 2);
    void* const dbias = data.out[2] != nullptr ? data.out[2] : spare(data, 3);
    each_channel_(convert_statistics<number>{static_cast<double*>(data.in[2]), static_cast<double*>(data.in[3]), mean,
                                             inverse, how_.eps, true});
    if (!own_bytes_) {
      check_with(cudnnBatchNormalizationBackward(library_, CUDNN_BATCHNORM_SPATIAL, one_, zero_, one_, zero_, *x_,
                                                 data.in[0], *x_, data.in[1], *x_, data.out[0], *weights_, data.in[4],
                                                 dweight, dbias, how_.eps, mean, inverse),
                 "cudnnBatchNormalizationBackward", *x_);
    } else if constexpr (Traits::has_persistent_batch_norm) {
      check_with(cudnnBatchNormalizationBackwardEx(
                     library_, persistent, nothing_fused, one_, zero_, one_, zero_, *x_, data.in[0], nullptr, nullptr,
                     *x_, data.in[1], nullptr, nullptr, *x_, data.out[0], *weights_, data.in[4], nullptr, dweight,
                     dbias, how_.eps, mean, inverse, nullptr, spare(data, 4), *own_bytes_, nullptr, 0),
                 "cudnnBatchNormalizationBackwardEx", *x_);
    }
  }

  void evaluate(const buffers& data) const {
    check_with(cudnnBatchNormalizationForwardInference(library_, CUDNN_BATCHNORM_SPATIAL, one_, zero_, *x_, data.in[0],
                                                       *x_, data.out[0], *weights_, data.in[1], data.in[2], data.in[3],
                                                       data.in[4], how_.eps),
               "cudnnBatchNormalizationForwardInference", *x_);
    if (data.out[1] == nullptr) return;
    each_channel_(keep_statistics<number>{data.input<number>(3), data.input<number>(4), data.output<double>(1),
                                          data.output<double>(2)});
  }

  normalisation how_;
  bool backward_;
  int64_t pitch_;
  cudnnHandle_t library_;
  grid<backend::cudnn_t> each_channel_;
  const void* one_ = scalar_for(cudnn::data_type_of<T>, true);
  const void* zero_ = scalar_for(cudnn::data_type_of<T>, false);
  handle_cache::entry_for<cudnn::tensor_descriptor> x_;
  handle_cache::entry_for<cudnn::tensor_descriptor> weights_;
  std::optional<size_t> own_bytes_;  ///< set in the persistent mode
};

/// Null off the legacy path. cuDNN has batch norm only with weights, and no gradient through statistics that were
/// given. Version 4 keeps those in another form.
template <class T>
[[gnu::cold]] launcher_ptr legacy_norm(const normalisation& how, bool backward, const problem& task) {
  using traits = cudnn::header_traits;
  if (!takes_legacy_path(task.options) || (how.kind != norm_kind::batch && backward) || !how.affine ||
      !fits_descriptor<T>(task.in[0]) || how.eps < traits::batch_norm_least_epsilon ||
      traits::batch_norm_keeps_inverse_variance || has(task.finish, epilogue::add | epilogue::gates)) {
    return nullptr;
  }
  launcher_ptr call = new legacy_batch_norm<T>(how, backward, task);
  if (task.finish == epilogue::none) return call;
  return new with_tail<T>(call, {false, task.finish, task.out[0].extents[1]}, task.out[0].size(), 1,
                          device_context::of(task));
}

}  // namespace tenon::detail::gpu
