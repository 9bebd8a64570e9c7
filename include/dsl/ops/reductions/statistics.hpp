#pragma once

#include "../elementwise/powers.hpp"
#include "../elementwise/rounding.hpp"
#include "../shapes/reshape.hpp"
#include "extremes.hpp"
#include "variance.hpp"

// Reductions that are made of others. Each is over the axes listed or over all, and takes `keep_dims`.
namespace tenon {

struct normalize_options {
  double p = 2;
  double eps = 1e-12;
};

namespace detail {

template <class X>
decltype(auto) widened(const X& x) {
  return as_type<computed<floating<element_t<X>>>>(x);
}

/// function(x) where x isn't zero. At zero it is zero, and so is its gradient, as in PyTorch's norms.
auto except_at_zero(const auto& x, const auto& function) {
  return tenon::where(x == 0, 0, function(tenon::where(x == 0, 1, x)));
}

auto root_of(const auto& x) {
  return except_at_zero(x, [](const auto& positive) { return tenon::sqrt(positive); });
}

template <auto... Items>
auto p_norm(const auto& x, double p) {
  if (!(p > 0 && std::isfinite(p)))
    fail<data_error>({"norm and normalize: p must be finite and above zero; for infinity, write amax(abs(x))"});
  const auto powers = except_at_zero(x, [p](const auto& each) { return tenon::pow(tenon::abs(each), p); });
  return except_at_zero(tenon::sum<Items...>(powers), [p](const auto& total) { return tenon::pow(total, 1 / p); });
}

}  // namespace detail

/// log(sum(exp(x))). It stays accurate for huge x.
template <auto... Axes, Expression X>
auto logsumexp(const X& x) {
  using namespace detail;
  const auto& wide = widened(x);
  const auto largest = detach(amax<Axes...>(wide));
  const auto shift = where(isfinite(largest), largest, 0);
  const auto below = wide - detail::apply(op::with_reduced_axes<op::reduce<reducer::sum, Axes...>>{}, shift, x);
  return cast<floating<element_t<X>>>(log(sum<Axes...>(exp(below))) + shift);
}

/// The standard deviation.
template <auto... Axes, Expression X>
auto stddev(const X& x, const var_options& options = {}) {
  using T = detail::element_t<X>;
  return cast<T>(detail::root_of(var<Axes...>(detail::as_type<detail::computed<T>>(x), options)));
}

/// The same under PyTorch's name. It must be called as `tenon::std`, since the namespace has that name too.
template <auto... Axes>
auto std(const Expression auto& x, const var_options& options = {}) {
  return stddev<Axes...>(x, options);
}

/// sqrt(sum(x^2)).
template <auto... Axes, Expression X>
auto norm(const X& x) {
  using namespace detail;
  return cast<floating<element_t<X>>>(root_of(sum<Axes...>(square(widened(x)))));
}

/// sum(|x|^p)^(1 / p).
template <auto... Axes, Expression X>
auto norm(const X& x, double p) {
  return cast<detail::floating<detail::element_t<X>>>(detail::p_norm<Axes...>(detail::widened(x), p));
}

/// x over its norm along an axis, or over `eps` if that is larger.
template <int Axis = 1, Expression X>
auto normalize(const X& x) {
  const auto& wide = detail::widened(x);
  return cast<detail::floating<detail::element_t<X>>>(wide /
                                                      maximum(norm<Axis, keep_dims>(wide), normalize_options{}.eps));
}

template <int Axis = 1, Expression X>
auto normalize(const X& x, const normalize_options& options) {
  const auto& wide = detail::widened(x);
  return cast<detail::floating<detail::element_t<X>>>(wide /
                                                      maximum(norm<Axis, keep_dims>(wide, options.p), options.eps));
}

/// Whether some element isn't zero.
template <auto... Axes, Expression X>
auto any(const X& x) {
  return sum<Axes...>(x != detail::element_t<X>{}) > 0;
}

/// Whether none is.
template <auto... Axes, Expression X>
auto all(const X& x) {
  return sum<Axes...>(x == detail::element_t<X>{}) == 0;
}

}  // namespace tenon
