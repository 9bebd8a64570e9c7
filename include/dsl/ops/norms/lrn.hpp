#pragma once

#include "../../graph/composer.hpp"
#include "../elementwise/powers.hpp"
#include "../windows/avg_pool.hpp"

namespace tenon {

struct lrn_options {
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

namespace detail {

TENON_DETAIL_RULE(lrn_size_low, >=, "lrn: the size must be at least 1");
TENON_DETAIL_RULE(lrn_rank, >=, "lrn: the input is [N, C, ...], with at least 2 axes");
TENON_DETAIL_RULE(lrn_size_odd, ==,
                  "lrn_within_channel: the size must be odd, so halving it must leave a remainder of 1");

namespace op {

struct any_lrn {
  int64_t size;
  lrn_options options;
};

/// Backward, its inputs are x, y and dy.
template <int64_t Size, bool Backward = false>
struct lrn : floating_op {
  static constexpr op_traits traits{.name = Backward ? "lrn_gradient" : "lrn"};
  static constexpr bool ignores_shapes = true;

  static constexpr axes shape(verdict& check, const axes& x, const std::same_as<axes> auto&... /*rest*/) {
    check.numbers<lrn_size_low>(Size, 1);
    if (!Backward) check.numbers<lrn_rank>(x.rank, 2);
    return x;
  }

  template <size_t>
  requires(!Backward) [[nodiscard]] auto derivative(const auto& dy, const auto& y, const auto& x) const {
    return apply(lrn<Size, true>{{}, options}, x, y, dy);
  }

  void decompose(span<const symbol> in, span<symbol> out) const requires(!Backward) {
    composer& make = composer::current();
    axes size = make.extents(in[0]);
    const int64_t channels = std::exchange(size[1], Size / 2);
    const symbol zeros = make.broadcast(symbol(0), size);
    const symbol parts[] = {zeros, in[0] * in[0], zeros};
    const symbol squares = make.concat(parts, 1);
    symbol total(0);
    for (int64_t cell = 0; cell < Size; ++cell) total = total + make.narrow(squares, 1, cell, channels);
    out[0] = in[0] * math::pow(symbol(options.k) + symbol(options.alpha / Size) * total, symbol(-options.beta));
  }

  [[nodiscard]] auto general() const { return any_lrn{Size, options}; }

  lrn_options options;
};

}  // namespace op
}  // namespace detail

/// x / (k + alpha * the mean of x^2 over `Size` channels)^beta, for x [N, C, ...]. Channels past either end count as
/// zeros, and an even window reaches further towards the lower ones.
template <std::int64_t Size>
auto lrn(const Expression auto& x, const lrn_options& options = {}) {
  return detail::apply(detail::op::lrn<Size>{{}, options}, x);
}

/// The same over a window of `Size` cells along each spatial axis, as Caffe defines it.
template <std::int64_t Size, Expression X>
auto lrn_within_channel(const X& x, const lrn_options& options = {}) {
  using T = detail::element_t<X>;
  detail::expect<detail::lrn_size_odd, Size % 2, 1>();
  const auto energy = avg_pool<window<Size | 1>, stride<1>, padding<Size / 2>>(square(cast<detail::computed<T>>(x)));
  return cast<T>(x * pow(options.k + options.alpha * energy, -options.beta));
}

}  // namespace tenon
