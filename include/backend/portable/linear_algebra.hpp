#pragma once

#include <cmath>

#include "../../dsl/ops/linear_algebra.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// An item is a matrix, which it goes through column by column.
template <class T>
struct factorise_matrices {
  void bind(const buffers& data) {
    matrices = data.input<T>(0);
    factors = data.output<double>();
  }

  TENON_HOST_DEVICE void operator()(int64_t matrix, int64_t /*first*/, int64_t /*end*/) const {
    double* const a = factors + matrix * (side * side + side + 1);
    for (int64_t place = 0; place < side * side; ++place) a[place] = matrices[matrix * side * side + place];
    for (int64_t place = 0; place <= side; ++place) a[side * side + place] = 0;
    for (int64_t column = 0; column < side; ++column) {
      if (is_cholesky ? cholesky_column(a, column) : lu_column(a, column)) continue;
      a[side * side + side] = static_cast<double>(column + 1);
      return;
    }
  }

  /// Zero if no digit of a sum has survived, given the sum of its terms' magnitudes. Unlike a bound on pivots, that
  /// doesn't depend on how rows and columns are scaled.
  [[nodiscard]] TENON_HOST_DEVICE double significant(double total, double magnitude) const {
    return std::fabs(total) < static_cast<double>(side) * 0x1p-52 * magnitude ? 0 : total;
  }

  TENON_HOST_DEVICE bool cholesky_column(double* a, int64_t column) const {
    for (int64_t row = column; row < side; ++row) {
      double& cell = a[row * side + column];
      double rest = cell;
      for (int64_t k = 0; k < column; ++k) rest -= a[row * side + k] * a[column * side + k];
      if (row == column && !(significant(rest, cell) > 0)) return false;
      cell = row == column ? std::sqrt(rest) : rest / a[column * side + column];
      if (row > column) a[column * side + row] = 0;
    }
    return true;
  }

  /// With partial pivoting.
  TENON_HOST_DEVICE bool lu_column(double* a, int64_t column) const {
    int64_t best = column;
    for (int64_t row = 0; row < side; ++row) {
      double rest = a[row * side + column];
      double magnitude = std::fabs(rest);
      for (int64_t k = 0; k < lesser(row, column); ++k) {
        const double term = a[row * side + k] * a[k * side + column];
        rest -= term;
        magnitude += std::fabs(term);
      }
      a[row * side + column] = significant(rest, magnitude);
      if (row > column && std::fabs(a[row * side + column]) > std::fabs(a[best * side + column])) best = row;
    }
    a[side * side + column] = static_cast<double>(best);
    for (int64_t k = 0; k < side; ++k) {
      const double own = a[column * side + k];
      a[column * side + k] = a[best * side + k];
      a[best * side + k] = own;
    }
    const double pivot = a[column * side + column];
    for (int64_t row = column + 1; row < side; ++row) a[row * side + column] /= pivot;
    return pivot != 0;
  }

  int64_t side;
  bool is_cholesky;
  const T* matrices = nullptr;
  double* factors = nullptr;
};

/// An item is a column of the right side. With P a = L U, the transpose of a is U' L' P.
template <class T>
struct substitute_columns {
  void bind(const buffers& data) {
    b = data.input<T>(0);
    factors = data.input<double>(2);
    x = data.output<T>();
    work = static_cast<double*>(data.workspace);
  }

  TENON_HOST_DEVICE void operator()(int64_t matrix, int64_t first, int64_t end) const {
    const double* const lu = factors + matrix * (side * side + side + 1);
    double* const y = work + matrix * side * columns;
    const auto each = [&](auto action) {
      for (int64_t column = first; column < end; ++column) action(y + column);
    };
    const auto exchange = [&](int64_t row) {
      const auto other = static_cast<int64_t>(lu[side * side + row]);
      each([&](double* own) {
        const double kept = own[row * columns];
        own[row * columns] = own[other * columns];
        own[other * columns] = kept;
      });
    };
    // Takes off what the rows from `low` to `high` contribute.
    const auto eliminate = [&](int64_t row, int64_t low, int64_t high, bool divides) {
      for (int64_t k = low; k < high; ++k) {
        const double factor = transposes ? lu[k * side + row] : lu[row * side + k];
        each([&](double* own) { own[row * columns] -= factor * own[k * columns]; });
      }
      if (divides) each([&](double* own) { own[row * columns] /= lu[row * side + row]; });
    };
    const int64_t base = matrix * side * columns;
    for (int64_t row = 0; row < side; ++row)
      each([&](double* own) { own[row * columns] = b[base + row * columns + (own - y)]; });
    for (int64_t row = 0; row < side && !transposes; ++row) exchange(row);
    for (int64_t row = 0; row < side; ++row) eliminate(row, 0, row, transposes);
    for (int64_t row = side; row-- > 0;) eliminate(row, row + 1, side, !transposes);
    for (int64_t row = side; transposes && row-- > 0;) exchange(row);
    for (int64_t row = 0; row < side; ++row)
      each([&](const double* own) { x[base + row * columns + (own - y)] = static_cast<T>(own[row * columns]); });
  }

  int64_t side;
  int64_t columns;
  bool transposes;
  const T* b = nullptr;
  const double* factors = nullptr;
  T* x = nullptr;
  double* work = nullptr;
};

template <class T>
struct unpack_factors {
  void bind(const buffers& data) {
    factors = data.input<double>(1);
    l = data.output<T>();
  }

  TENON_HOST_DEVICE void operator()(int64_t matrix, int64_t first, int64_t end) const {
    for (; first < end; ++first)
      l[matrix * side * side + first] = static_cast<T>(factors[matrix * (side * side + side + 1) + first]);
  }

  int64_t side;
  const double* factors = nullptr;
  T* l = nullptr;
};

template <class Tag>
struct kernel<op::factorise, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::factorise& op, const problem& task) {
    const axes& a = task.in[0].extents;
    const int64_t side = a[a.rank - 1];
    return make_portable<Tag>(task, factorise_matrices<element_t<X>>{side, op.is_cholesky},
                              {a.product(0, a.rank - 2), 1, side * side * side + 1});
  }
};

template <class Tag>
struct kernel<op::any_substitution, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::any_substitution& op, const problem& task) {
    const axes& b = task.in[0].extents;
    const substitute_columns<element_t<X>> body{b[b.rank - 2], b[b.rank - 1], op.transposes};
    launcher_ptr made =
        make_portable<Tag>(task, body, {b.product(0, b.rank - 2), body.columns, 2 * body.side * body.side});
    made->workspace_bytes = static_cast<size_t>(b.product()) * sizeof(double);
    return made;
  }
};

template <class Tag>
struct kernel<op::cholesky, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::cholesky& /*op*/, const problem& task) {
    const axes& a = task.in[0].extents;
    const int64_t side = a[a.rank - 1];
    return make_portable<Tag>(task, unpack_factors<element_t<X>>{side}, {a.product(0, a.rank - 2), side * side});
  }
};

}  // namespace tenon::detail
