// Prints the levels, from 0 to 255, that the classifier examples see in an image: image_planes SIDE IMAGE

#include <cmath>
#include <iostream>
#include <vector>

#include "../../examples/classifier/image.hpp"

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("usage: image_planes SIDE IMAGE");
  const int side = std::stoi(arguments[1]);
  std::vector<float> planes(std::size_t{3} * side * side);
  read_image(arguments[2], {.side = side, .stretched = true, .bilinear = true, .deviation = {1, 1, 1}}, planes.data());
  for (const float level : planes) std::cout << std::lround(255 * level) << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
