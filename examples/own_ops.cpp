// Runs and differentiates the two ops of own_ops.hpp.

#include "own_ops.hpp"

#include <iostream>

using namespace tenon;

int main() try {
  auto run = training(backend::best, [](auto x) {
    auto y = cumsum(mish(x));
    return std::tuple(y, gradient(sum(y), x));
  });
  const auto [y, slope] = run(tensor<float, shape<1, 3>>{0, 20, 30});
  std::cout << "y = " << y << "\ngradient = " << slope << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
