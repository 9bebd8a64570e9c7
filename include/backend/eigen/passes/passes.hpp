#pragma once

#include "../../../dsl/passes/assign_layouts.hpp"
#include "../../../dsl/passes/fold_batch_norm.hpp"
#include "../../../dsl/passes/fuse_activation.hpp"
#include "../../../dsl/passes/fuse_pooling_mask.hpp"
#include "../../../dsl/passes/fuse_regions.hpp"
#include "../../../dsl/passes/fuse_residual.hpp"
#include "../../../dsl/passes/read_compact_weights.hpp"
#include "../fusion/fused.hpp"
#include "chain_convolutions.hpp"
#include "fuse_bias_gradient.hpp"
#include "multiply_in_pairs.hpp"

namespace tenon::detail::cpu {

/// The evaluator takes many short rows at a time, and a node's own loop only one.
[[TENON_COLD]] inline bool has_short_rows(const node& alone, const fused_region& /*region*/) {
  if (!alone.traits().is_elementwise || alone.outputs[0].layout.size() < 4096) return false;
  bool found = false;
  for (const edge& input : alone.inputs) {
    const geometry* both[] = {&alone.outputs[0].layout, &input->layout};
    axes strides[2];
    found |= loop_nest::build(both, strides)[0] < evaluator::block_size / 4;
  }
  return found;
}

inline constexpr fusion_target evaluated{
    [](const node& each) { return each.op.body() != nullptr; },
    [](const op::fused& regions) { return erased<backend::eigen_t>(regions); }, &has_short_rows,
    [](const node& each) { return each.is("silu, gelu, gelu_tanh, sigmoid, tanh, elu, softplus, hardswish"); },
    [](const node& first) -> int64_t {
      // A small output is in the cache anyway.
      const axes& y = first.outputs[0].layout.extents;
      return first.works_in_place || y.product() < 4096 ? 0
             : first.is("linear, matmul")               ? y[y.rank - 1]
             : first.is("conv")                         ? y[1]
                                                        : 0;
    }};

inline constexpr graph_pass passes[] = {
    {"multiply_in_pairs", &multiply_in_pairs},
    {"fuse_residual", &fuse_residual},
    {"fold_batch_norm", &fold_batch_norm},
    {"fuse_bias_gradient", &fuse_bias_gradient},
    {"fuse_add",
     [](graph& subject, const planning&) {
       fuse_add(subject, "conv, conv_transpose, conv_input_gradient, conv_weight_gradient, linear, matmul",
                "row_norm_gradient");
     }},
    {"fuse_activation",
     [](graph& subject, const planning&) { fuse_activation(subject, "conv, conv_transpose, linear, matmul"); }},
    {"fuse_pooling_mask", &fuse_pooling_mask},
    {"read_compact_weights", &read_compact_weights, false},
    {"assign_layouts", &assign_layouts, false},
    {"fuse_regions", [](graph& subject, const planning&) { region_fusion(subject, evaluated).rebuild(); }},
    {"chain_convolutions", &chain_convolutions},
};

}  // namespace tenon::detail::cpu
