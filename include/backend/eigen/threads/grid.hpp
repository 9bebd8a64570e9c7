#pragma once

#include "../../portable/grid.hpp"
#include "thread_pool.hpp"

namespace tenon::detail {

template <>
class grid<backend::eigen_t> {
 public:
  static constexpr int64_t filling_items = 1;
  static constexpr bool is_device = false;
  using team = alone;

  /// A piece spans at least a cache line of the inner axis.
  [[TENON_COLD]] grid(const problem& task, const grid_extents& size)
      : inner_(size.inner),
        threads_(task.options, size.outer * size.inner * size.cost),
        parts_(size.outer * size.inner,
               greater(cpu::team::least_work / greater(size.cost, 1), lesser(size.inner, 64))) {}

  template <class Body>
  void operator()(const Body& body) const {
    threads_.share(parts_.count, [&](int64_t part, int /*member*/) {
      const int64_t end = parts_.end(part);
      for (int64_t outer = parts_.first(part) / inner_; outer * inner_ < end; ++outer) {
        body(outer, greater(parts_.first(part) - outer * inner_, 0), lesser(end - outer * inner_, inner_));
      }
    });
  }

 private:
  int64_t inner_;
  cpu::team threads_;
  cpu::pieces parts_;
};

}  // namespace tenon::detail
