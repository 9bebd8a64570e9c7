#pragma once

// Compares an imported model's results with those that its source gave.

#include <cmath>
#include <dsl/io.hpp>
#include <iostream>
#include <string>
#include <tenon.hpp>
#include <tuple>

namespace tenon_check {

/// The inputs and outputs of one example, in a safetensors file.
struct example {
  template <class T, std::int64_t... Extents>
  [[nodiscard]] auto input(int number) const {
    return tenon::load_tensor<T, tenon::shape<Extents...>>(file, name + ".input" + std::to_string(number));
  }

  /// Two floating results agree when max|a - b| <= tolerance * max|b|, and have NaN and infinity in the same places.
  template <class T, class Shape, class... Rest>
  [[nodiscard]] bool agrees(const tenon::tensor<T, Shape, Rest...>& result, int number = 0) const {
    const std::string key = name + ".output" + std::to_string(number);
    const auto expected = tenon::load_tensor<T, Shape>(file, key);
    const tenon::tensor<T, Shape> found = result;
    bool fits = true;
    for (int axis = 0; axis < Shape::rank; ++axis) fits = fits && found.extent(axis) == expected.extent(axis);
    double gap = fits ? 0 : INFINITY;
    double largest = 0;
    for (std::size_t place = 0; fits && place < found.span().size(); ++place) {
      const auto a = static_cast<double>(found.span()[place]);
      const auto b = static_cast<double>(expected.span()[place]);
      const bool is_same = found.span()[place] == expected.span()[place] || (std::isnan(a) && std::isnan(b));
      if (std::isfinite(b)) largest = std::fmax(largest, std::fabs(b));
      if (!is_same) gap = std::isfinite(a - b) && !std::is_integral_v<T> ? std::fmax(gap, std::fabs(a - b)) : INFINITY;
    }
    const bool is_close = gap <= tolerance * largest;
    std::cout << key << (is_close ? " agrees to " : " DIFFERS by ") << (gap > 0 ? gap / largest : 0) << '\n';
    return is_close;
  }

  template <class... Results>
  [[nodiscard]] bool agrees(const std::tuple<Results...>& results) const {
    int number = 0;
    bool all = true;
    std::apply([&](const auto&... each) { ((all = agrees(each, number++) && all), ...); }, results);
    return all;
  }

  std::string file;
  std::string name;
  double tolerance;
};

}  // namespace tenon_check
