#pragma once

#include "../../../dsl/ops/sequences/recurrence.hpp"
#include "../device/compiled_kernels.hpp"
#include "cluster_product.hpp"

// One direction of one recurrent layer in 16 bits, as one kernel whose registers hold W_hh throughout.
//
// A cluster of blocks takes eight samples through all steps. Each block has 32 units, each warp eight of those, and
// each thread two of them for one sample. At each step every block writes its part of h, or of the gates' gradients, to
// the shared memory of all, and once the others' parts are there multiplies the whole by its part of the weights on the
// tensor cores.
namespace tenon::detail {
namespace gpu::on_chip {

/// Good to a few parts in a million, which is far below what 16 bits keep.
struct quick_gates {
  TENON_HOST_DEVICE static float sigmoid(float x) {
#ifdef __CUDA_ARCH__
    return __fdividef(1, 1 + __expf(-x));
#else
    return math::sigmoid(x);
#endif
  }

  /// Near zero the first form would lose its digits.
  TENON_HOST_DEVICE static float tanh(float x) {
    return x * x < 1e-3F ? x - x * x * x * (1.0F / 3) : 2 * sigmoid(2 * x) - 1;
  }
};

template <class T>
__device__ pair<T> rounded(float first, float second) {
  return {{T(first), T(second)}};
}

template <class T, class Op>
__global__ __launch_bounds__(threads, 1) void forward(const __grid_constant__ arguments given) {
  using rule = cell_rule<Op::cell, quick_gates>;
  constexpr int hidden = Op::hidden;
  using product = cluster_product<T, hidden, hidden, rule::gates>;
  __shared__ typename product::rows shared;
  const worker<T, hidden> me(given, given.in[Op::lengths]);
  const T* const weights = static_cast<const T*>(given.in[Op::weight_hh]) + (me.first_of_warp() + me.row()) * hidden;
  const product cluster(shared, [&](int gate, int k) { return weights[gate * hidden * hidden + k]; });

  const auto sequence = [&](void* array, int lines) {
    return me.in_sequence(array, lines, given.steps, given.reverse);
  };
  auto from_gates = sequence(given.in[Op::gates], rule::gates);
  auto to_y = sequence(given.out[Op::y], 1);
  auto to_previous = sequence(given.out[Op::previous], 1);
  auto to_saved = sequence(given.out[Op::saved], rule::saved);
  pair<T> gates[rule::gates];
  pair<T> bias[rule::gates];
  for (int gate = 0; gate < rule::gates; ++gate) {
    gates[gate] = from_gates.load(gate, given.steps > 0);
    bias[gate] = me.at(given.in[Op::bias_hh], 0, 0).load(gate, Op::cell == cell_kind::gru);
  }
  packet<float, 2> h = converted<float>(me.in_state(given.in[Op::h0]).load());
  packet<float, 2> c = converted<float>(me.in_state(given.in[Op::c0]).load());
  cluster.publish(0, 0, converted<T>(h));
  cluster.wait(0);

  for (int64_t step = 0; step < given.steps; ++step) {
    const bool moves = (given.reverse ? given.steps - 1 - step : step) < me.length;
    const pair<T> previous = converted<T>(h);
    float own[2][rule::gates];
    float kept[2][rule::saved];
    for (int item = 0; item < 2 * rule::gates; ++item) own[item % 2][item / 2] = bias[item / 2].items[item % 2];
    cluster.add_product(step, own);
    for (int item = 0; item < 2; ++item) {
      float in[rule::gates];
      for (int gate = 0; gate < rule::gates; ++gate) in[gate] = gates[gate].items[item];
      float next_h = h.items[item];
      float next_c = c.items[item];
      rule::forward(in, own[item], next_h, next_c, kept[item]);
      h.items[item] = moves ? next_h : h.items[item];
      c.items[item] = moves ? next_c : c.items[item];
    }
    cluster.publish(step + 1, 0, converted<T>(h));
    from_gates.advance();
    for (int gate = 0; gate < rule::gates; ++gate) gates[gate] = from_gates.load(gate, step + 1 < given.steps);
    // The four threads of a sample share its sectors.
    from_gates.hint(me.quarter() % rule::gates, step + 1 + steps_ahead < given.steps);
    to_y.store(0, moves ? converted<T>(h) : rounded<T>(0, 0));
    to_previous.store(0, moves ? previous : rounded<T>(0, 0));
    for (int note = 0; note < rule::saved; ++note) to_saved.store(note, rounded<T>(kept[0][note], kept[1][note]));
    to_y.advance(), to_previous.advance(), to_saved.advance();
    cluster.wait(step + 1);
  }
  product::meet();
  me.in_state(given.out[Op::h]).store(0, converted<T>(h));
  me.in_state(given.out[Op::c]).store(0, converted<T>(c));
}

template <class T, class Op>
__global__ __launch_bounds__(threads, 1) void backward(const __grid_constant__ arguments given) {
  using rule = cell_rule<Op::cell, quick_gates>;
  constexpr int hidden = Op::hidden;
  using product = cluster_product<T, hidden, rule::gates * hidden, 1>;
  __shared__ typename product::rows shared;
  const worker<T, hidden> me(given, given.in[Op::lengths]);
  const T* const weights = static_cast<const T*>(given.in[Op::weight_hh]) + me.first_of_warp() + me.row();
  const product cluster(shared, [&](int /*tile*/, int k) { return weights[k * hidden]; });

  const auto sequence = [&](void* array, int lines) {
    return me.in_sequence(array, lines, given.steps, !given.reverse);
  };
  auto from_saved = sequence(given.in[Op::saved], rule::saved);
  auto from_dy = sequence(given.in[Op::dy], 1);
  auto to_in = sequence(given.out[Op::d_in], rule::gates);
  auto to_own = sequence(given.out[Op::d_own], rule::gates);
  pair<T> saved[rule::saved];
  pair<T> dy;
  const auto fetch = [&](int64_t step) {
    for (int note = 0; note < rule::saved; ++note) saved[note] = from_saved.load(note, step < given.steps);
    dy = from_dy.load(0, step < given.steps);
    for (int note = 0; note < rule::saved; note += 4)
      from_saved.hint((note + me.quarter()) % rule::saved, step + steps_ahead < given.steps);
    from_dy.hint(0, step + steps_ahead < given.steps);
    from_saved.advance(), from_dy.advance();
  };
  fetch(0);
  const packet<float, 2> last = converted<float>(me.in_state(given.in[Op::dh]).load());
  float dh[2][1] = {{last.items[0]}, {last.items[1]}};
  packet<float, 2> dc = converted<float>(me.in_state(given.in[Op::dc]).load());

  for (int64_t step = 0; step < given.steps; ++step) {
    float d_in[2][rule::gates]{};
    float d_own[2][rule::gates]{};
    if ((given.reverse ? step : given.steps - 1 - step) < me.length) {
      for (int item = 0; item < 2; ++item) {
        float kept[rule::saved];
        for (int note = 0; note < rule::saved; ++note) kept[note] = saved[note].items[item];
        dh[item][0] += dy.items[item];
        rule::backward(kept, dh[item][0], dc.items[item], d_in[item], d_own[item]);
      }
    }
    for (int gate = 0; gate < rule::gates; ++gate) {
      cluster.publish(step, gate, rounded<T>(d_own[0][gate], d_own[1][gate]));
    }
    fetch(step + 1);
    for (int gate = 0; gate < rule::gates; ++gate) {
      to_in.store(gate, rounded<T>(d_in[0][gate], d_in[1][gate]));
      to_own.store(gate, rounded<T>(d_own[0][gate], d_own[1][gate]));
    }
    to_in.advance(), to_own.advance();
    cluster.wait(step);
    cluster.add_product(step, dh);
  }
  product::meet();
  me.in_state(given.out[Op::dh0]).store(0, rounded<T>(dh[0][0], dh[1][0]));
  me.in_state(given.out[Op::dc0]).store(0, converted<T>(dc));
}

class pass final : public launcher {
 public:
  pass(void (*function)(arguments), int64_t hidden, bool reverse, const problem& task)
      : function_(function),
        blocks_(static_cast<unsigned>(hidden / block_units)),
        outputs_(task.out.size()),
        given_{{}, {}, task.in[0].extents[0], task.in[0].extents[1], reverse},
        device_(device_context::of(task)) {
    runs_alone = true;  // a cluster that waits for room holds up all its steps
    if (!has_clusters(device_.where)) {
      fail<device_error>({"this program was recorded for a GPU with clusters of blocks, which this one lacks"});
    }
    note = text({"on_chip, clusters of ", blocks_});
  }

