#pragma once

#include "../indexing/gather.hpp"
#include "../shapes/matching.hpp"
#include "../shapes/pad.hpp"
#include "../shapes/permute.hpp"
#include "../shapes/slice.hpp"
#include "../shapes/table.hpp"

namespace tenon {
namespace detail {
namespace op {

struct any_accumulation {
  static constexpr short_floats takes = short_floats::on_tensor_cores;

  int axis;
  bool reverse;
};

/// Each cell of an axis gets the one before it, and the first gets zero.
template <int Axis>
auto earlier(const auto& x) {
  return take<Axis>(x, table_of<int64_t>(counting<0>{-1}, tenon::extent_of<Axis>(x).carrier));
}

/// From b and perhaps a: y[t] = b[t] + a[t] * y[t - 1] along an axis, and in reverse y[t] = b[t] + a[t + 1] * y[t + 1].
/// Each is the other's derivative, which so needs no division and is right where a factor is zero.
template <int Axis, bool Reverse = false>
struct accumulation : op_defaults {
  static constexpr op_traits traits{.name = "accumulation"};
  static constexpr short_floats takes = any_accumulation::takes;

  static constexpr axes shape(verdict& check, const axes& b, const std::same_as<axes> auto&... /*a*/) {
    resolve_axis(check, Axis, b.rank);
    return b;
  }

  template <size_t Input, class Y>
  [[nodiscard]] auto derivative(const Y& dy, const Y& y, const auto& /*b*/, const auto&... a) const {
    const auto db = detail::apply(accumulation<Axis, !Reverse>{}, dy, a...);
    if constexpr (Input == 0) {
      return db;
    } else if constexpr (Reverse) {
      return y * earlier<Axis>(db);
    } else {
      return db * earlier<Axis>(y);
    }
  }

  static auto general() { return any_accumulation{Axis, Reverse}; }
};

struct any_line_product {
  int axis;
};

/// Along an axis, which gets extent 1. A factor's slope is the product of those before it, times that of those after.
template <int Axis>
struct line_product : op_defaults {
  static constexpr op_traits traits{.name = name_of(reducer::product)};
  static constexpr reducer reducer_kind = reducer::product;

  static constexpr axis_mask reduced(const axes& /*in*/, const axes& /*out*/) { return {1U << Axis}; }

  static constexpr axes shape(verdict& /*check*/, axes x) {
    x[Axis] = 1;
    return x;
  }

  template <size_t, class X>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const X& x) const {
    const auto places = places_along<Axis>(x);
    const auto zeros = filled_like(element_t<X>{0}, x);
    const auto before = detail::apply(accumulation<Axis>{}, tenon::where(places == 0, 1, zeros), earlier<Axis>(x));
    const auto last = tenon::where(places == tenon::extent_of<Axis>(x) - 1, dy, zeros);
    return before * detail::apply(accumulation<Axis, true>{}, last, x);
  }

  static auto general() { return any_line_product{Axis}; }
};

/// The extents that a reduction of input 1 has.
template <auto... Items>
struct as_reduced : reshaping {
  static constexpr axes shape(verdict& check, const axes& /*y*/, const axes& x) {
    return reduce<reducer::sum, Items...>::shape(check, x);
  }
};

}  // namespace op

/// The type that X is accumulated in, and the type of the result.
template <class X>
using accumulated_in = std::conditional_t<Floating<element_t<X>>, computed<element_t<X>>, int64_t>;
template <class X>
using accumulated = reduced_type<reducer::sum, element_t<X>>;

template <int Axis, class X>
auto running_product(const X& x) {
  return detail::apply(op::accumulation<Axis>{}, tenon::where(places_along<Axis>(x) == 0, x, 0), x);
}

/// Over the axes of the mask from `Axis` on, which get extent 1.
template <unsigned Mask, int Axis = 0, class X>
auto product_over(const X& x) {
  if constexpr (Mask >> Axis == 0) {
    return hold<context_t<X>>(x);
  } else if constexpr ((Mask >> Axis & 1U) == 0) {
    return product_over<Mask, Axis + 1>(x);
  } else {
    return product_over<Mask, Axis + 1>(detail::apply(op::line_product<Axis>{}, x));
  }
}

}  // namespace detail

// Integers give int64. The running result is kept in `double`.

template <int Axis, Expression X>
auto cumsum(const X& x) {
  using namespace detail;
  return detail::apply(op::accumulation<Axis>{}, as_type<accumulated<X>>(x));
}

template <int Axis, Expression X>
auto cumprod(const X& x) {
  using namespace detail;
  return cast<accumulated<X>>(running_product<Axis>(as_type<accumulated_in<X>>(x)));
}

/// Multiplies over the axes listed, or over all.
template <auto... Axes, Expression X>
auto prod(const X& x) {
  using namespace detail;
  constexpr unsigned mask = [] {
    verdict unused;
    return op::reduce<reducer::sum, Axes...>::listed(unused, rank_of<X>).bits & ((1U << rank_of<X>)-1);
  }();
  return cast<accumulated<X>>(
      detail::apply(op::as_reduced<Axes...>{}, product_over<mask>(as_type<accumulated_in<X>>(x)), x));
}

}  // namespace tenon
