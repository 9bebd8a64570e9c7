#pragma once

#include <atomic>
#include <cmath>
#include <numbers>

#include "tensor.hpp"

namespace tenon {
namespace detail {

/// SplitMix64. Each number depends only on its position, so a seed means the same on every platform.
class random_stream {
 public:
  explicit constexpr random_stream(std::uint64_t position) : position_(position) {}

  static inline std::atomic<std::uint64_t> global_position = 0;

  /// A stream of its own, seeded by the next number of the global one.
  static random_stream split() { return random_stream(random_stream(global_position.fetch_add(increment)).bits()); }

  std::uint64_t bits() {
    std::uint64_t z = position_ += increment;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
  }

  /// In [0, 1), with as many digits as T holds, so that rounding can't give 1.
  template <class T>
  T unit() {
    constexpr int digits = std::numeric_limits<T>::digits;
    return static_cast<T>(bits() >> (64 - digits)) / static_cast<T>(std::uint64_t{1} << digits);
  }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - unit<double>()));
    return radius * std::cos(2 * std::numbers::pi * unit<double>());
  }

  /// In [0, bound).
  std::uint64_t below(std::uint64_t bound) {
    const std::uint64_t surplus = (0 - bound) % bound;
    std::uint64_t drawn = bits();
    while (drawn < surplus) drawn = bits();
    return drawn % bound;
  }

 private:
  static constexpr std::uint64_t increment = 0x9e3779b97f4a7c15U;
  std::uint64_t position_;
};

template <class T, class Shape, class Draw>
tensor<T, Shape> generate(const extents& sizes, Draw draw) {
  tensor<T, Shape> result{sizes};
  for (T& element : result.span()) element = static_cast<T>(draw());
  return result;
}

}  // namespace detail

/// Restarts the random numbers behind initial weights, random fills and shuffling. They differ from PyTorch's.
inline void manual_seed(std::uint64_t seed) {
  detail::random_stream::global_position = detail::random_stream(seed).bits();
}

/// Every element is `number`.
template <Element T, class Shape>
tensor<T, Shape> full(detail::Scalar auto number, const extents& sizes = extents{}) {
  return detail::generate<T, Shape>(sizes, [&] { return number; });
}

/// Uniform in [0, 1).
template <std::floating_point T, class Shape>
tensor<T, Shape> rand(const extents& sizes = extents{}) {
  auto stream = detail::random_stream::split();
  return detail::generate<T, Shape>(sizes, [&] { return stream.unit<T>(); });
}

/// Normal, with mean 0 and variance 1.
template <std::floating_point T, class Shape>
tensor<T, Shape> randn(const extents& sizes = extents{}) {
  auto stream = detail::random_stream::split();
  return detail::generate<T, Shape>(sizes, [&] { return stream.normal(); });
}

/// Whole numbers, uniform in [low, high).
template <Element T, class Shape>
tensor<T, Shape> randint(std::int64_t low, std::int64_t high, const extents& sizes = extents{}) {
  if (low >= high) detail::fail<data_error>({"randint: low must be below high, but got ", low, " and ", high});
  if constexpr (std::is_integral_v<T>) {
    if (static_cast<T>(low) != low || static_cast<T>(high - 1) != high - 1) {
      detail::fail<data_error>({"randint: the element type can't hold ", low, " to ", high - 1});
    }
  }
  auto stream = detail::random_stream::split();
  const auto start = static_cast<std::uint64_t>(low);
  const std::uint64_t count = static_cast<std::uint64_t>(high) - start;
  return detail::generate<T, Shape>(sizes, [&] { return static_cast<std::int64_t>(start + stream.below(count)); });
}

}  // namespace tenon
