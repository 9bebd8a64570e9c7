#pragma once

#include "../../dsl/ops/reductions/reduce.hpp"
#include "grid.hpp"

// What variance and the norms ask of a backend. Data is [outer, length, inner], and a line is one (outer, column).
namespace tenon::detail {

struct two_sums {
  double first;
  double second;
};

/// The sums along each line of d and d^2, where d = x - origin, or, if there is a dy, of dy and dy * d.
///
/// Forward, the origin is the line's first element. A backend takes the terms in short blocks, each about its own first
/// element, so that `float` loses at most a few digits to cancellation. It moves them to the line's origin in double.
template <class T>
struct line_terms {
  [[nodiscard]] TENON_HOST_DEVICE computed<T> origin(int64_t outer, int64_t column) const {
    if (dy == nullptr)
      return x[plane > 0 ? (outer * size.inner + column) * plane : outer * size.length * size.inner + column];
    return static_cast<computed<T>>(mean[(outer * size.inner + column) / group]);
  }

  /// Adds the sums of a block of `count` terms whose own origin lies `shift` above the line's.
  TENON_HOST_DEVICE static void add_block(two_sums& total, double first, double second, double shift, double count) {
    total.first += first + count * shift;
    total.second += second + shift * (2 * first + count * shift);
  }

  /// The sum of the squared distances from the line's mean. `share` is 1 over the length.
  [[nodiscard]] TENON_HOST_DEVICE static double squares(const two_sums& sums, double share) {
    const double total = sums.second - sums.first * sums.first * share;
    return total < 0 ? 0 : total;
  }
  [[nodiscard]] TENON_HOST_DEVICE double share() const { return 1 / static_cast<double>(size.length); }

  reduction_extents size;
  int64_t group = 1;
  const T* x = nullptr;
  const T* dy = nullptr;
  const double* mean = nullptr;  ///< backward: one for each group of lines
  /// Only on the CPU. If it isn't 0, the data is [samples, inner, plane], and a line is one plane of one or all
  /// samples.
  int64_t plane = 0;
};

/// out = (x - centre) * scale + shift if there is an x, plus dy * gain if there is a dy. Each has one number a line.
template <class Number>
struct line_factors {
  Number* centre;
  Number* scale;
  Number* shift;
  Number* gain;
};

/// A backend's specialisation names a `type<T>` with
///
///     type(const problem&, const reduction_extents&);
///     size_t scratch_bytes() const;
///     void sum(const line_terms<T>&, two_sums* lines, void* scratch);
///     void apply(const line_terms<T>&, const line_factors<computed<T>>&, epilogue after, T* out);
template <class Tag>
struct line_passes_for : grid<Tag> {};

template <class T, class Tag>
using line_passes = typename line_passes_for<Tag>::template type<T>;

/// The workspace starts with each line's sums.
inline size_t bytes_for_sums(const reduction_extents& size) {
  return static_cast<size_t>(round_up(size.outer * size.inner, 16)) * sizeof(two_sums);
}

}  // namespace tenon::detail
