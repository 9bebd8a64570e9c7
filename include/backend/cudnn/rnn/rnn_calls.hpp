#pragma once

#include "../descriptors/descriptor_handle.hpp"

// Not every version has these types. The opaque structs have had these names wherever they exist.
struct cudnnRNNDataStruct;
struct cudnnPersistentRNNPlan;

namespace tenon::detail::gpu {

/// A stack of recurrent layers over sequences that are stored [steps, batch, features].
struct rnn_problem {
  [[nodiscard]] int64_t size() const { return rnn.projected > 0 ? rnn.projected : rnn.hidden; }
  [[nodiscard]] int64_t directions() const { return rnn.bidirectional ? 2 : 1; }

  cudnn::rnn_descriptor rnn;
  int64_t batch;
  int64_t steps;
  bool training;
  bool tf32 = false;
};

inline std::string to_string(const rnn_problem& task) {
  return text(
      {to_string(task.rnn), ", batch ", task.batch, ", ", task.steps, " steps", task.training ? ", training" : ""});
}

/// States and their gradients may be null: zeros going in, and not wanted coming out.
struct rnn_memory {
  const std::int32_t* lengths = nullptr;  ///< on the device
  void* weights = nullptr;
  void* work = nullptr;
  void* reserve = nullptr;
  void *x = nullptr, *h0 = nullptr, *c0 = nullptr;
  void *y = nullptr, *h = nullptr, *c = nullptr;
  void *dy = nullptr, *dh = nullptr, *dc = nullptr;
  void *dx = nullptr, *dh0 = nullptr, *dc0 = nullptr;
  void* d_weights = nullptr;  ///< it is added to
};

/// cuDNN's calls for one such problem: the v8 interface, or before 8 the one with a descriptor for each step.
template <class Traits = cudnn::header_traits>
class rnn_calls {
  static constexpr bool is_v8 = Traits::rnn == cudnn::rnn_interface::v8;
  static constexpr bool is_older = !is_v8 && Traits::rnn != cudnn::rnn_interface::none;
  using tensor_handle = cudnn::descriptor_handle<cudnn::tensor_descriptor, Traits>;
  using filter_handle = cudnn::descriptor_handle<cudnn::filter_descriptor, Traits>;

 public:
  rnn_calls(cudnnHandle_t library, const rnn_problem& task)
      : library_(library),
        task_(task),
        subject_(to_string(task)),
        dropout_(make_dropout()),
        rnn_(task.rnn, {task.tf32, library, dropout_.get()}),
        h_(packed(axes_of(task.rnn.layers * task.directions(), task.batch, task.size()))),
        c_(packed(axes_of(task.rnn.layers * task.directions(), task.batch, task.rnn.hidden))),
        x_step_(packed(axes_of(task.batch, task.rnn.inputs, 1))),
        y_step_(packed(axes_of(task.batch, task.directions() * task.size(), 1))) {
    if constexpr (is_v8) start();
    if constexpr (is_older) start_older();
  }

  /// Where a gate's matrix, or its bias, lies in the weights. Numbers from 0 act on the input, and the rest on the
  /// state.
  [[nodiscard]] size_t offset_of(int direction, int number, bool bias, void* weights) const {
    void* found[2]{};
    if constexpr (is_v8) {
      const tensor_handle unread[] = {packed(axes_of(1, 1, 1)), packed(axes_of(1, 1, 1))};
      call(cudnnGetRNNWeightParams(library(), rnn_.get(), direction, weight_bytes, weights, number, unread[0].get(),
                                   &found[0], unread[1].get(), &found[1]),
           "cudnnGetRNNWeightParams");
    } else if constexpr (is_older) {
      const filter_handle unread(flat(1));
      call(bias ? cudnnGetRNNLinLayerBiasParams(library(), rnn_.get(), direction, x_step_.get(), weights_->get(),
                                                weights, number, unread.get(), &found[1])
                : cudnnGetRNNLinLayerMatrixParams(library(), rnn_.get(), direction, x_step_.get(), weights_->get(),
                                                  weights, number, unread.get(), &found[0]),
           "cudnnGetRNNLinLayerParams");
    }
    if (found[bias ? 1 : 0] == nullptr) fail<device_error>({"cuDNN has no place for a weight of ", subject_});
    return static_cast<size_t>(static_cast<std::byte*>(found[bias ? 1 : 0]) - static_cast<std::byte*>(weights));
  }

  /// One for each sample, on the host. They start as the number of steps.
  void set_lengths([[maybe_unused]] const std::int32_t* lengths) {
    if constexpr (is_v8) {
      const int layout = task_.rnn.padded ? 0 : 1;  // step-major, with padding or packed
      for (const auto& [data, features] :
           {std::pair{x_.get(), task_.rnn.inputs}, std::pair{y_.get(), task_.directions() * task_.size()}}) {
        call(cudnnSetRNNDataDescriptor(late<Traits>(data), late<Traits>(task_.rnn.type), late<Traits>(layout), steps(),
                                       static_cast<int>(task_.batch), static_cast<int>(features), lengths,
                                       task_.rnn.padded ? &zero_ : nullptr),
             "cudnnSetRNNDataDescriptor");
      }
    }
  }

