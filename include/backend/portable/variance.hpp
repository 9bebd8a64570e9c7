#pragma once

#include "../../dsl/ops/reductions/variance.hpp"
#include "moments.hpp"

namespace tenon::detail {

template <class T>
struct divide_squares {
  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    for (; first < end; ++first) {
      y[first] = static_cast<T>(terms.size.length > 0 ? terms.squares(sums[first], terms.share()) / divisor : NAN);
    }
  }

  line_terms<T> terms;
  const two_sums* sums;
  double divisor;
  T* y;
};

template <class T, class Tag, class Passes = line_passes<T, Tag>>
class variance_launcher final : public launcher {
 public:
  variance_launcher(const reduction_extents& size, double correction, const problem& task)
      : size_(size),
        divisor_(static_cast<double>(size.length) - correction),
        passes_(task, size),
        lines_(task, {1, size.outer * size.inner, 8}) {
    workspace_bytes = bytes_for_sums(size) + passes_.scratch_bytes();
  }

  void run(const buffers& data) override {
    const line_terms<T> terms{size_, 1, data.input<T>(0)};
    auto* const sums = static_cast<two_sums*>(data.workspace);
    if (size_.length > 0) passes_.sum(terms, sums, static_cast<std::byte*>(data.workspace) + bytes_for_sums(size_));
    lines_(divide_squares<T>{terms, sums, divisor_ > 0 ? divisor_ : 0, data.output<T>()});
  }

 private:
  reduction_extents size_;
  double divisor_;
  Passes passes_;
  grid<Tag> lines_;
};

template <class Tag>
struct kernel<op::any_reduction<reducer::variance>, Tag> : reduction_arrangement<reducer::variance> {
  template <class X>
  static launcher_ptr prepare(const op::any_reduction<reducer::variance>& op, const problem& task) {
    return new variance_launcher<element_t<X>, Tag>(op.extents_of(task), op.correction, task);
  }
};

}  // namespace tenon::detail
