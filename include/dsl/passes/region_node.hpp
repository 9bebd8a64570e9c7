#pragma once

#include "../graph/graph.hpp"
#include "region_builder.hpp"

// Makes one node of what a region_builder holds.
namespace tenon::detail {

/// Keeps the stores of the roots that are `wanted`, and the instructions that they need.
[[TENON_COLD]] inline void prune(region_builder& group, const vector<size_t>& wanted) {
  for (fused_region& region : group.regions) {
    const vector<instruction> old = std::exchange(region.code, {});
    const vector<size_t> place_of(old.size());
    for (size_t place = old.size(); place-- > 0;) {
      if (old[place].kind >= instruction::store) place_of[place] = wanted[group.roots[old[place].address]->number];
      for (const size_t operand : old[place].operands) place_of[operand] |= place_of[place];
    }
    for (size_t place = 0; place < old.size(); ++place) {
      if (place_of[place] == 0) continue;
      place_of[place] = region.code.size();
      for (size_t& operand : region.code.push_back(old[place]).operands) operand = place_of[operand];
    }
  }
}

/// Joins the loops that run together in every value, and finds what varies along a row. Without rows of its own, the
/// innermost loop is one.
[[TENON_COLD]] inline void join_loops(fused_region& region) {
  const axes old = std::exchange(region.loops, {});
  const int inner = std::exchange(region.inner, 0);
  for (int loop = 0; loop < old.rank; ++loop) {
    if (old[loop] == 1) continue;
    const int last = region.loops.rank - 1;
    bool continues = last >= 0 && (inner == 0 || loop < inner || region.inner <= last);
    for (const instruction& next : region.code)
      continues = continues && next.at.strides[loop] == next.at.strides[last] * region.loops[last];
    continues ? void(region.loops[last] *= old[loop]) : region.loops.push_back(old[loop]);
    for (instruction& next : region.code) {
      if (!continues) next.at.strides[last + 1] = next.at.strides[loop];
    }
    if (loop < inner) region.inner = region.loops.rank;
  }
  if (region.loops.rank == 0) region.loops.push_back(1);
  if (region.inner == 0) region.inner = 1;
  for (instruction& next : region.code) {
    next.at.strides.rank = region.loops.rank;
    for (int loop = 0; loop < region.inner; ++loop) next.varies |= next.at.strides[loop] != 0;
    for (const size_t operand : next.operands)
      next.varies |= next.kind <= instruction::map && region.code[operand].varies;
  }
}

/// Whether the region can be done on each block of rows of `columns` elements as soon as `first` has written it. It
/// may add up at most so many `sums` of each column.
[[TENON_COLD]] inline bool follows_blocks(const region_builder& group, const edge& first, int64_t columns, int sums) {
  fused_region& region = group.regions[0];
  int inner = 0;
  while (inner < region.loops.rank && region.loops.product(0, inner) < columns) ++inner;
  bool fits = group.regions.size() == 1 && !region.reduces_freely && (!region.reduces || region.inner == inner) &&
              region.loops.product() == first->layout.size() && columns > 1 &&
              region.loops.product(0, inner) == columns;
  bool reads = false;
  for (const instruction& next : region.code) {
    fits &= next.kind != instruction::reduce && (next.kind != instruction::load || next.operands.empty()) &&
            (next.kind != instruction::store || !region.reduces || next.at.strides[0] != 0) &&
            (next.kind != instruction::accumulate || (!next.is_total && next.element.size <= 4 && --sums >= 0));
    if (next.kind != instruction::load || group.loaded[next.address] != first) continue;
    reads = true;
    fits &= next.at == dense_over(region.loops, 0, region.loops.rank);
  }
  if (fits && reads) region.inner = inner;
  return fits && reads;
}

/// Appends the node, and has it replace the roots. With `first`, it does that node too.
[[TENON_COLD]] inline void add_region_node(graph& subject, const region_builder& group,
                                           operation (*erase)(const op::fused&), const edge& first = {},
                                           bool keeps_first = true) {
  const node_ptr made = first ? new node(static_cast<const node_data&>(*first.source)) : new node;
  op::fused all{group.regions,      made->op,   made->inputs.size(), first ? first->layout : geometry{},
                made->fused.size(), keeps_first};
  // The first op may get its inputs packed, so the region has inputs of its own.
  const auto slot_of = [&](const edge& link) { return place_in(made->inputs, link, all.first_inputs); };
  vector<edge> written;
  size_t stores = 0;
  for (const fused_region& region : all.regions) {
    for (const instruction& next : region.code) {
      const bool is_load = next.kind == instruction::load;
      if (is_load && group.loaded[next.address] != first) slot_of(group.loaded[next.address]);
      if (next.kind >= instruction::store) stores += 1, place_in(written, group.roots[next.address]);
      if (next.op && made->fused.size() < 12 && !made->fused.contains(next.op.type->traits.name))
        made->fused.push_back(next.op.type->traits.name);
    }
  }
  // The only result takes the place of the first op's, if nothing else reads that.
  const bool in_place = first && !keeps_first && stores == 1 && written[0]->element == first->element &&
                        written[0]->layout.size() == first->layout.size();
  if (first && !in_place) written.insert(0, first);
  for (fused_region& region : all.regions) {
    for (instruction& next : region.code) {
      if (next.kind >= instruction::store) {
        next.address = made->inputs.size() + place_in(written, group.roots[next.address]);
      } else if (next.kind == instruction::load) {
        next.address = group.loaded[next.address] == first ? made->inputs.size() : slot_of(group.loaded[next.address]);
      }
    }
    join_loops(region);
  }
  if (first) made->fused.insert(0, made->traits().name);
  if (made->fused.empty()) made->fused.push_back("copy");
  if (!first) made->from = written[0].source->from;
  made->op = erase(all);
  made->outputs = {};
  for (const edge& root : written) {
    made->outputs.push_back({root->element, root->layout});
    root->replacement = {made, made->outputs.size() - 1};
  }
  graph::follow_replacements(made->inputs);
  subject.add({made});
}

}  // namespace tenon::detail
