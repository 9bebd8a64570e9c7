#pragma once

#include "../elementwise/compare.hpp"

namespace tenon {
namespace detail {

/// The T nearest to x, plus `zero_point`. Ties go to the even number, what doesn't fit to the end of T, and NaN counts
/// as 0.
template <Byte T, class Number>
TENON_HOST_DEVICE T saturated(Number x, int zero_point = 0) {
  constexpr int lowest = std::is_signed_v<T> ? -128 : 0;
  const auto low = static_cast<Number>(lowest - zero_point);
  const Number high = low + 255;
  return static_cast<T>(static_cast<int>(std::rint(x < low    ? low
                                                   : x > high ? high
                                                              : math::unless_nan(x, x, Number{0}))) +
                        zero_point);
}

/// Stops the build if one of these operands is in a training program.
template <class... X>
void expect_no_training() {
  static_assert(((context_t<X>::phase != stage::training) && ...),
                "int8: these ops have no gradient, so they can't be in a training program");
}

template <Byte T>
void check_zero_point(int zero_point) {
  if (!std::in_range<T>(zero_point))
    fail<data_error>({"int8: the zero point ", zero_point, " doesn't fit the element type"});
}

namespace functor {

template <class T>
struct quantize : floating_type {
  static constexpr const char* name = "quantize";
  using has_no_slope = void;

  template <class V>
  TENON_HOST_DEVICE V operator()(V x, V scale) const {
    const V low((std::is_signed_v<T> ? -128 : 0) - zero_point);
    return math::rint(clamp{}(math::unless_nan(x / scale, x / scale, V(0)), low, low + V(255))) + V(zero_point);
  }

  int zero_point;
};

}  // namespace functor
}  // namespace detail

/// round(x / scale) + zero_point as `int8_t` or `uint8_t`. Ties go to the even number, what doesn't fit goes to the end
/// of the range, and NaN counts as 0. The scale is a number, or is broadcast.
template <detail::Byte T = std::int8_t, Expression X, detail::Mappable<X> Scale>
auto quantize(X&& x, Scale&& scale, int zero_point = 0) {
  detail::expect_no_training<X>();
  detail::check_zero_point<T>(zero_point);
  if constexpr (detail::Scalar<Scale>) {
    if (!(scale > 0)) detail::fail<data_error>({"quantize: the scale must be above zero"});
  }
  return cast<T>(
      detail::map(detail::functor::quantize<T>{{}, zero_point}, std::forward<X>(x), std::forward<Scale>(scale)));
}

/// (x - zero_point) * scale, as `float`.
template <Expression X, detail::Mappable<X> Scale>
auto dequantize(X&& x, Scale&& scale, int zero_point = 0) {
  return (cast<float>(std::forward<X>(x)) - zero_point) * std::forward<Scale>(scale);
}

/// a * a_scale + b * b_scale, rounded as by `quantize`.
template <Expression A, Expression B>
auto int8_add(A&& a, double a_scale, B&& b, double b_scale) {
  return quantize(dequantize(std::forward<A>(a), a_scale) + dequantize(std::forward<B>(b), b_scale), 1);
}

}  // namespace tenon