  void run(const buffers& data) override {
    std::copy_n(data.in, std::size(given_.in), given_.in);
    std::copy_n(data.out, outputs_, given_.out);
    cudaLaunchAttribute cluster{};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {blocks_, 1, 1};
    const auto clusters = static_cast<unsigned>(divide_up(given_.batch, samples));
    const cudaLaunchConfig_t size{dim3(clusters * blocks_), dim3(threads), 0, device_.stream(), &cluster, 1};
    void* addresses[] = {&given_};
    check(cudaLaunchKernelExC(&size, reinterpret_cast<const void*>(function_), addresses), "cudaLaunchKernelExC");
  }

 private:
  void (*function_)(arguments);
  unsigned blocks_;
  size_t outputs_;
  arguments given_;
  device_context& device_;
};

}  // namespace gpu::on_chip

template <cell_kind Cell, int64_t Hidden>
struct kernel<op::recurrence<Cell, Hidden, 0>, backend::cudnn_t> {
  template <class T, class Op>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return new gpu::on_chip::pass(&gpu::on_chip::forward<T, Op>, Hidden, op.reverse, task);
  }
};

template <cell_kind Cell, int64_t Hidden>
struct kernel<op::recurrence_gradient<Cell, Hidden, 0>, backend::cudnn_t> {
  template <class T, class Op>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return new gpu::on_chip::pass(&gpu::on_chip::backward<T, Op>, Hidden, op.reverse, task);
  }
};

template <template <cell_kind, int64_t, int64_t> class Pass, cell_kind Cell>
struct kernel<op::any_recurrence<Pass, Cell>, backend::cudnn_t> {
  template <class T, int64_t Hidden = gpu::on_chip::most_units>
  static launcher_ptr prepare(const op::any_recurrence<Pass, Cell>& op, const problem& task) {
    if constexpr (Hidden > gpu::on_chip::block_units) {
      if (op.hidden < Hidden) return prepare<T, Hidden - gpu::on_chip::block_units>(op, task);
    }
    using fixed = Pass<Cell, Hidden, 0>;
    return kernel<fixed, backend::cudnn_t>::template prepare<T>(fixed{{op.reverse}}, task);
  }
};

}  // namespace tenon::detail
