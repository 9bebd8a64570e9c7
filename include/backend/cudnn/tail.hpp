#pragma once

#include "launch.hpp"

namespace tenon::detail::gpu {

/// Dense data as [outer, channels, inner].
struct channel_extents {
  int64_t size;
  int64_t channels;
  int64_t inner;
};

template <class T, int Count>
__global__ void apply_tail(T* y, const T* bias, channel_extents shape, bool relu) {
  for (int64_t first = grid_position() * Count; first < shape.size; first += grid_size() * Count) {
    int64_t rest = first;
    if (Count == 1) peel(rest, shape.inner);
    const int64_t channel = peel(rest, shape.channels);
    auto own = converted<computed<T>>(*reinterpret_cast<bundle<T, Count>*>(y + first));
#pragma unroll
    for (int lane = 0; lane < Count; ++lane) {
      if (bias != nullptr) own.items[lane] += bias[channel + lane];
      if (relu && own.items[lane] <= 0) own.items[lane] = 0;
    }
    *reinterpret_cast<bundle<T, Count>*>(y + first) = converted<T>(own);
  }
}

/// A product that the library does alone, and then the bias (input 2) and ReLU in one pass over its result.
template <class T>
class with_tail final : public launcher {
 public:
  with_tail(launcher_ptr product, const channel_extents& shape, bool bias, bool relu, device_context& device)
      : product_(std::move(product)), shape_(shape), bias_(bias), relu_(relu), device_(device) {
    workspace_bytes = product_->workspace_bytes;
    note = product_->note;
  }

  void run(const buffers& data) override {
    product_->run(data);
    const bool wide = shape_.inner == 1 && shape_.channels % 4 == 0;
    launch(wide ? apply_tail<T, 4> : apply_tail<T, 1>, {blocks_for(shape_.size / (wide ? 4 : 1))}, device_.stream(),
           data.output<T>(), bias_ ? data.input<T>(2) : nullptr, shape_, relu_);
  }

 private:
  launcher_ptr product_;
  channel_extents shape_;
  bool bias_;
  bool relu_;
  device_context& device_;
};

/// A sum of no terms, which neither library takes: zeros, or nothing if it is to be added.
class empty_product final : public launcher {
 public:
  empty_product(const problem& task, int element_size)
      : bytes_(task.finish == epilogue::add ? 0 : static_cast<size_t>(task.out[0].size() * element_size)),
        device_(device_context::of(task)) {}

  void run(const buffers& data) override {
    if (bytes_ > 0) check(cudaMemsetAsync(data.out[0], 0, bytes_, device_.stream()), "cudaMemsetAsync");
  }

 private:
  size_t bytes_;
  device_context& device_;
};

}  // namespace tenon::detail::gpu
