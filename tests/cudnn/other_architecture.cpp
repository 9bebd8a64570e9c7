// Built for another GPU than the one that it runs on. It prints its result, or why there is none.

#include <iostream>
#include <tenon.hpp>

int main() try {
  using namespace tenon;
  std::cout << inference(backend::best, [](auto x) { return x + 1; })(tensor<float, shape<2>>{1, 2}) << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cout << failure.what() << '\n';
  return 1;
}
