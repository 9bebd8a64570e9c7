#pragma once

#include "absorb.hpp"

namespace tenon::detail {

/// Whether it is the sum of two values of its own extents.
[[TENON_COLD, gnu::noinline]] inline bool is_plain_sum(const node& sum) {
  return sum.is("add") && sum.inputs[0]->layout.extents == sum.inputs[1]->layout.extents;
}

/// f(x) + term  ->  one kernel, for the ops that add to what their output holds, and those that read the term `apart`
[[TENON_COLD]] inline void fuse_add(graph& subject, const char* in_place, const char* apart) {
  subject.rewrite([&](node& sum) {
    if (!is_plain_sum(sum)) return;
    node* able[2] = {};
    for (const size_t side : {0U, 1U}) {
      node* const found = only_use_of(sum.inputs[side].source->is(apart) ? apart : in_place, sum.inputs[side]);
      if (found != nullptr && found->fused.size() == (found->epilogue.scales ? 1U : 0U) && !found->is_constant &&
          can_wait_for(*found, sum))
        able[side] = found;
    }
    // Of two that could do the sum, the one whose input is ready sooner stays free to run beside other nodes.
    const auto ready = [&](size_t side) {
      return able[side]->inputs[0].source->op ? able[side]->inputs[0].source->place : 0;
    };
    const size_t side = able[1] != nullptr && (able[0] == nullptr || ready(0) <= ready(1)) ? 1 : 0;
    if (able[side] == nullptr) return;
    node& both = absorb(subject, *able[side], sum, sum.inputs[1 - side]);
    both.epilogue.adds = true;
    both.works_in_place = !both.is(apart);
  });
}

}  // namespace tenon::detail
