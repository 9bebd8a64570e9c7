#pragma once

#include "../graph/dispatch.hpp"
#include "../graph/open_step.hpp"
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

  template <class Backend, class T>
  void derive(const edge& self, span<const share> slopes, span<edge> found) const {
    vector<edge> inputs = edges({input_of(self, 0), slopes[0].slope, output_of(self, 1), output_of(self, 2)});
    if (how.affine) inputs.push_back(input_of(self, 1));
    inputs.push_back(output_of(self, 3));
    const element_kind outputs[] = {kind_of<T>, kind_of<computed<T>>, kind_of<computed<T>>};
    const edge made = open_step<joint_batch_norm<true>, context<Backend, stage::inference>, T>::record(
        {peers, how, channels}, inputs, outputs);
    for (size_t input = 0; input < found.size(); ++input) found[input] = output_of(made, static_cast<int>(input));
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
        if (local->outputs[0].element.exponent != kind_of<T>.exponent || local->outputs[0].element.size != sizeof(T)) {
          return;
        }
        const element_kind outputs[] = {kind_of<T>, kind_of<double>, kind_of<double>, kind_of<double>};
        joint = open_step<op::joint_batch_norm<false>, decltype(where), T>::record(norm, local->inputs, outputs);
      };
      record_if(0.0F), record_if(0.0), record_if(float16{}), record_if(bfloat16{});
      recording::redeem(normalised) = joint;
      record_blend(new effect_step<op::joint_running_statistics, typename decltype(where)::backend_type>({momentum}),
                   running, joint, output_of(joint, 3));
    });
  }

 private:
  shared<link> peers_;
};

}  // namespace tenon::detail