  void forward([[maybe_unused]] const rnn_memory& at) const {
    if constexpr (is_v8) {
      call(cudnnRNNForward(library(), rnn_.get(), mode(), at.lengths, x_.get(), at.x, y_.get(), at.y, h_.get(), at.h0,
                           at.h, c_.get(), at.c0, at.c, weight_bytes, at.weights, work_bytes, at.work, reserve_bytes,
                           task_.training ? at.reserve : nullptr),
           "cudnnRNNForward");
    } else if constexpr (is_older) {
      if (task_.training) {
        call(cudnnRNNForwardTraining(library(), rnn_.get(), steps(), x_steps_.data(), at.x, h_.get(), at.h0, c_.get(),
                                     at.c0, weights_->get(), at.weights, y_steps_.data(), at.y, h_.get(), at.h,
                                     c_.get(), at.c, at.work, work_bytes, at.reserve, reserve_bytes),
             "cudnnRNNForwardTraining");
      } else {
        call(cudnnRNNForwardInference(library(), rnn_.get(), steps(), x_steps_.data(), at.x, h_.get(), at.h0, c_.get(),
                                      at.c0, weights_->get(), at.weights, y_steps_.data(), at.y, h_.get(), at.h,
                                      c_.get(), at.c, at.work, work_bytes),
             "cudnnRNNForwardInference");
      }
    }
  }

  /// The gradients of the data, and then, from what that leaves in the reserve space, those of the weights.
  void backward([[maybe_unused]] const rnn_memory& at) const {
    if constexpr (is_v8) {
      call(cudnnRNNBackwardData_v8(library(), rnn_.get(), at.lengths, y_.get(), at.y, at.dy, x_.get(), at.dx, h_.get(),
                                   at.h0, at.dh, at.dh0, c_.get(), at.c0, at.dc, at.dc0, weight_bytes, at.weights,
                                   work_bytes, at.work, reserve_bytes, at.reserve),
           "cudnnRNNBackwardData_v8");
      if (at.d_weights == nullptr) return;
      call(cudnnRNNBackwardWeights_v8(library(), rnn_.get(), late<Traits>(0), at.lengths, x_.get(), at.x, h_.get(),
                                      at.h0, y_.get(), at.y, weight_bytes, at.d_weights, work_bytes, at.work,
                                      reserve_bytes, at.reserve),
           "cudnnRNNBackwardWeights_v8");
    } else if constexpr (is_older) {
      call(cudnnRNNBackwardData(library(), rnn_.get(), steps(), y_steps_.data(), at.y, y_steps_.data(), at.dy, h_.get(),
                                at.dh, c_.get(), at.dc, weights_->get(), at.weights, h_.get(), at.h0, c_.get(), at.c0,
                                x_steps_.data(), at.dx, h_.get(), at.dh0, c_.get(), at.dc0, at.work, work_bytes,
                                at.reserve, reserve_bytes),
           "cudnnRNNBackwardData");
      if (at.d_weights == nullptr) return;
      call(cudnnRNNBackwardWeights(library(), rnn_.get(), steps(), x_steps_.data(), at.x, h_.get(), at.h0,
                                   y_steps_.data(), at.y, at.work, work_bytes, weights_->get(), at.d_weights,
                                   at.reserve, reserve_bytes),
           "cudnnRNNBackwardWeights");
    }
  }

  size_t weight_bytes = 0;
  size_t work_bytes = 0;
  size_t reserve_bytes = 0;

 private:
  template <class Raw>
  static std::shared_ptr<Raw> owning(Raw* raw, void (*destroy)(Raw*)) {
    return {raw, [destroy](Raw* held) {
              if (!exit_watch::exiting()) destroy(held);
            }};
  }

  [[nodiscard]] auto library() const { return late<Traits>(library_); }
  [[nodiscard]] auto mode() const { return late<Traits>(task_.training ? 1 : 0); }
  [[nodiscard]] int steps() const { return static_cast<int>(task_.steps); }
  [[nodiscard]] bool is_dynamic() const { return task_.rnn.algorithm == cudnn::rnn_algorithm::persistent_dynamic; }
  void call(cudnnStatus_t status, const char* name) const { check(status, name, subject_); }

