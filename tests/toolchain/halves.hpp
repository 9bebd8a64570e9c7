#pragma once

#include <tenon.hpp>

// Two files, built in different ways, make and use each other's tensors and instantiate the same kernels.

using block = tenon::tensor<float, tenon::shape<2, 5, 9, 7>>;

inline block transformed(const block& x) {
  using namespace tenon;
  return inference(backend::eigen,
                   [](auto in) { return tanh(conv<padding<1>>(in, full<float, shape<5, 5, 3, 3>>(0.01))); })(x) *
             2 +
         1;
}

block made_by_second();
/// It frees `x`.
block transformed_by_second(block x);
