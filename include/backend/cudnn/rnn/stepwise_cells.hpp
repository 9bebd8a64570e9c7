#pragma once

#include "../../../dsl/ops/sequences/recurrent_cell.hpp"
#include "../device/threads.hpp"

// One direction of a recurrent layer of any size and length, in either pass. A block takes a sample through all steps,
// and a warp takes a unit. Sequences are [steps, batch, features].
namespace tenon::detail::gpu::stepwise {

inline constexpr int walk_threads = 512;

template <class Number>
struct walk {
  int64_t batch;
  int64_t steps;
  int64_t hidden;
  int64_t size;  ///< of h
  bool reverse;
  const int64_t* lengths;  ///< this and the next four may be null
  const Number* bias_ih;
  const Number* bias_hh;
  const Number* weight_hr;
  const Number* weight_ih;
  const Number* weight_hh;
  Number* y;  ///< or its gradient
  int64_t y_pitch;
  Number* h;  ///< the states, or their gradients, from the first step to the last
  Number* c;
  Number* spare;  ///< one for each unit of each sample
  Number* saved;  ///< this and the next two are as op::recurrence has them, and null if no gradient follows
  Number* previous;
  Number* unprojected;
  const Number* gates = nullptr;  ///< W_ih x, or x itself for every gate if there is no W_ih
  Number* d_in = nullptr;
  Number* d_own = nullptr;
  Number* d_projected = nullptr;
};

/// The whole warp calls it. The terms of `a` are `pitch` apart.
template <class Number>
__device__ Number warp_dot(const Number* a, int64_t pitch, const Number* b, int64_t count) {
  Number sum = 0;
  for (int64_t term = own_lane(); term < count; term += warp_threads) sum += a[term * pitch] * b[term];
  return lane_sum(sum, warp_threads);
}

/// Shares the items among the block's warps, and waits for all.
__device__ void by_warps(int64_t count, auto function) {
  for (int64_t item = own_warp(); item < count; item += walk_threads / warp_threads) function(item);
  __syncthreads();
}

/// Calls `function(sample, row of the sequences, whether that is within the sample's length)` for this block's steps.
template <class Number>
__device__ void for_each_step(const walk<Number>& job, bool backwards, auto function) {
  for (int64_t sample = blockIdx.x; sample < job.batch; sample += gridDim.x) {
    const int64_t length = job.lengths != nullptr ? job.lengths[sample] : job.steps;
    for (int64_t step = 0; step < job.steps; ++step) {
      const int64_t time = backwards ? job.steps - 1 - step : step;
      function(sample, time * job.batch + sample, time < length);
    }
  }
}

template <class Number, cell_kind Cell>
__global__ void __launch_bounds__(walk_threads) forward(const __grid_constant__ walk<Number> job) {
  using rule = cell_rule<Cell>;
  await_inputs();
  for_each_step(job, job.reverse, [&](int64_t sample, int64_t row, bool moves) {
    Number* const h = job.h + sample * job.size;
    Number* const outputs = job.spare + sample * job.hidden;
    by_warps(job.hidden, [&](int64_t unit) {
      Number in[rule::gates];
      Number own[rule::gates];
      for (int gate = 0; gate < rule::gates; ++gate) {
        const int64_t line = gate * job.hidden + unit;
        in[gate] =
            job.gates[job.weight_ih != nullptr ? row * rule::gates * job.hidden + line : row * job.hidden + unit];
        own[gate] = warp_dot(job.weight_hh + line * job.size, 1, h, job.size);
        if (job.bias_ih != nullptr) in[gate] += job.bias_ih[line], own[gate] += job.bias_hh[line];
      }
      if (own_lane() != 0) return;
      Number kept[rule::saved]{};
      Number output = moves && Cell == cell_kind::gru ? h[unit] : 0;
      if (moves) rule::forward(in, own, output, job.c[sample * job.hidden + unit], kept);
      outputs[unit] = output;
      if (job.saved == nullptr) return;
      for (int note = 0; note < rule::saved; ++note)
        job.saved[(row * rule::saved + note) * job.hidden + unit] = kept[note];
      if (job.weight_hr != nullptr) job.unprojected[row * job.hidden + unit] = output;
    });
    by_warps(job.size, [&](int64_t feature) {
      const Number next = job.weight_hr != nullptr
                              ? warp_dot(job.weight_hr + feature * job.hidden, 1, outputs, job.hidden)
                              : outputs[feature];
      if (own_lane() != 0) return;
      job.y[row * job.y_pitch + feature] = moves ? next : 0;
      if (job.previous != nullptr) job.previous[row * job.size + feature] = moves ? h[feature] : 0;
      if (moves) h[feature] = next;
    });
  });
}

template <class Number, cell_kind Cell>
__global__ void __launch_bounds__(walk_threads) backward(const __grid_constant__ walk<Number> job) {
  using rule = cell_rule<Cell>;
  await_inputs();
  const bool projects = job.weight_hr != nullptr;
  const int64_t lines = rule::gates * job.hidden;
  for_each_step(job, !job.reverse, [&](int64_t sample, int64_t row, bool moves) {
    Number* const dh = job.h + sample * job.size;
    Number* const direct = job.spare + sample * job.hidden;  // what reaches the old h other than through W_hh
    for (int64_t feature = threadIdx.x; feature < job.size; feature += walk_threads) {
      if (moves) dh[feature] += job.y[row * job.y_pitch + feature];
      if (projects) job.d_projected[row * job.size + feature] = moves ? dh[feature] : 0;
    }
    __syncthreads();
    by_warps(job.hidden, [&](int64_t unit) {
      Number d_output = projects ? warp_dot(job.weight_hr + unit, job.hidden, dh, job.size) : dh[unit];
      if (own_lane() != 0) return;
      Number kept[rule::saved];
      Number d_in[rule::gates]{};
      Number d_own[rule::gates]{};
      for (int note = 0; note < rule::saved; ++note)
        kept[note] = job.saved[(row * rule::saved + note) * job.hidden + unit];
      if (moves) rule::backward(kept, d_output, job.c[sample * job.hidden + unit], d_in, d_own);
      direct[unit] = d_output;
      for (int gate = 0; gate < rule::gates; ++gate) {
        job.d_in[row * lines + gate * job.hidden + unit] = d_in[gate];
        job.d_own[row * lines + gate * job.hidden + unit] = d_own[gate];
      }
    });
    by_warps(moves ? job.size : 0, [&](int64_t feature) {
      const Number carried = warp_dot(job.weight_hh + feature, job.size, job.d_own + row * lines, lines);
      if (own_lane() == 0) dh[feature] = carried + (projects ? 0 : direct[feature]);
    });
  });
}

/// An operand of a product: its strides along the result's rows and columns, and along the sum. Null stands for ones.
template <class Number>
struct factor {
  [[nodiscard]] __device__ Number at(int64_t row, int64_t column, int64_t term) const {
    return data != nullptr ? data[row * row_stride + column * column_stride + term * term_stride] : 1;
  }

  const Number* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t term_stride = 0;
};

struct product_extents {
  int64_t rows;
  int64_t columns;
  int64_t terms;
};

/// A thread for each element of a row-major result. A sum over all steps is long, so it is kept in `double`.
template <class Number, class Out>
__global__ void multiply(factor<Number> a, factor<Number> b, product_extents size, bool adds, Out* out) {
  await_inputs();
  for (int64_t place = grid_position(); place < size.rows * size.columns; place += grid_size()) {
    int64_t row = place;
    const int64_t column = peel(row, size.columns);
    double sum = adds ? static_cast<Number>(out[place]) : 0;
#pragma unroll 8
    for (int64_t term = 0; term < size.terms; ++term) sum += a.at(row, column, term) * b.at(row, column, term);
    out[place] = static_cast<Out>(static_cast<Number>(sum));
  }
}

/// Null gives zeros.
template <class To, class From>
__global__ void convert(To* to, const From* from, int64_t count) {
  await_inputs();
  for (int64_t place = grid_position(); place < count; place += grid_size()) {
    to[place] = from != nullptr ? static_cast<To>(from[place]) : To{};
  }
}

}  // namespace tenon::detail::gpu::stepwise
