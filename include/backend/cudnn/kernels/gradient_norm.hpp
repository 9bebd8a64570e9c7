#pragma once

#include "../../../dsl/ops/reductions/gradient_norm.hpp"
#include "../device/threads.hpp"

namespace tenon::detail {
namespace gpu {

/// As many gradients as fit among a kernel's arguments.
struct gradient_batch {
  static constexpr int capacity = 190;
  static constexpr int64_t per_block = 16 * block_threads;

  const float* gradients[capacity];
  int64_t sizes[capacity];
  unsigned end_block[capacity];
};

template <class Batch>
__global__ void square_gradients(const __grid_constant__ Batch batch, double* totals) {
  await_inputs();
  int own = 0;
  while (blockIdx.x >= batch.end_block[own]) ++own;
  const int64_t first = (blockIdx.x - (own > 0 ? batch.end_block[own - 1] : 0)) * Batch::per_block + threadIdx.x;
  double squares = 0;
#pragma unroll
  for (int64_t place = 0; place < Batch::per_block; place += block_threads) {
    const double item = first + place < batch.sizes[own] ? batch.gradients[own][first + place] : 0;
    squares += item * item;
  }
  squares = block_sum(squares);
  if (threadIdx.x == 0) totals[blockIdx.x] = squares;
}

template <class Control>
__global__ void settle_gradients(Control op, typename Control::states states, const double* totals, int64_t count,
                                 const int* skip) {
  await_inputs();
  double squares = 0;
  for (int64_t place = threadIdx.x; place < count; place += blockDim.x) squares += totals[place];
  squares = block_sum(squares);
  if (threadIdx.x == 0 && *skip == 0) op.settle(squares, states);
}

/// The workspace has a total for each block.
template <class Control>
class gradient_norm final : public launcher {
 public:
  gradient_norm(const Control& op, const problem& task)
      : op_(op), device_(device_context::of(task)), skip_(device_.faults().in_this_call) {
    for (size_t input = Control::first_gradient; input < task.in.size(); ++input) {
      workspace_bytes +=
          static_cast<size_t>(divide_up(sizes_.push_back(task.in[input].size()), gradient_batch::per_block)) *
          sizeof(double);
    }
  }

  void run(const buffers& data) override {
    auto* const totals = static_cast<double*>(data.workspace);
    int64_t done = 0;
    for (size_t next = 0; next < sizes_.size();) {
      gradient_batch batch{};
      int64_t blocks = 0;
      for (int place = 0; place < gradient_batch::capacity && next < sizes_.size(); ++place, ++next) {
        batch.gradients[place] = data.input<float>(Control::first_gradient + next);
        batch.sizes[place] = sizes_[next];
        batch.end_block[place] = static_cast<unsigned>(blocks += divide_up(sizes_[next], gradient_batch::per_block));
      }
      if (blocks > 0) launch(square_gradients<gradient_batch>, {blocks}, device_.stream(), batch, totals + done);
      done += blocks;
    }
    launch(settle_gradients<Control>, {1}, device_.stream(), op_, Control::states_of(data), totals, done, skip_);
  }

 private:
  Control op_;
  device_context& device_;
  const int* skip_;
  vector<int64_t> sizes_;
};

}  // namespace gpu

template <>
struct kernel<op::gradient_norm, backend::cudnn_t> {
  template <class... Operands, class Op>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return new gpu::gradient_norm<Op>(op, task);
  }
};

}  // namespace tenon::detail
