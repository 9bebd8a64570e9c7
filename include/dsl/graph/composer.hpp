#pragma once

#include "../core/containers.hpp"
#include "../core/math.hpp"
#include "../core/random_stream.hpp"

namespace tenon::detail {

/// What an op's `decompose` has besides the primitives, which broadcast. It runs when extents are known, and its
/// symbols are `float` or `double` values of a graph.
class composer : public tracer {
 public:
  static composer& current() { return static_cast<composer&>(*active); }

  virtual axes extents(symbol x) = 0;
  virtual symbol reshape(symbol x, const axes& extents) = 0;
  virtual symbol broadcast(symbol x, const axes& extents) = 0;
  /// Of the last two axes.
  virtual symbol transpose(symbol x) = 0;
  virtual symbol narrow(symbol x, int axis, int64_t first, int64_t count) = 0;
  /// Along axis 0, 1 or 2.
  virtual symbol concat(span<const symbol> parts, int axis) = 0;
  virtual symbol sum_to(symbol x, const axes& extents) = 0;
  /// It has no gradient.
  virtual symbol max_to(symbol x, const axes& extents) = 0;
  /// Of operands with one batch of at least one axis. The op's `companion` does it.
  virtual symbol matmul(symbol a, symbol b) = 0;
  /// 0, 1, 2, ... in row-major order.
  virtual symbol iota(const axes& extents) = 0;
  /// Likewise 1 where `dropout` keeps an element, and else 0.
  virtual symbol kept(symbol key, const thinning& how, const axes& extents) = 0;

  [[TENON_COLD]] TENON_LINKED symbol mean_to(symbol x, const axes& to) {
    return sum_to(x, to) / symbol(extents(x).product() / greater(to.product(), 1));
  }

  /// (x - mean) / sqrt(variance + eps), with statistics of these extents.
  [[TENON_COLD]] TENON_LINKED symbol standardised(symbol x, const axes& statistics, bool centres, double eps) {
    if (centres) x = x - mean_to(x, statistics);
    return x / math::sqrt(mean_to(x * x, statistics) + symbol(eps));
  }

  /// x less its largest element along an axis, or as it is where that is -inf.
  [[TENON_COLD]] TENON_LINKED symbol below_peak(symbol x, const axes& peaks) {
    const symbol peak = max_to(x, peaks);
    return x - (peak == symbol(-INFINITY)).select(symbol(0), peak);
  }
};

}  // namespace tenon::detail
