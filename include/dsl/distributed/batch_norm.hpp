#pragma once

#include "../graph/dispatch.hpp"
#include "../nn/norm.hpp"
#include "link.hpp"

namespace tenon::detail {
namespace op {

/// Batch norm over the samples of all ranks, with the operands of `norm` or `norm_gradient`. Forward it also saves how
/// many values each channel has, and backward that comes last. The weights' gradients are those of this rank's samples.
template <bool Backward>
struct joint_batch_norm {
  static constexpr op_traits traits{.name = Backward ? "sync_batch_norm_gradient" : "sync_batch_norm",
                                    .checks_data = true};

  void infer(span<const geometry> in, span<geometry> out) const {
    verdict check;
    if (check.numbers<norm_rank>(in[0].rank(), 2)) check.numbers<norm_channels>(in[0].extents[1], channels);
    if (check.failed()) raise_for(check, in);
    out[0].extents = in[0].extents;
    out[1].extents = out[2].extents = axes_of(channels);
    if (!Backward) out[3].extents = {};
  }

  template <class Backend, class T, class...>
  requires(!Backward) static void derive(const derivation& task) {
    const auto& own = task.self.op.as<joint_batch_norm>();
    const edge first[] = {task.input(0), task.dy[0], task.output(1), task.output(2)};
    vector<edge> inputs(first, 4);
    if (own.how.affine) inputs.push_back(task.input(1));
    inputs.push_back(task.output(3));
    const element_kind outputs[] = {kind_of<T>, kind_of<computed<T>>, kind_of<computed<T>>};
    const edge made = make_node(erased<Backend, false, T, T>(joint_batch_norm<true>{own.peers, own.how, own.channels}),
                                inputs, outputs);
    for (size_t input = 0; input < task.found.size(); ++input) task.found[input] = {made.source, input};
  }

  shared<link> peers;
  normalisation how;
  int64_t channels;
};

/// As `running_statistics`, with that count in place of the batch.
struct joint_running_statistics {
  static constexpr op_traits traits{.name = "running_statistics"};
  double momentum;
};

}  // namespace op

template <class Compiled>
class statistics_exchange final : public norm_peers {
 public:
  explicit statistics_exchange(shared<link> peers) : peers_(std::move(peers)) {}

  void replace(value_id normalised, double eps, double momentum, span<const variable_ptr> running) const override {
    const node_ptr local = recording::redeem(normalised).source;
    const op::joint_batch_norm<false> norm{
        peers_, {norm_kind::batch, 1, local->inputs.size() > 1, eps}, running[0]->layout.size()};
    in_program<context<void, stage::free>, stage::training>("synchronize_batch_norm", Compiled{}, [&](auto where) {
      edge joint;
      const auto record_if = [&]<class T>(T /*zero*/) {
        if (local->outputs[0].element != kind_of<T>) return;
        const element_kind outputs[] = {kind_of<T>, kind_of<double>, kind_of<double>, kind_of<double>};
        joint = make_node(erased<typename decltype(where)::backend_type, true, T, T>(norm), local->inputs, outputs);
      };
      record_if(0.0F), record_if(0.0), record_if(float16{}), record_if(bfloat16{});
      recording::redeem(normalised) = joint;
      record_blend(erased<typename decltype(where)::backend_type>(op::joint_running_statistics{momentum}), running,
                   joint, {joint.source, 3});
    });
  }

 private:
  shared<link> peers_;
};

}  // namespace tenon::detail
