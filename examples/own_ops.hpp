#pragma once

// Two ops that the library doesn't have, added from outside it. Both work in all floating types, on both backends.

#include <tenon.hpp>

/// An element-wise op is its value and its slope.
struct mish_functor {
  TENON_HOST_DEVICE auto operator()(auto x) const { return x * gate(x); }
  TENON_HOST_DEVICE auto derivative(auto x) const { return gate(x) + x * (1 - gate(x) * gate(x)) / (1 + std::exp(-x)); }

  template <class T>
  TENON_HOST_DEVICE static T gate(T x) {
    return std::tanh(std::log1p(std::exp(x)));
  }
};

auto mish(tenon::Expression auto&& x) { return tenon::elementwise(mish_functor{}, std::forward<decltype(x)>(x)); }

template <class T>
TENON_HOST_DEVICE void sum_along(const T* x, T* y, std::int64_t count, bool backwards) {
  T total = 0;
  for (std::int64_t step = 0; step < count; ++step) {
    const std::int64_t place = backwards ? count - 1 - step : step;
    y[place] = total += x[place];
  }
}

#ifdef __CUDACC__
template <class T>
__global__ void sum_along_rows(const T* x, T* y, std::int64_t columns, bool backwards) {
  sum_along(x + blockIdx.x * columns, y + blockIdx.x * columns, columns, backwards);
}
#endif

/// A heavy op is a shape rule, a kernel for each backend, and a derivative in terms of other ops. This one gives the
/// running sums along each row of a matrix.
struct running_sum {
  static constexpr const char* name = "running_sum";

  static constexpr tenon::extents shape(tenon::shape_check& check, tenon::extents x) {
    if (check.equal(x.rank, 2)) check.at_least(x[1], 1);
    return x;
  }

  void run(tenon::backend::eigen_t /*tag*/, auto y, auto x) const {
    for (std::int64_t row = 0; row < x.extent(0); ++row) sum_along(&x(row, 0), &y(row, 0), x.extent(1), backwards);
  }

#ifdef __CUDACC__
  void run(tenon::backend::cudnn_t tag, auto y, auto x) const {
    sum_along_rows<<<static_cast<unsigned>(x.extent(0)), 1, 0, tag.stream>>>(x.data(), y.data(), x.extent(1),
                                                                             backwards);
  }
#endif

  template <int Input>
  auto derivative(auto dy, auto /*y*/, auto /*x*/) const {
    return tenon::apply_op(running_sum{!backwards}, dy);
  }

  bool backwards = false;
};

auto cumsum(const tenon::Expression auto& x) { return tenon::apply_op(running_sum{}, x); }
