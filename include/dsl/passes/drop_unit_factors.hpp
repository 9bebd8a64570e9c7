#pragma once

#include "../graph/copy.hpp"
#include "../graph/graph.hpp"

namespace tenon::detail {

/// x * 1  ->  x. The gradient of a sum is such a 1, repeated.
[[TENON_COLD]] inline void drop_unit_factors(graph& subject, const planning& /*context*/) {
  subject.rewrite([](node& product) {
    for (size_t side = 0; side < 2 && product.is("multiply"); ++side) {
      const edge& factor = product.inputs[side].base();
      const edge& other = product.inputs[1 - side];
      if (factor.source->is("literal") && other->layout.extents == product.outputs[0].layout.extents &&
          read_number(&factor.source->op.as<op::literal>().bits, factor->element, 0) == 1)
        return graph::replace(product.outputs[0], other);
    }
  });
}

}  // namespace tenon::detail
