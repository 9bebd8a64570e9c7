#pragma once

#include "../../backend/interface/loop_nest.hpp"
#include "../graph/copy.hpp"
#include "../graph/fused.hpp"
#include "../graph/node.hpp"
#include "../ops/elementwise/broadcast.hpp"

namespace tenon::detail {

/// The extents of a dense layout in its order in memory, innermost first and without those of 1.
[[TENON_COLD, gnu::noinline]] inline axes loops_of(const geometry& layout) {
  const axes order = layout.order();
  axes loops;
  for (int place = order.rank; place-- > 0;) {
    if (layout.extents[static_cast<int>(order[place])] > 1)
      loops.push_back(layout.extents[static_cast<int>(order[place])]);
  }
  return loops.rank > 0 ? loops : axes_of(1);
}

/// The search starts at `place`. It is appended if it isn't there.
[[TENON_COLD, gnu::noinline]] inline size_t place_in(vector<edge>& list, const edge& link, size_t place = 0) {
  while (place < list.size() && list[place] != link) ++place;
  if (place == list.size()) list.push_back(link);
  return place;
}

/// A placement in a dense value, as indices along that value's own axes.
struct coordinates {
  [[TENON_COLD, gnu::noinline]] coordinates(const geometry& dense, const axes& loops, const placement& at)
      : first(digits(dense, at.offset)), last(first) {
    for (int loop = 0; loop < loops.rank; ++loop) {
      const axes& step = steps.push_back(digits(dense, loops[loop] > 1 ? at.strides[loop] : 0));
      for (int axis = 0; axis < dense.rank(); ++axis) last[axis] += step[axis] * (loops[loop] - 1);
    }
    for (int axis = 0; axis < dense.rank(); ++axis) are_exact &= last[axis] < dense.extents[axis];
  }

  /// The same indices, less those of a `corner`, under other strides.
  [[nodiscard, TENON_COLD, gnu::noinline]] placement under(const axes& strides, int64_t offset,
                                                           const axes& corner = {}) const {
    placement at{offset, {static_cast<int>(steps.size())}};
    for (int axis = 0; axis < first.rank; ++axis) {
      at.offset += (first[axis] - corner[axis]) * strides[axis];
      for (int loop = 0; loop < at.strides.rank; ++loop)
        at.strides[loop] += steps[static_cast<size_t>(loop)][axis] * strides[axis];
    }
    return at;
  }

  [[TENON_COLD, gnu::noinline]] static axes digits(const geometry& dense, int64_t place) {
    axes found{dense.rank()};
    for (const int64_t axis : dense.order()) {
      const auto own = static_cast<int>(axis);
      if (dense.extents[own] > 1) place -= (found[own] = place / dense.strides[own]) * dense.strides[own];
    }
    return found;
  }

  axes first;
  axes last;
  vector<axes> steps;     ///< for each loop
  bool are_exact = true;  ///< no loop runs over the end of an axis
};

/// Writes the instructions that compute some values, its roots, from those that are in memory. Every element is reached
/// through strides, so views, slices and broadcasts cost nothing. It is copied to try a root out.
class region_builder {
 public:
  static constexpr size_t none = ~size_t{0};

  /// `is_stored` says for each value whether it will be in memory. Any other is computed wherever it is read.
  explicit region_builder(const vector<size_t>& is_stored) : is_stored_(&is_stored) {}

  [[TENON_COLD]] void open(const axes& loops) {
    regions.push_back({loops});
    known_ = {};
  }

  /// Stores an element-wise or box-moving node's value. False if it can't, and `obstacle` and `cut` then say why.
  [[TENON_COLD]] bool store(const edge& root, const placement& at) {
    const size_t value = compute(root, at);
    return value != none && finish({instruction::store, root->element, {&value, 1}}, root, at);
  }

