#pragma once

#include "../../../dsl/ops/softmax.hpp"
#include "reduce.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// log(sum(exp(x))) is peak + log(total). The two are kept apart, or a huge peak would swallow the rest.
template <class T>
struct exponentials {
  T peak;
  double total;
};

/// y = factor * exp(x - peak), where y may be x.
template <class In, class T>
[[gnu::noinline]] void scaled_exponentials(const In* x, int64_t count, T peak, T factor, T* y) {
  sweep<T>(count, [&]<class V>(V /*zero*/, int64_t position) {
    store(math::exp(load<V>(x + position) - V(peak)) * V(factor), y + position);
  });
}

/// It passes over NaN.
template <class In>
computed<In> largest(const In* x, int64_t count) {
  using T = computed<In>;
  using V = lanes<T>;
  V peaks(-INFINITY);
  int64_t position = 0;
  for (; position + V::width <= count; position += V::width) {
    const V own = V::load(x + position);
    peaks = (peaks < own).select(own, peaks);
  }
  T peak = position > 0 ? peaks.largest() : -static_cast<T>(INFINITY);
  for (; position < count; ++position) peak = T(x[position]) > peak ? T(x[position]) : peak;
  return peak;
}

/// Writes exp(x - max(x)) to y, which may be x.
template <class In, class T>
exponentials<T> exponentiate(const In* x, int64_t count, T* y) {
  const T peak = largest(x, count);
  scaled_exponentials(x, count, peak, T{1}, y);
  return {peak, sum_run(y, count)};
}

/// y = factor * x, where y may be x.
template <class T, class Out>
void scale(const T* x, int64_t count, T factor, Out* y) {
  sweep<T>(count,
           [&]<class V>(V /*zero*/, int64_t position) { store(load<V>(x + position) * V(factor), y + position); });
}

/// A line that is not dense is computed in the workspace.
template <class T>
class softmax final : public launcher {
 public:
  [[TENON_COLD]] softmax(const reduction_extents& size, bool logarithm, const program_options& options)
      : size_(size),
        logarithm_(logarithm),
        threads_(options, 4 * size.outer * size.length * size.inner),
        lines_(size.outer * size.inner, team::least_work / 4 / size.length) {
    if (size.inner > 1) workspace_bytes = static_cast<size_t>(2 * size.length * threads_.size()) * sizeof(T);
  }

  void run(const buffers& data) override {
    threads_.share(lines_.count, [&](int64_t piece, int member) {
      const auto [outer, length, inner] = size_;
      for (int64_t line = lines_.first(piece); line < lines_.end(piece); ++line) {
        const int64_t start = line / inner * length * inner + line % inner;
        if (inner == 1) {
          normalise(data.input<T>(0) + start, data.output<T>() + start);
          continue;
        }
        T* x = static_cast<T*>(data.workspace) + 2 * length * member;
        for (int64_t index = 0; index < length; ++index) x[index] = data.input<T>(0)[start + index * inner];
        normalise(x, x + length);
        for (int64_t index = 0; index < length; ++index) data.output<T>()[start + index * inner] = x[length + index];
      }
    });
  }

 private:
  void normalise(const T* x, T* y) const {
    const exponentials<T> found = exponentiate(x, size_.length, y);
    if (!logarithm_) return scale(y, size_.length, static_cast<T>(1 / found.total), y);
    const auto shift = static_cast<T>(std::log(found.total));
    sweep<T>(size_.length, [&]<class V>(V /*zero*/, int64_t position) {
      store(load<V>(x + position) - V(found.peak) - V(shift), y + position);
    });
  }

  reduction_extents size_;
  bool logarithm_;
  team threads_;
  pieces lines_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::any_softmax, backend::eigen_t> : softmax_arrangement {
  template <class X>
  static launcher_ptr prepare(const op::any_softmax& op, const problem& task) {
    return launcher_ptr(new cpu::softmax<element_t<X>>(op.extents_of(task.in[0]), op.logarithm, task.options));
  }
};

}  // namespace tenon::detail
