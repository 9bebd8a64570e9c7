#pragma once

#include "../../graph/expression.hpp"

namespace tenon::detail {
namespace op {

/// To the element type that its node has, from any other.
struct convert_any {
  static constexpr op_traits traits{.name = "convert"};

  static void infer(span<const geometry> in, span<geometry> out) { out[0].extents = in[0].extents; }
  static void derive(const derivation& task) {
    task.found[0] = make_node(task.self.op, {task.dy[0]}, {&task.self.inputs[0]->element, 1});
  }
};

}  // namespace op

/// For code that knows types only at run time. It has one kernel for them all.
template <class Backend>
[[TENON_COLD]] edge convert_to(const edge& x, element_kind to) {
  return x->element == to ? x : make_node(erased<Backend, true>(op::convert_any{}), {x}, {&to, 1});
}

}  // namespace tenon::detail
