#pragma once

#include "../../portable/moments.hpp"
#include "../device/grid.hpp"
#include "reduce.hpp"

namespace tenon::detail {
namespace gpu {

/// Reduces `Count` neighbouring lines at once.
template <class T, int Count>
struct summing_terms {
  using element = packet<T, Count>;
  using total = packet<two_sums, Count>;
  using result = total;

  __device__ static total nothing() { return {}; }
  __device__ result finish(const total& all) const { return all; }

  __device__ static total join(total a, const total& b) {
    for (int lane = 0; lane < Count; ++lane) {
      a.items[lane] = {a.items[lane].first + b.items[lane].first, a.items[lane].second + b.items[lane].second};
    }
    return a;
  }

  __device__ total over(const element* x, const line_part& part) const {
    using number = computed<T>;
    constexpr int few = 8;
    const bool backward = terms.dy != nullptr;
    const element* dy =
        backward ? reinterpret_cast<const element*>(terms.dy) + (x - reinterpret_cast<const element*>(terms.x)) : x;
    packet<number, Count> origin;
    for (int lane = 0; lane < Count; ++lane) origin.items[lane] = terms.origin(part.outer, part.column * Count + lane);
    total all{};
    for (int64_t first = part.first; first < part.end; first += few * part.step) {
      // All loads go first, so that they are under way together. Those past the end repeat the first.
      element values[few];
      element factors[few]{};
      int count = 0;
#pragma unroll
      for (int term = 0; term < few; ++term) {
        const bool present = first + term * part.step < part.end;
        const int64_t place = (present ? first + term * part.step : first) * part.pitch;
        values[term] = x[place];
        if (backward && present) factors[term] = dy[place];
        count += present ? 1 : 0;
      }
#pragma unroll
      for (int lane = 0; lane < Count; ++lane) {
        const number own = backward ? origin.items[lane] : static_cast<number>(values[0].items[lane]);
        number sum = 0;
        number products = 0;
#pragma unroll
        for (int term = 0; term < few; ++term) {
          const number offset = values[term].items[lane] - own;
          const number factor = backward ? static_cast<number>(factors[term].items[lane]) : offset;
          sum += factor;
          products += factor * offset;
        }
        line_terms<T>::add_block(all.items[lane], sum, products, double{own} - origin.items[lane], count);
      }
    }
    return all;
  }

  line_terms<T> terms;
};

/// With one column a thread takes `Count` rows, and else `Count` columns.
template <class T, int Count>
__global__ void apply_factors(line_terms<T> terms, line_factors<computed<T>> factors, epilogue after, T* out) {
  await_inputs();
  using numbers = packet<computed<T>, Count>;
  const auto [outer, length, inner] = terms.size;
  for (int64_t element = grid_position() * Count; element < outer * length * inner; element += grid_size() * Count) {
    int64_t rest = element;
    int64_t line = peel(rest, inner);
    if (outer > 1) peel(rest, length), line += rest * inner;
    const auto factor = [&, single = inner == 1](const computed<T>* each) {
      return single ? repeated<Count>(each[line]) : *reinterpret_cast<const numbers*>(each + line);
    };
    numbers y{};
    if (terms.x != nullptr) {
      const auto x = *reinterpret_cast<const packet<T, Count>*>(terms.x + element);
      const numbers centre = factor(factors.centre), scale = factor(factors.scale), shift = factor(factors.shift);
      for (int lane = 0; lane < Count; ++lane) {
        y.items[lane] = (x.items[lane] - centre.items[lane]) * scale.items[lane] + shift.items[lane];
      }
    }
    if (terms.dy != nullptr) {
      const auto dy = *reinterpret_cast<const packet<T, Count>*>(terms.dy + element);
      const numbers gain = factor(factors.gain);
      for (int lane = 0; lane < Count; ++lane) y.items[lane] += dy.items[lane] * gain.items[lane];
    }
    for (auto& item : y.items) {
      item = after != epilogue{} && item <= 0 ? 0 : after.clamp == activation::relu6 && item > 6 ? 6 : item;
    }
    *reinterpret_cast<packet<T, Count>*>(out + element) = converted<T>(y);
  }
}

template <class T>
class line_kernels {
  static constexpr int lanes = sizeof(T) < sizeof(double) ? 4 : 1;

 public:
  line_kernels(const problem& task, const reduction_extents& size)
      : size_(size),
        wide_(size.inner % lanes == 0),
        device_(device_context::of(task)),
        plan_({greater(size.outer, 1), greater(size.length, 1), greater(size.inner / (wide_ ? lanes : 1), 1)}) {}

  [[nodiscard]] size_t scratch_bytes() const { return plan_.partial_totals() * (wide_ ? lanes : 1) * sizeof(two_sums); }

  void sum(const line_terms<T>& terms, two_sums* lines, void* scratch) const {
    wide_ ? sum_by<lanes>(terms, lines, scratch) : sum_by<1>(terms, lines, scratch);
  }

  void apply(const line_terms<T>& terms, const line_factors<computed<T>>& factors, epilogue after, T* out) const {
    const bool wide = (size_.inner == 1 ? size_.length : size_.inner) % lanes == 0;
    launch(wide ? apply_factors<T, lanes> : apply_factors<T, 1>,
           {blocks_for(size_.outer * size_.length * size_.inner / (wide ? lanes : 1))}, device_.stream(), terms,
           factors, after, out);
  }

 private:
  template <int Count>
  void sum_by(const line_terms<T>& terms, two_sums* lines, void* scratch) const {
    plan_.run(summing_terms<T, Count>{terms}, reinterpret_cast<const packet<T, Count>*>(terms.x), lines, scratch,
              device_.stream());
  }

  reduction_extents size_;
  bool wide_;
  device_context& device_;
  reduction_plan plan_;
};

}  // namespace gpu

template <>
struct line_passes_for<backend::cudnn_t> {
  template <class T>
  using type = gpu::line_kernels<T>;
};

}  // namespace tenon::detail
