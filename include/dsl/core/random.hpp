#pragma once

#include "random_stream.hpp"
#include "tensor.hpp"

namespace tenon {
namespace detail {

template <class T, class Shape, class Draw>
tensor<T, Shape> generate(const extents& sizes, Draw draw) {
  tensor<T, Shape> result{sizes};
  for (T& element : result.span()) element = static_cast<T>(draw());
  return result;
}

}  // namespace detail

/// Restarts the random numbers behind initial weights, random fills, shuffling and dropout. They differ from PyTorch's.
inline void manual_seed(std::uint64_t seed) {
  detail::random_stream::global_position = detail::random_stream(seed).bits();
}

/// Every element is `number`.
template <Element T, class Shape>
tensor<T, Shape> full(detail::Scalar auto number, const extents& sizes = extents{}) {
  return detail::generate<T, Shape>(sizes, [&] { return number; });
}

/// Uniform in [0, 1).
template <detail::Floating T, class Shape>
tensor<T, Shape> rand(const extents& sizes = extents{}) {
  auto stream = detail::random_stream::split();
  return detail::generate<T, Shape>(sizes, [&] { return stream.unit<T>(); });
}

/// Normal, with mean 0 and variance 1.
template <detail::Floating T, class Shape>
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
