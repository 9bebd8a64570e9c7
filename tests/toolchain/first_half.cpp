#include <cstdio>

#include "halves.hpp"

int main() try {
  const block theirs = transformed_by_second(tenon::full<float, block::shape_type>(1));
  const block ours = transformed(made_by_second());
  const double expected = std::tanh(0.45) * 2 + 1;
  const bool agree =
      std::abs(theirs(1, 4, 4, 3) - expected) < 1e-5 && sum((ours - theirs) * (ours - theirs)).item() < 1e-9;
  std::puts(agree ? "agree" : "differ");
  return 0;
} catch (...) {
  return 1;
}
