#pragma once

#include "absorb.hpp"

namespace tenon::detail {

/// Whether it is a norm whose kernel ends in a clamp. A layer or RMS norm with weights has another kernel, and two
/// outputs besides the sum of a residual.
[[TENON_COLD]] inline bool is_clamping_norm(const node& current) {
  return current.is("batch_norm, batch_norm_eval, instance_norm, group_norm, layer_norm, rms_norm") &&
         current.outputs.size() == 3 && !current.title().ends_with("residual");
}

/// relu(f(x)) or relu6(f(x))  ->  one kernel, for a norm or one of the ops `names`, if it `takes` that
[[TENON_COLD]] inline void fuse_activation(graph& subject, const char* names, bool (*takes)(const node&) = nullptr) {
  subject.rewrite([&](node& clamp) {
    if (!clamp.is("relu, relu6")) return;
    const node& before = *clamp.inputs[0].source;
    node* const producer = only_use_of(is_clamping_norm(before) ? before.traits().name : names, clamp.inputs[0]);
    if (producer == nullptr || producer->epilogue.clamps() || (takes != nullptr && !takes(*producer))) return;
    absorb(*producer, clamp).epilogue.clamp = clamp.is("relu") ? activation::relu : activation::relu6;
  });
}

}  // namespace tenon::detail