  /// Likewise for a reduction, along rows of the first `inner` loops or else over them.
  [[TENON_COLD]] bool reduce(const edge& root, int inner, bool along_rows) {
    const node& source = *root.source;
    const axes loops = regions.back().loops;
    regions.back().inner = inner;
    regions.back().reduces = true;
    const size_t operand = read(source.inputs[0].base(), dense_over(loops, 0, loops.rank, source.inputs[0]->offset));
    if (operand == none) return false;
    instruction made{
        along_rows ? instruction::reduce : instruction::accumulate, root->element, {&operand, 1}, source.op};
    if (source.op.type->reduction == reducer::mean) made.divisor = loops.product() / root->layout.size();
    made.is_total = root->layout.size() == 1;
    if (!along_rows) return finish(made, root, dense_over(loops, 0, made.is_total ? 0 : inner));
    const placement at = dense_over(loops, inner, loops.rank);
    const size_t value = emit(made, root, at);
    return finish({instruction::store, root->element, {&value, 1}}, root, at);
  }

  /// Likewise over any loops. `data` is the reduction's input, or the same elements in another dense layout.
  [[TENON_COLD]] bool reduce_freely(const edge& root, const edge& data) {
    const node& source = *root.source;
    const axes loops = regions.back().loops;
    geometry spread = data->layout;
    carry_strides(root->layout, {}, spread, source.op.type->reduced(spread.extents, root->layout.extents));
    placement at;
    bool fits = follow(data->layout, dense_over(loops, 0, loops.rank), spread, 0, at);
    for (const instruction& next : regions.back().code) {
      for (int loop = 0; next.kind == instruction::accumulate && loop < loops.rank; ++loop)
        fits &= (next.at.strides[loop] == 0) == (at.strides[loop] == 0);
    }
    if (!fits) return false;
    regions.back().reduces_freely = true;
    inlines |= data != source.inputs[0];
    const size_t operand = read(data.base(), dense_over(loops, 0, loops.rank, data->offset));
    return operand != none && finish({instruction::accumulate, root->element, {&operand, 1}, source.op}, root, at);
  }

  vector<fused_region> regions;
  vector<edge> loaded;   ///< the `address` of a load is a place here
  vector<edge> roots;    ///< and that of a store here
  bool inlines = false;  ///< it computes more than its roots

  edge obstacle;  ///< the value that must be in memory first
  /// Or else a loop crosses from one box into another, and must be cut after so many steps.
  struct {
    int loop = -1;
    int64_t steps = 0;
  } cut;

 private:
  /// How often a value is computed in one region. Without a limit, each sum of shifted slices would double the work.
  static constexpr int most_placements = 4;

  struct known_value {
    const graph_value* value;
    placement at;
    size_t instruction;
  };

  [[TENON_COLD]] bool finish(instruction made, const edge& root, const placement& at) {
    made.address = place_in(roots, root);
    made.at = at;
    regions.back().code.push_back(made);
    return true;
  }

  [[TENON_COLD, gnu::noinline]] size_t emit(const instruction& made, const edge& link, const placement& at) {
    regions.back().code.push_back(made);
    return remember(regions.back().code.size() - 1, link, at);
  }

  [[TENON_COLD, gnu::noinline]] size_t remember(size_t place, const edge& link, const placement& at) {
    if (place != none) known_.push_back({link.operator->(), at, place});
    return place;
  }

  [[TENON_COLD, gnu::noinline]] size_t refuse(const edge& link) {
    obstacle = link;
    return none;
  }

  [[TENON_COLD]] size_t read(const edge& link, const placement& at) {
    int placements = 0;
    for (const known_value& each : known_) {
      if (each.value != link.operator->()) continue;
      if (each.at == at) return each.instruction;
      ++placements;
    }
    if (roots.contains(link)) return refuse(link);
    if (link.source->is("literal"))
      return emit(
          {.kind = instruction::literal, .element = link->element, .bits = link.source->op.as<op::literal>().bits},
          link, at);
    if ((*is_stored_)[link->number] != 0)
      return emit({.kind = instruction::load, .element = link->element, .address = place_in(loaded, link), .at = at},
                  link, at);
    if (placements >= most_placements) return refuse(link);
    inlines = true;
    return compute(link, at);
  }

  [[TENON_COLD]] size_t compute(const edge& link, const placement& at) {
    const node& source = *link.source;
    if (source.op.type->list_moves != nullptr) return remember(move(link, at), link, at);
    if (source.op.type->gathered_axis != nullptr) return gather(link, at);
    instruction made{instruction::map, link->element, {}, source.op};
    for (const edge& input : source.inputs) {
      placement own;
      if (!follow(link->layout, at, input->layout, input->offset, own)) return refuse(link);
      if (made.operands.push_back(read(input.base(), own)) == none) return none;
    }
    return emit(made, link, at);
  }

