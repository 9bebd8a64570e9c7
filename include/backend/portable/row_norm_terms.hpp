#pragma once

#include "../../dsl/ops/norms/row_norm.hpp"

namespace tenon::detail {

/// A norm of rows as every backend's kernels see it, in either direction. What the step lacks, or nothing reads, is
/// null.
template <class T>
struct row_norm_terms {
  using number = computed<T>;

  row_norm_terms(const problem& task, bool is_centred, double epsilon)
      : rows(task.in[0].extents.product(0, task.in[0].rank() - 1)),
        columns(task.in[1].size()),
        centres(is_centred),
        adds(!task.fused.empty()),
        has_bias(task.in.size() == (adds ? 4U : 3U)),
        eps(static_cast<number>(epsilon)) {}

  void bind_forward(const buffers& data) {
    bind(data);
    bias = has_bias ? data.input<number>(2) : nullptr;
    term = adds ? data.input<T>(has_bias ? 3 : 2) : nullptr;
    statistics = data.output<number>(1);
    sum = adds ? data.output<T>(2) : nullptr;
  }

  void bind_backward(const buffers& data) {
    bind(data);
    statistics = static_cast<number*>(data.in[2]);
    dy = data.input<T>(3);
    term = adds ? data.input<T>(4) : nullptr;
    dweight = data.output<number>(1);
    dbias = data.output<number>(2);
    partial = dweight != nullptr || dbias != nullptr ? static_cast<number*>(data.workspace) : nullptr;
  }

  /// Writes column number `place` of the weight's gradient, counted on through the bias's.
  TENON_HOST_DEVICE void write_gradient(int64_t place, double total) const {
    number* const target = place < columns ? dweight : dbias;
    if (target != nullptr) target[place % columns] = static_cast<number>(total);
  }

  int64_t rows;
  int64_t columns;
  bool centres;
  bool adds;
  bool has_bias;
  number eps;
  const T* x = nullptr;
  const T* dy = nullptr;
  const T* term = nullptr;  ///< it is added to x, or backward to dx
  const number* weight = nullptr;
  const number* bias = nullptr;
  T* out = nullptr;
  T* sum = nullptr;
  number* statistics = nullptr;
  number* partial = nullptr;  ///< [parts of the rows, 2, columns]: their shares of dweight and dbias
  number* dweight = nullptr;
  number* dbias = nullptr;

 private:
  void bind(const buffers& data) {
    x = data.input<T>(0);
    weight = data.input<number>(1);
    out = data.output<T>();
  }
};

/// The door of a backend, whose launcher is a template of the element type and of whether it goes backward.
template <template <class, bool> class Launcher, class Op>
struct row_norm_kernel {
  static constexpr bool backward = std::is_same_v<Op, op::row_norm_gradient>;

  template <class X, class... Rest>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return new Launcher<element_t<X>, backward>({task, op.centres, op.eps}, task);
  }
};

}  // namespace tenon::detail
