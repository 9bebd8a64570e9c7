#pragma once

#include "../../dsl/ops/update.hpp"
#include "launch.hpp"

namespace tenon::detail {
namespace gpu {

/// As many parameters as fit among a kernel's arguments.
struct update_batch {
  static constexpr int capacity = 56;
  static constexpr int per_thread = 4;
  static constexpr int64_t per_block = per_thread * block_threads;

  update_inputs::arrays parameters[capacity];
  unsigned end_block[capacity];
  int count;
};

template <class Rule>
__global__ void update_parameters(const __grid_constant__ update_batch batch, op::update<Rule> op, const float* rate,
                                  const float* factor, const int* skip) {
  if (*skip != 0) return;
  int parameter = 0;
  while (blockIdx.x >= batch.end_block[parameter]) ++parameter;
  const update_inputs::arrays& own = batch.parameters[parameter];
  if (own.pending != nullptr && *own.pending == 0) return;
  __shared__ typename Rule::factors now;
  if (threadIdx.x == 0) now = op.rule.at(*rate, own.count != nullptr ? *own.count + 1 : 0);
  __syncthreads();

  const int64_t first =
      (blockIdx.x - (parameter > 0 ? batch.end_block[parameter - 1] : 0)) * update_batch::per_block + threadIdx.x;
  const float scale = *factor;
  // All loads go before any store, which might alias them for all the compiler knows.
  float weights[update_batch::per_thread]{};
  float gradients[update_batch::per_thread]{};
  float moments[update_batch::per_thread][max_moments]{};
#pragma unroll
  for (int item = 0; item < update_batch::per_thread; ++item) {
    const int64_t place = first + item * block_threads;
    if (place >= own.size) continue;
    weights[item] = own.weights[place];
    gradients[item] = own.gradient[place] * scale;
    for (int moment = 0; moment < max_moments; ++moment) {
      moments[item][moment] = moment < op.inputs.moments ? own.moments[moment][place] : 0;
    }
  }
#pragma unroll
  for (int item = 0; item < update_batch::per_thread; ++item) {
    const int64_t place = first + item * block_threads;
    if (place >= own.size) continue;
    if (op.inputs.clears) own.gradient[place] = 0;
    if (scale < 0) continue;
    op.rule(now, weights[item], gradients[item], moments[item]);
    own.weights[place] = weights[item];
    for (int moment = 0; moment < max_moments; ++moment) {
      if (moment < op.inputs.moments) own.moments[moment][place] = moments[item][moment];
    }
  }
}

/// After the update, all of whose blocks read the old counts.
template <class Batch>
__global__ void count_steps(const __grid_constant__ Batch batch, const float* factor, const int* skip) {
  if (*skip != 0 || threadIdx.x >= batch.count) return;
  const update_inputs::arrays& own = batch.parameters[threadIdx.x];
  if (own.count != nullptr && !(*factor < 0) && (own.pending == nullptr || *own.pending != 0)) ++*own.count;
  if (own.pending != nullptr) *own.pending = 0;
}

template <class Rule>
class update final : public launcher {
 public:
  update(const op::update<Rule>& op, const problem& task)
      : op_(op),
        sizes_(op.inputs.sizes(task.in)),
        device_(device_context::of(task)),
        skip_(device_.faults().in_this_call) {}

  void run(const buffers& data) override {
    for (size_t next = 0; next < sizes_.size();) {
      update_batch batch{};
      int64_t blocks = 0;
      for (; batch.count < update_batch::capacity && next < sizes_.size(); ++batch.count, ++next) {
        batch.parameters[batch.count] = op_.inputs.of(data, next, sizes_[next]);
        batch.end_block[batch.count] =
            static_cast<unsigned>(blocks += divide_up(sizes_[next], update_batch::per_block));
      }
      if (blocks > 0) {
        launch(update_parameters<Rule>, {blocks}, device_.stream(), batch, op_, data.input<float>(0),
               data.input<float>(1), skip_);
      }
      if (op_.inputs.counts || op_.inputs.clears) {
        launch(count_steps<update_batch>, {1, update_batch::capacity}, device_.stream(), batch, data.input<float>(1),
               skip_);
      }
    }
  }

 private:
  op::update<Rule> op_;
  vector<int64_t> sizes_;
  device_context& device_;
  const int* skip_;
};

}  // namespace gpu

template <class Rule>
struct kernel<op::update<Rule>, backend::cudnn_t> {
  template <class... Operands>
  static launcher_ptr prepare(const op::update<Rule>& op, const problem& task) {
    return new gpu::update<Rule>(op, task);
  }
};

}  // namespace tenon::detail
