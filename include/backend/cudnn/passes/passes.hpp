#pragma once

#include "../../../dsl/passes/assign_layouts.hpp"
#include "../../../dsl/passes/fold_batch_norm.hpp"
#include "../../../dsl/passes/fuse_activation.hpp"
#include "../../../dsl/passes/fuse_pooling_mask.hpp"
#include "../../../dsl/passes/fuse_regions.hpp"
#include "../../../dsl/passes/fuse_residual.hpp"
#include "../fp8/multiply_in_fp8.hpp"
#include "../fusion/fused.hpp"
#include "check_in_place.hpp"
#include "choose_streaming.hpp"
#include "fuse_gates.hpp"
#include "fuse_gelu.hpp"
#include "fuse_newest_attention.hpp"
#include "fuse_norm_sums.hpp"
#include "fuse_streamed.hpp"
#include "fuse_update_casts.hpp"
#include "gather_checks.hpp"
#include "generate_products.hpp"
#include "open_norms.hpp"
#include "order_for_fusion.hpp"

namespace tenon::detail::gpu {

/// A kernel that knows its extents repays compiling if it is large. Copies and gathers gain nothing from that.
[[TENON_COLD]] inline bool gains_from_source(const node& alone, const fused_region& region) {
  return (alone.traits().is_elementwise || alone.op.type->reduced != nullptr) && region.loops.product() >= 1 << 17;
}

/// cuBLASLt's ReLU has no option to pass NaN on. cuDNN's has, and repays its planning in a large 16-bit layer.
[[TENON_COLD]] inline bool takes_clamp(const node& producer) {
  const graph_value& y = producer.outputs[0];
  return !producer.is("linear") || (producer.fused.empty() && y.element.is_short() && y.layout.size() >= 1 << 18);
}

/// A plan that runs once would not repay compiling.
[[TENON_COLD]] inline void generate_regions(detail::graph& subject, const planning& context) {
  static constexpr fusion_target generated{[](const node& each) {
                                             return each.traits().is_elementwise ? each.op.type->decompose != nullptr
                                                                                 : each.outputs[0].element.floating();
                                           },
                                           [](const op::fused& regions) { return erased<backend::cudnn_t>(regions); },
                                           &gains_from_source,
                                           nullptr,
                                           &epilogue_columns,
                                           4,
                                           true};
  if (context.device.is_for_one_call) return;
  auto& device = static_cast<device_context&>(context.device);
  region_fusion fusion(subject, generated);
  if (!fusion.finds_any()) return;
  const std::string obstacle = nvrtc::installed().obstacle(capability_of(device.where.device));
  obstacle.empty() ? fusion.rebuild()
                   : device.remark("element-wise ops and reductions run one by one, which is slower: " + obstacle);
}

inline constexpr graph_pass passes[] = {
    {"read_stored_rows", &read_stored_rows, false},
    {"gather_checks", &gather_checks},
    {"stream_few_rows", &stream_few_rows},
    {"fuse_streamed", &fuse_streamed},
    {"fuse_newest_attention", &fuse_newest_attention},
    {"fuse_gelu", &fuse_gelu},
    {"fuse_residual", &fuse_residual},
    {"fold_batch_norm", &fold_batch_norm},
    {"fuse_add",
     [](detail::graph& subject, const planning&) {
       fuse_add(subject, "conv_input_gradient, conv_weight_gradient, linear, matmul",
                "conv, conv_transpose, batch_norm, batch_norm_eval, row_norm_gradient");
     }},
    {"fuse_activation",
     [](detail::graph& subject, const planning& context) {
       fuse_activation(subject, context.options.fp8 ? "conv, conv_transpose" : "conv, conv_transpose, linear",
                       &takes_clamp);
     }},
    {"fuse_pooling_mask", &fuse_pooling_mask},
    {"fuse_gates", &fuse_gates},
    {"fuse_update_casts", &fuse_update_casts},
    {"assign_layouts", &assign_layouts, false},
    {"check_in_place", &check_in_place},
    {"multiply_in_fp8", &multiply_in_fp8, false},
    {"generate_products", &generate_products},
    {"fuse_norm_sums", &fuse_norm_sums},
    {"open_norms", &open_norms},
    {"order_for_fusion", &order_for_fusion},
    {"fuse_regions", &generate_regions},
};

}  // namespace tenon::detail::gpu
