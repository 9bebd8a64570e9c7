#pragma once

#include "../../../dsl/ops/matmul.hpp"
#include "../device/packets.hpp"

// A linear layer on one row, as in generating a token. It only streams the weights, and unlike cuBLASLt's kernels it
// can fetch them while the step before it still runs.
namespace tenon::detail::gpu {

template <class T>
struct row_product_job {
  int64_t packets;  ///< in x, and in a row of the weights
  int64_t outputs;
  int64_t pitch;
  bool adds;
  const T* x = nullptr;
  const T* weights = nullptr;
  const T* bias = nullptr;
  T* y = nullptr;
};

inline constexpr int row_product_threads = 128;

/// A warp for each output.
template <class T>
__global__ void __launch_bounds__(row_product_threads) multiply_row(const __grid_constant__ row_product_job<T> job) {
  using number = computed<T>;
  constexpr int lanes = widest_packet<T>;
  constexpr int few = 4;
  constexpr int line_packets = 8;
  const int lane = own_lane();
  const int64_t first = grid_position() / warp_threads;
  for (int64_t place = lane * line_packets; first < job.outputs && place < job.packets;
       place += warp_threads * line_packets) {
    prefetch(job.weights + first * job.pitch + place * lanes);
  }
  await_inputs();
  for (int64_t output = first; output < job.outputs; output += grid_size() / warp_threads) {
    const T bias = job.bias != nullptr ? job.bias[output] : T{};
    const T term = job.adds ? job.y[output] : T{};
    number sum = 0;
    for (int64_t start = lane; start < job.packets; start += few * warp_threads) {
      words<T, lanes> x[few]{};
      words<T, lanes> w[few]{};
      for_lanes<few>([&](int round) {
        const int64_t place = start + round * warp_threads;
        if (place >= job.packets) return;
        x[round] = load_words<lanes>(job.x, place);
        w[round] = load_words<lanes>(job.weights + output * job.pitch, place);
      });
      for_lanes<few>([&](int round) {
        for_lanes<lanes>([&](int item) {
          sum += number(items_of<T>(x[round]).items[item]) * number(items_of<T>(w[round]).items[item]);
        });
      });
    }
    sum = lane_sum(sum, warp_threads);
    if (lane == 0) job.y[output] = T(sum + number(bias) + number(term));
  }
}

template <class T>
class row_product final : public launcher {
 public:
  /// A few long rows would leave the device to a few warps.
  static bool suits(const product_layout& layout) {
    constexpr int lanes = widest_packet<T>;
    return layout.rows() == 1 && layout.batches == 1 && layout.a.strides[1] == 1 && layout.b.strides[0] == 1 &&
           layout.b.strides[1] % lanes == 0 && layout.depth() % lanes == 0 &&
           (layout.depth() <= 1024 * lanes || layout.columns() >= 1024);
  }

  row_product(const product_layout& layout, bool has_bias, const problem& task)
      : job_{layout.depth() / widest_packet<T>, layout.columns(), layout.b.strides[1], task.epilogue.adds},
        has_bias_(has_bias),
        device_(device_context::of(task)) {
    note = "a warp for each output";
  }

  void run(const buffers& data) override {
    job_.x = data.input<T>(0);
    job_.weights = data.input<T>(1);
    job_.bias = has_bias_ ? data.input<T>(2) : nullptr;
    job_.y = data.output<T>();
    launch(multiply_row<T>, {blocks_for(job_.outputs * warp_threads, row_product_threads), row_product_threads},
           device_.stream(), job_);
  }

 private:
  row_product_job<T> job_;
  bool has_bias_;
  device_context& device_;
};

}  // namespace tenon::detail::gpu
