#include "halves.hpp"

block made_by_second() { return tenon::full<float, block::shape_type>(1); }

block transformed_by_second(block x) {
  const block taken = std::move(x);
  return transformed(taken);
}
