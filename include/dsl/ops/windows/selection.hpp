#pragma once

#include "../elementwise/broadcast.hpp"
#include "sliding.hpp"

namespace tenon::detail::op {

/// The derivative of a max pooling's gradient: from (x, the cells chosen, y), the elements of x at those cells.
struct take_chosen : like_third {
  static constexpr op_traits traits{.name = "take chosen", .shape_only = 0b100};
  static constexpr size_t typed_inputs = 0;

  [[TENON_COLD]] TENON_LINKED static void derive(const derivation& task) {
    const operation& gradient = task.self.op.as<take_chosen>().gradient;
    task.found[0] =
        make_node(gradient, {task.dy[0], task.input(1), task.input(0), task.dy[0]}, {&task.dy[0]->element, 1});
  }

  /// For the node of such a gradient.
  template <class Backend>
  [[TENON_COLD]] static void record(const derivation& task, const sliding& window) {
    task.found[0] = make_node(erased<Backend, true, void, void, void, void>(take_chosen{{}, task.self.op, window}),
                              {task.dy[0], task.input(1), task.input(0)});
  }

  operation gradient;
  sliding window;  ///< over three axes, or of rank 0 if the cells are numbered through all images
};

}  // namespace tenon::detail::op
