#pragma once

#include "../conv/epilogue.hpp"

// A product of a few rows that aren't whole packets, as in a squeeze-and-excitation block. The libraries' kernels for
// those give all of the depth to one block.
namespace tenon::detail::gpu {

/// x is [rows, depth], the weights are [outputs, depth] and y is [rows, outputs], all dense.
template <class T>
struct small_product_job {
  int rows;
  int depth;
  epilogue_terms<T> rest;
  const T* x = nullptr;
  const T* weights = nullptr;
  T* y = nullptr;
};

/// A warp for each element of y.
template <class T>
__global__ void multiply_small(const __grid_constant__ small_product_job<T> job) {
  using number = computed<T>;
  constexpr int few = 8;
  int64_t row = grid_position() / warp_threads;
  const int64_t output = peel(row, job.rest.channels);
  await_inputs();
  if (row >= job.rows) return;
  const int64_t place = row * job.rest.channels + output;
  const number shift = job.rest.template shifts_from<1>(output).items[0];
  const number scale = job.rest.template scales_from<1>(output).items[0];
  const T term = job.rest.adds ? job.rest.term[place] : T{};
  number sum = 0;
  for (int start = own_lane(); start < job.depth; start += few * warp_threads) {
    T factors[few][2]{};
    for_lanes<few>([&](int round) {
      const int own = start + round * warp_threads;
      if (own >= job.depth) return;
      factors[round][0] = job.x[row * job.depth + own];
      factors[round][1] = job.weights[output * job.depth + own];
    });
    for_lanes<few>([&](int round) { sum += number(factors[round][0]) * number(factors[round][1]); });
  }
  sum = lane_sum(sum, warp_threads);
  if (own_lane() == 0) job.y[place] = T(job.rest.range.clamp(sum * scale + shift + number(term)));
}

template <class T>
class small_product final : public launcher {
 public:
  static bool suits(int64_t rows, int64_t depth, int64_t outputs) {
    return rows <= 8 && depth > 0 && depth <= 4096 && rows * depth * outputs <= 1 << 20;
  }

  /// If it works `in_place`, the output holds the term.
  small_product(int64_t rows, int64_t depth, const epilogue_terms<T>& rest, bool in_place, device_context& device)
      : job_{static_cast<int>(rows), static_cast<int>(depth), rest}, in_place_(in_place), device_(device) {
    note = "a warp for each output";
  }

  void run(const buffers& data) override {
    void* const in[] = {data.in[0], data.in[1], job_.rest.shifts ? data.in[2] : data.out[0], data.out[0]};
    job_.rest.bind(in_place_ ? buffers{in, data.out, nullptr} : data);
    job_.x = data.input<T>(0);
    job_.weights = data.input<T>(1);
    job_.y = data.output<T>();
    launch(multiply_small<T>, {divide_up(job_.rows * job_.rest.channels, threads / warp_threads), threads},
           device_.stream(), job_);
  }

 private:
  static constexpr int threads = 128;

  small_product_job<T> job_;
  bool in_place_;
  device_context& device_;
};

}  // namespace tenon::detail::gpu
