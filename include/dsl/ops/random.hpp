#pragma once

#include "../core/random_stream.hpp"
#include "../core/tensor.hpp"

namespace tenon {
namespace detail {

template <class T, class Shape, class Draw>
tensor<T, Shape> generate(const extents& sizes, Draw draw) {
  tensor<T, Shape> result{sizes};
  T* const elements = static_cast<T*>(access::contents(result).data);
  for (int64_t place = 0; place < result.size(); ++place) elements[place] = static_cast<T>(draw());
  return result;
}

[[gnu::noinline]] inline random_stream stream_for(const char* user) {
  if (program_being_recorded::active != nullptr) {
    fail<error>({user,
                 ": inside a program it would give the same numbers on every call; draw them outside, and pass them as "
                 "an argument"});
  }
  return random_stream::split();
}

/// Whether T holds every whole number from 0 to this one.
template <class T>
constexpr bool counts_to(int64_t number) {
  if constexpr (Floating<T>) {
    constexpr int64_t limit = int64_t{1} << std::numeric_limits<T>::digits;
    return number >= -limit && number <= limit;
  } else {
    return static_cast<T>(number) == number;
  }
}

}  // namespace detail

/// Restarts the random numbers behind initial weights, random fills, shuffling and dropout. They differ from PyTorch's.
inline void manual_seed(std::uint64_t seed) {
  detail::random_stream::global().restart(seed);
  detail::random_stream::global().is_chosen = true;
}

/// What `manual_seed` was last given, or else the seed that the process drew from the system. It repeats the run.
inline std::uint64_t initial_seed() { return detail::random_stream::global().seed; }

/// Every element is `number`.
template <Element T, class Shape>
tensor<T, Shape> full(detail::Scalar auto number, const extents& sizes = extents{}) {
  detail::check_fits<T>("full", number);
  return detail::generate<T, Shape>(sizes, [&] { return number; });
}

/// Uniform in [0, 1).
template <detail::Floating T, class Shape>
tensor<T, Shape> rand(const extents& sizes = extents{}) {
  auto stream = detail::stream_for("rand");
  return detail::generate<T, Shape>(sizes, [&] { return stream.unit<T>(); });
}

/// Normal, with mean 0 and variance 1.
template <detail::Floating T, class Shape>
tensor<T, Shape> randn(const extents& sizes = extents{}) {
  auto stream = detail::stream_for("randn");
  return detail::generate<T, Shape>(sizes, [&] { return stream.normal(); });
}

/// Whole numbers, uniform in [low, high).
template <Element T, class Shape>
tensor<T, Shape> randint(std::int64_t low, std::int64_t high, const extents& sizes = extents{}) {
  if (low >= high) detail::fail<data_error>({"randint: low must be below high, but got ", low, " and ", high});
  if (!detail::counts_to<T>(low) || !detail::counts_to<T>(high - 1)) {
    detail::fail<data_error>({"randint: the element type can't hold ", low, " to ", high - 1, "; use a wider one"});
  }
  auto stream = detail::stream_for("randint");
  const auto start = static_cast<std::uint64_t>(low);
  const std::uint64_t count = static_cast<std::uint64_t>(high) - start;
  return detail::generate<T, Shape>(sizes, [&] { return static_cast<std::int64_t>(start + stream.below(count)); });
}

}  // namespace tenon
