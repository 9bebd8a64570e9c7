#pragma once

#include "../../portable/fourier.hpp"
#include "../simd/transposing.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// A vector's worth of lines go through a transform side by side.
template <class T>
struct lines_in_vectors {
  static constexpr int count = lanes<T>::width;

  [[gnu::flatten]] static void transpose(const T* from, int64_t from_pitch, int64_t rows, int64_t columns, T* to,
                                         int64_t to_pitch) {
    transposing<T>(
        rows, columns,
        [&](auto part, int64_t row, int64_t column) { return part.load(from + row * from_pitch + column); },
        [&](auto part, int64_t column, int64_t row, lanes<T> cells) {
          part.store(cells, to + column * to_pitch + row);
        });
  }
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <>
struct kernel<op::any_fourier, backend::eigen_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_fourier& op, const problem& task) {
    using T = element_t<X>;
#ifndef __CUDACC__  // which has no vector types in a function that a device may run
    const axes& signal = (op.to_signal ? task.out : task.in)[0].extents;
    if (signal.product(0, signal.rank - 1) >= cpu::lanes<T>::width)
      return new fourier_launcher<T, backend::eigen_t, cpu::lines_in_vectors<T>>(op.to_signal, task);
#endif
    return new fourier_launcher<T, backend::eigen_t>(op.to_signal, task);
  }
};

}  // namespace tenon::detail
