#pragma once

#include "absorb.hpp"

namespace tenon::detail {

/// The norms whose kernels end in a clamp. A layer or RMS norm with weights, which has two outputs, doesn't.
inline constexpr const char* clamping_norms =
    "batch_norm, batch_norm_eval, instance_norm, group_norm, layer_norm, rms_norm";

/// relu(f(x)) or relu6(f(x))  ->  one kernel, for a norm or one of the ops `names`
[[gnu::cold]] inline void fuse_activation(graph& subject, const char* names) {
  subject.rewrite([&](node& clamp) {
    if (!clamp.is("relu, relu6")) return;
    node* const producer =
        only_use_of(clamp.inputs[0].source->outputs.size() == 3 ? clamping_norms : names, clamp.inputs[0]);
    if (producer == nullptr || producer->epilogue.clamps()) return;
    absorb(*producer, clamp).epilogue.clamp = clamp.is("relu") ? activation::relu : activation::relu6;
  });
}

}  // namespace tenon::detail
