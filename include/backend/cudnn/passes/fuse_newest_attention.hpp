#pragma once

#include "../../../dsl/ops/quantized/streamed.hpp"
#include "../../../dsl/ops/sequences/attention.hpp"
#include "../../../dsl/ops/sequences/rotary.hpp"
#include "../../../dsl/passes/absorb.hpp"

namespace tenon::detail::gpu {

/// attention(rotary(q), append(cache, rotary(k), v))  ->  one kernel, for one new position and no mask
[[TENON_COLD]] inline void fuse_newest_attention(detail::graph& subject, const planning& /*context*/) {
  using fused = op::newest_attention;
  subject.rewrite([&](node& attention) {
    if (!attention.is("attention") || attention.inputs.size() != 4 || attention.outputs[1].uses > 0) return;
    const edge query = attention.inputs[0];
    node& append = *attention.inputs[1].source;
    const axes& size = query->layout.extents;
    const int64_t bytes = size[3] * query->element.size;
    if (!append.is("append to kv_cache") || append.op.type->companion == nullptr || !append.fused.empty() ||
        attention.inputs[1] != edge{&append, 0} || attention.inputs[2] != edge{&append, 1} ||
        attention.inputs[3] != append.inputs[fused::new_length] || query.source->place >= append.place ||
        size[2] != 1 || append.inputs[fused::key]->layout.extents[2] != 1 || size.product() == 0 ||
        append.outputs[0].layout.size() == 0 || bytes % 16 != 0 || bytes > 512)
      return;

    fused how{attention.op.as<op::attention<void>>().how.scale};
    append.inputs.push_back(query);
    for (const size_t input : {fused::query, fused::key}) {
      const node* const turn = only_use_of("rotary", append.inputs[input]);
      if (turn == nullptr || turn->op.as<op::rotary>().turns_back) {
        append.shape_only |= std::uint64_t{1} << append.inputs.size();
        append.inputs.push_back(query);
        continue;
      }
      (input == fused::query ? how.interleaves_query : how.interleaves_key) = turn->op.as<op::rotary>().interleaved;
      append.inputs.push_back(turn->inputs[1]);
      append.inputs[input] = turn->inputs[0];
      if (append.fused.empty()) append.fused.push_back("rotary");
    }
    append.op = {*append.op.type->companion, &how};
    append.fused.push_back("attention");
    append.from = attention.from;
    append.outputs.push_back({query->element, attention.outputs[0].layout});
    detail::graph::replace(attention.outputs[0], {&append, 3});
  });
}

}  // namespace tenon::detail::gpu
