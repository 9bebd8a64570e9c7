#pragma once

#include <cmath>

#include "random_stream.hpp"

namespace tenon::detail {

/// Marsaglia and Tsang's ziggurat: half the bell is covered by layers of equal area, and nearly every point that is
/// drawn in one lies under the curve.
class normal_numbers {
 public:
  static const normal_numbers& table() {
    static const normal_numbers only;
    return only;
  }

  [[gnu::always_inline]] double draw(random_stream& stream) const {
    const std::uint64_t bits = stream.bits();
    const double x = point_of(bits);
    return std::abs(x) < edges_[bits % layers + 1] ? x : near_curve(bits, random_stream(stream.bits()));
  }

 private:
  static constexpr size_t layers = 256;
  static constexpr double tail_start = 3.6541528853610088;
  static constexpr double area = 0.00492867323399;

  [[TENON_COLD]] normal_numbers() : edges_{area / density(tail_start), tail_start} {
    for (size_t layer = 2; layer < layers; ++layer)
      edges_[layer] = std::sqrt(-2 * std::log(area / edges_[layer - 1] + density(edges_[layer - 1])));
    for (size_t layer = 0; layer <= layers; ++layer) heights_[layer] = density(edges_[layer]);
  }

  static double density(double x) { return std::exp(-x * x / 2); }

  [[nodiscard]] double point_of(std::uint64_t bits) const {
    return static_cast<double>(static_cast<std::int64_t>(bits) >> 11) * 0x1p-52 * edges_[bits % layers];
  }

  [[nodiscard, gnu::noinline]] double near_curve(std::uint64_t bits, random_stream stream) const {
#ifdef __AVX__
    // GCC 12 can return from a function with the upper halves of the vector registers in use. On Intel's processors
    // libm, which mixes old and new encodings, is then six times as slow.
    __builtin_ia32_vzeroupper();
#endif
    const size_t layer = bits % layers;
    const double x = point_of(bits);
    if (layer == 0) return std::copysign(tail(stream), x);
    const double height = heights_[layer] + stream.unit<double>() * (heights_[layer + 1] - heights_[layer]);
    return height < density(x) ? x : draw(stream);
  }

  static double tail(random_stream& stream) {
    for (;;) {
      const double beyond = -std::log(1 - stream.unit<double>()) / tail_start;
      if (-2 * std::log(1 - stream.unit<double>()) >= beyond * beyond) return tail_start + beyond;
    }
  }

  double edges_[layers + 1];  ///< falling to 0
  double heights_[layers + 1]{};
};

}  // namespace tenon::detail
