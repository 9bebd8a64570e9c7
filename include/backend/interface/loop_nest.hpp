#pragma once

#include "../../dsl/core/containers.hpp"
#include "../../dsl/core/layout.hpp"

namespace tenon::detail {

/// The loops of an element-wise kernel, innermost first. They follow the target's order in memory, and axes that run
/// together in every operand are one loop. Operand 0 is the target.
struct loop_nest {
  /// Fills `strides` with the strides of each operand along the loops: 0 where it is broadcast.
  TENON_LINKED static constexpr axes build(span<const geometry* const> operands, span<axes> strides) {
    const geometry& target = *operands[0];
    const axes order = target.order();
    axes loops;
    for (int place = order.rank - 1; place >= 0; --place) {
      const int axis = static_cast<int>(order[place]);
      if (target.extents[axis] == 1) continue;
      bool continues = loops.rank > 0;
      for (size_t operand = 0; operand < operands.size() && continues; ++operand) {
        continues = stride_along(*operands[operand], target.rank() - axis) ==
                    strides[operand][loops.rank - 1] * loops[loops.rank - 1];
      }
      if (continues) {
        loops[loops.rank - 1] *= target.extents[axis];
        continue;
      }
      for (size_t operand = 0; operand < operands.size(); ++operand) {
        strides[operand][loops.rank] = stride_along(*operands[operand], target.rank() - axis);
      }
      loops.push_back(target.extents[axis]);
    }
    if (loops.rank > 0) return loops;
    for (axes& steps : strides) steps[0] = 1;
    return axes_of(1);
  }

 private:
  static constexpr int64_t stride_along(const geometry& layout, int from_back) {
    const int axis = layout.rank() - from_back;
    return axis < 0 || layout.extents[axis] == 1 ? 0 : layout.strides[axis];
  }
};

}  // namespace tenon::detail