  /// Finds the elements of `other` that broadcast to those `at` a place in a dense layout. False if no strides do.
  [[TENON_COLD, gnu::noinline]] bool follow(const geometry& dense, const placement& at, const geometry& other,
                                            int64_t offset, placement& found) const {
    // Axes that run together in both count as one, so that a loop may cross from one to the next.
    const geometry* both[] = {&dense, &other};
    axes strides[2];
    const axes joined = loop_nest::build(both, strides);
    const coordinates indices({joined, strides[0]}, regions.back().loops, at);
    found = indices.under(strides[1], offset);
    return indices.are_exact;
  }

  [[TENON_COLD]] size_t gather(const edge& link, const placement& at) {
    const edge& x = link.source->inputs[0];
    const edge& indices = link.source->inputs[1];
    const int axis = resolve_axis(*link.source->op.type->gathered_axis, x->layout.rank());
    // The indices have all axes of the result, or else theirs stand in the place of the gathered one.
    const int added = link->layout.rank() - x->layout.rank();
    const int first_of_indices = indices->layout.rank() == link->layout.rank() ? 0 : axis;
    geometry in_x{link->layout.extents, {link->layout.rank()}};
    geometry in_indices = in_x;
    for (int own = 0; own < x->layout.rank(); ++own) {
      if (own != axis) in_x.strides[own < axis ? own : own + added] = x->layout.strides[own];
    }
    for (int own = 0; own < indices->layout.rank(); ++own)
      in_indices.strides[first_of_indices + own] = indices->layout.strides[own];

    instruction made{.kind = instruction::load,
                     .element = link->element,
                     .op = link.source->op,
                     .index_stride = x->layout.strides[axis],
                     .index_bound = x->layout.extents[axis]};
    placement of_index;
    if ((*is_stored_)[x.base()->number] == 0 || roots.contains(x.base()) ||
        !follow(link->layout, at, in_x, x->offset, made.at) ||
        !follow(link->layout, at, in_indices, indices->offset, of_index))
      return refuse(link);
    if (made.operands.push_back(read(indices.base(), of_index)) == none) return none;
    made.address = place_in(loaded, x.base());
    return emit(made, link, at);
  }

  /// Reads from the last box that has all the elements.
  [[TENON_COLD]] size_t move(const edge& link, const placement& at) {
    const node& source = *link.source;
    const axes loops = regions.back().loops;
    const coordinates indices(link->layout, loops, at);
    vector<box_move> moves;
    source.op.type->list_moves(source.op.attributes(), source.input_layouts(), source.output_layouts(), moves);
    for (; indices.are_exact && !moves.empty(); moves.pop_back()) {
      const box_move& next = moves.back();
      const axes corner = coordinates::digits(link->layout, next.to.offset);
      bool meets = next.to.layout.size() > 0;
      int crossed = -1;
      for (int axis = 0; axis < corner.rank; ++axis) {
        const int64_t end = corner[axis] + next.to.layout.extents[axis];
        meets &= indices.first[axis] < end && indices.last[axis] >= corner[axis];
        if (indices.first[axis] < corner[axis] || indices.last[axis] >= end) crossed = axis;
      }
      if (!meets) continue;
      const edge& input = source.inputs[next.input];
      if (crossed < 0)
        return read(input.base(), indices.under(next.from.layout.strides, input->offset + next.from.offset, corner));
      const int64_t border =
          corner[crossed] + (indices.first[crossed] < corner[crossed] ? 0 : next.to.layout.extents[crossed]);
      for (int loop = 0; loop < loops.rank; ++loop) {
        const int64_t step = indices.steps[static_cast<size_t>(loop)][crossed];
        if (step > 0) cut = {loop, lesser(divide_up(border - indices.first[crossed], step), loops[loop] - 1)};
      }
      break;
    }
    return refuse(link);
  }

  const vector<size_t>* is_stored_;
  vector<known_value> known_;  ///< in the last region
};

}  // namespace tenon::detail
