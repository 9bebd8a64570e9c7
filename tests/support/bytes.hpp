#pragma once

#include "op_check.hpp"

namespace test {

template <class T = std::int8_t, class Shape = any4>
auto random_bytes(const extents& sizes) {
  const int lowest = std::is_signed_v<T> ? -128 : 0;
  return tensor(cast<T>(randint<std::int32_t, Shape>(lowest, lowest + 256, sizes)));
}

/// The largest difference, in steps.
inline double steps_between(const array& a, const array& b) {
  REQUIRE(a.extents == b.extents);
  double most = 0;
  for (std::size_t place = 0; place < a.items.size(); ++place)
    most = std::max(most, std::abs(a.items[place] - b.items[place]));
  return most;
}

}  // namespace test
