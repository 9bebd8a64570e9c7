#pragma once

#include "../device/packets.hpp"

// What follows a product: y = activation(product * scale + shift + term).
namespace tenon::detail::gpu {

/// An activation that only clamps. NaN passes.
struct bounds {
  static bounds of(epilogue how) {
    return {how.clamps() ? 0 : -INFINITY, how.clamp == activation::relu6 ? 6 : INFINITY};
  }

  template <class Number>
  __device__ Number clamp(Number y) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<Number, float>) {
      asm("max.NaN.f32 %0, %0, %1; min.NaN.f32 %0, %0, %2;" : "+&f"(y) : "f"(low), "f"(high));
      return y;
    } else
#endif
    {
      return y <= low ? low : y > high ? high : y;
    }
  }

  /// Whether the gradient passes where the activation gave y.
  template <class Number>
  __device__ bool has_slope_at(Number y) const {
    return !(y <= low) && !(y >= high && high < INFINITY);
  }

  float low;
  float high;
};

/// The inputs of a product's step after its two operands.
template <class T>
struct epilogue_terms {
  /// `has_bias` says whether the op itself has one.
  epilogue_terms(bool has_bias, epilogue how, int64_t channel_count)
      : range(bounds::of(how)), channels(channel_count), folds(how.scales), shifts(has_bias || folds), adds(how.adds) {}

  void bind(const buffers& data) {
    factors = shifts ? data.in[2] : nullptr;
    term = adds ? data.input<T>(shifts ? 3 : 2) : nullptr;
  }

  template <int Count>
  __device__ packet<computed<T>, Count> shifts_from(int64_t first) const {
    if (folds) return load<Count>(static_cast<const computed<T>*>(factors) + first, 0);
    return converted<computed<T>>(shifts ? load<Count>(static_cast<const T*>(factors) + first, 0) : packet<T, Count>{});
  }
  template <int Count>
  __device__ packet<computed<T>, Count> scales_from(int64_t first) const {
    return folds ? load<Count>(static_cast<const computed<T>*>(factors) + channels + first, 0)
                 : repeated<Count>(computed<T>{1});
  }

  bounds range;
  int64_t channels;
  bool folds;  ///< a norm's shifts and scales stand in for the bias
  bool shifts;
  bool adds;
  const void* factors = nullptr;
  const T* term = nullptr;
};

/// Over dense data that is [outer, channels, inner].
template <class T, int Count>
__global__ void apply_epilogue(T* y, epilogue_terms<T> rest, int64_t size, int64_t inner) {
  await_inputs();
  for (int64_t place = grid_position(); place * Count < size; place += grid_size()) {
    int64_t position = place * Count;
    if (Count == 1) peel(position, inner);
    const int64_t channel = peel(position, rest.channels);
    auto own = converted<computed<T>>(load<Count>(y, place));
    const auto shift = rest.template shifts_from<Count>(channel);
    const auto scale = rest.template scales_from<Count>(channel);
    const auto other = rest.adds ? load<Count>(rest.term, place) : packet<T, Count>{};
#pragma unroll
    for (int lane = 0; lane < Count; ++lane) {
      if (rest.shifts) own.items[lane] = own.items[lane] * scale.items[lane] + shift.items[lane];
      if (rest.adds) own.items[lane] += other.items[lane];
      own.items[lane] = rest.range.clamp(own.items[lane]);
    }
    store(y, place, converted<T>(own));
  }
}

/// A product that the library does alone, and then its tail in one pass over the result.
template <class T>
class with_epilogue final : public launcher {
 public:
  with_epilogue(launcher_ptr product, const epilogue_terms<T>& rest, int64_t size, int64_t inner,
                device_context& device)
      : product_(std::move(product)), rest_(rest), size_(size), inner_(inner), device_(device) {
    workspace_bytes = product_->workspace_bytes;
    note = product_->note;
  }

  void run(const buffers& data) override {
    constexpr int lanes = widest_packet<T>;
    product_->run(data);
    rest_.bind(data);
    const bool wide = inner_ == 1 && rest_.channels % lanes == 0;
    launch(wide ? apply_epilogue<T, lanes> : apply_epilogue<T, 1>, {blocks_for(size_ / (wide ? lanes : 1))},
           device_.stream(), data.output<T>(), rest_, size_, inner_);
  }

 private:
  launcher_ptr product_;
  epilogue_terms<T> rest_;
  int64_t size_;
  int64_t inner_;
  device_context& device_;
};

/// A sum of no terms, which neither library takes: zeros, or nothing if it is to be added in place.
class empty_product final : public launcher {
 public:
  empty_product(const problem& task, int element_size, bool adds)
      : bytes_(adds ? 0 : static_cast<size_t>(task.out[0].size() * element_size)), device_(device_context::of(task)) {}

  void run(const buffers& data) override {
    if (bytes_ > 0) check(cudaMemsetAsync(data.out[0], 0, bytes_, device_.stream()), "cudaMemsetAsync");
  }

 private:
  size_t bytes_;
  device_context& device_;
};

}  // namespace tenon::detail::gpu