  /// These calls want three axes, not four.
  [[nodiscard]] tensor_handle packed(const axes& extents) const {
    return tensor_handle({task_.rnn.type, cudnn::tensor_format::nchw, extents, laid_out<row_major>(extents).strides});
  }
  [[nodiscard]] cudnn::filter_descriptor flat(int64_t count) const {
    return {task_.rnn.type, cudnn::tensor_format::nchw, axes_of(count, 1, 1)};
  }

  /// Dropout is Tenon's own, between calls. The older setters want a descriptor all the same.
  [[nodiscard]] std::shared_ptr<cudnnDropoutStruct> make_dropout() const {
    Traits::template require<cudnn::feature::rnn>();
    std::shared_ptr<cudnnDropoutStruct> result;
    if constexpr (is_older) {
      cudnnDropoutStruct* made = nullptr;
      call(cudnnCreateDropoutDescriptor(late<Traits>(&made)), "cudnnCreateDropoutDescriptor");
      result = owning<cudnnDropoutStruct>(
          made, [](cudnnDropoutStruct* raw) { cudnnDestroyDropoutDescriptor(late<Traits>(raw)); });
      call(cudnnSetDropoutDescriptor(made, library(), 0, nullptr, 0, 0), "cudnnSetDropoutDescriptor");
    }
    return result;
  }

  void start() {
    for (std::shared_ptr<cudnnRNNDataStruct>* data : {&x_, &y_}) {
      cudnnRNNDataStruct* made = nullptr;
      call(cudnnCreateRNNDataDescriptor(late<Traits>(&made)), "cudnnCreateRNNDataDescriptor");
      *data = owning<cudnnRNNDataStruct>(
          made, [](cudnnRNNDataStruct* raw) { cudnnDestroyRNNDataDescriptor(late<Traits>(raw)); });
    }
    set_lengths(std::vector<std::int32_t>(static_cast<size_t>(task_.batch), steps()).data());
    if (is_dynamic()) {
      call(cudnnBuildRNNDynamic(library(), rnn_.get(), static_cast<int>(task_.batch)), "cudnnBuildRNNDynamic");
    }
    call(cudnnGetRNNWeightSpaceSize(library(), rnn_.get(), &weight_bytes), "cudnnGetRNNWeightSpaceSize");
    call(cudnnGetRNNTempSpaceSizes(library(), rnn_.get(), mode(), x_.get(), &work_bytes, &reserve_bytes),
         "cudnnGetRNNTempSpaceSizes");
  }

  void start_older() {
    if (task_.rnn.padded) {
      fail<device_error>({"samples with lengths of their own need cuDNN 8 or later (for ", subject_, ")"});
    }
    x_steps_.assign(static_cast<size_t>(task_.steps), x_step_.get());
    y_steps_.assign(static_cast<size_t>(task_.steps), y_step_.get());
    if constexpr (Traits::rnn == cudnn::rnn_interface::v6) {
      if (is_dynamic()) {
        cudnnPersistentRNNPlan* made = nullptr;
        call(cudnnCreatePersistentRNNPlan(rnn_.get(), static_cast<int>(task_.batch), late<Traits>(task_.rnn.type),
                                          &made),
             "cudnnCreatePersistentRNNPlan");
        plan_ = owning<cudnnPersistentRNNPlan>(
            made, [](cudnnPersistentRNNPlan* raw) { cudnnDestroyPersistentRNNPlan(late<Traits>(raw)); });
        call(cudnnSetPersistentRNNPlan(rnn_.get(), late<Traits>(made)), "cudnnSetPersistentRNNPlan");
      }
    }
    call(cudnnGetRNNParamsSize(library(), rnn_.get(), x_step_.get(), &weight_bytes, late<Traits>(task_.rnn.type)),
         "cudnnGetRNNParamsSize");
    weights_.emplace(flat(static_cast<int64_t>(weight_bytes) / size_of(task_.rnn.type)));
    call(cudnnGetRNNWorkspaceSize(library(), rnn_.get(), steps(), x_steps_.data(), &work_bytes),
         "cudnnGetRNNWorkspaceSize");
    if (!task_.training) return;
    call(cudnnGetRNNTrainingReserveSize(library(), rnn_.get(), steps(), x_steps_.data(), &reserve_bytes),
         "cudnnGetRNNTrainingReserveSize");
  }

  cudnnHandle_t library_;
  rnn_problem task_;
  std::string subject_;
  std::shared_ptr<cudnnDropoutStruct> dropout_;
  std::shared_ptr<cudnnPersistentRNNPlan> plan_;
  cudnn::descriptor_handle<cudnn::rnn_descriptor, Traits> rnn_;
  tensor_handle h_, c_, x_step_, y_step_;
  double zero_ = 0;  ///< in any floating type
  std::shared_ptr<cudnnRNNDataStruct> x_, y_;
  std::vector<cudnnTensorDescriptor_t> x_steps_, y_steps_;
  std::optional<filter_handle> weights_;
};

}  // namespace tenon::detail::gpu
