#pragma once

#include <cmath>
#include <numbers>

#include "../elementwise/compare.hpp"
#include "reshape.hpp"
#include "table.hpp"

// Tensors made from sizes alone. They belong to no backend until they meet another operand.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(triangle_rank, >=, "tril and triu: the input must have at least 2 axes");

struct spacing : same_rule {
  void fill(span<const geometry> /*in*/, auto out) const {
    const auto last = static_cast<double>(greater(static_cast<int64_t>(out.size()) - 1, 1));
    tabulate(out, [&](int64_t place) { return std::lerp(start, end, static_cast<double>(place) / last); });
  }

  double start;
  double end;
};

struct raised_cosine : same_rule {
  static void fill(span<const geometry> /*in*/, auto out) {
    const double step = 2 * std::numbers::pi / static_cast<double>(out.size());
    tabulate(out, [&](int64_t place) {
      return out.size() == 1 ? 1 : (1 - std::cos(step * static_cast<double>(place))) / 2;
    });
  }
};

/// How far each cell of a matrix is to the right of the main diagonal.
template <class X>
auto diagonal_of_cells(const X& x) {
  expect<triangle_rank, rank_of<X>, 2>();
  return places_along<-1>(x) - places_along<(rank_of<X> < 2 ? -1 : -2)>(x);
}

}  // namespace detail

/// 0, 1, ..., count - 1.
template <Element T = std::int64_t>
auto arange(const detail::SizeLike auto& count) {
  return detail::table_of<T>(detail::counting<0>{}, detail::carrier_of(count));
}

/// start, start + step, ... up to `stop`, which is left out. Whole numbers give int64 by default, and others `float`.
template <class T = void, detail::Scalar Start, detail::Scalar Stop, detail::Scalar Step = int>
auto arange(Start start, Stop stop, Step step = 1) {
  using namespace detail;
  constexpr bool is_whole = std::integral<Start> && std::integral<Stop> && std::integral<Step>;
  using number = std::conditional_t<is_whole, int64_t, double>;
  using element = std::conditional_t<std::is_void_v<T>, std::conditional_t<is_whole, int64_t, float>, T>;
  const counting<0, number> rule{static_cast<number>(start), static_cast<number>(step)};
  const double count =
      std::ceil(static_cast<double>(static_cast<number>(stop) - rule.first) / static_cast<double>(step));
  if (!(count >= 0 && count <= static_cast<double>(max_elements)))
    fail<data_error>({"arange: the numbers must be finite, and the step must lead from the start to the stop"});
  return table_of<element>(rule, carrier_of(static_cast<int64_t>(count)));
}

/// Likewise from one size to another.
template <Element T = std::int64_t, detail::SizeLike Start, detail::SizeLike Stop>
requires detail::Size<Start> || detail::Size<Stop>
auto arange(const Start& start, const Stop& stop) { return cast<T>(arange(stop - start) + start); }

/// So many numbers at equal distances, from `start` to `end`.
template <Element T = float>
auto linspace(double start, double end, const detail::SizeLike auto& count) {
  return detail::table_of<T>(detail::spacing{{}, start, end}, detail::carrier_of(count));
}

/// The periodic one, as for `stft`.
template <detail::Floating T = float>
auto hann_window(const detail::SizeLike auto& length) {
  return detail::table_of<T>(detail::raised_cosine{}, detail::carrier_of(length));
}

/// Every element is `number`.
template <Element T, detail::SizeLike... Given>
auto full(detail::Scalar auto number, const Given&... sizes) {
  detail::check_fits<T>("full", number);
  return detail::with_extents(static_cast<T>(number), sizes...);
}

/// Likewise with the shape and the element type of x.
template <Expression X>
auto full_like(const X& x, detail::Scalar auto number) {
  detail::check_fits<detail::element_t<X>>("full_like", number);
  return detail::filled_like(static_cast<detail::element_t<X>>(number), x);
}

/// Ones on the main diagonal, and zeros elsewhere.
template <Element T = float>
auto eye(const detail::SizeLike auto& rows, const detail::SizeLike auto& columns) {
  return cast<T>(unsqueeze<1>(arange(rows)) == arange(columns));
}

template <Element T = float>
auto eye(const detail::SizeLike auto& side) {
  return eye<T>(side, side);
}

/// The matrices of x with zeros above a diagonal, which is counted upwards from the main one.
template <Expression X>
auto tril(const X& x, std::int64_t diagonal = 0) {
  return where(detail::diagonal_of_cells(x) <= diagonal, x, detail::element_t<X>{});
}

/// Likewise below it.
template <Expression X>
auto triu(const X& x, std::int64_t diagonal = 0) {
  return where(detail::diagonal_of_cells(x) >= diagonal, x, detail::element_t<X>{});
}

}  // namespace tenon
