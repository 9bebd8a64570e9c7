#pragma once

#include <cmath>

#include "../../dsl/ops/algebra/linear_algebra.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// The `members` items of a matrix go through it together, column by column, and share out its rows. The host may
/// have `Vectors` for the long sums.
template <class T, class Vectors>
struct factorise_matrices {
  void bind(const buffers& data) {
    matrices = data.input<T>(0);
    factors = data.output<double>();
  }

  TENON_HOST_DEVICE void operator()(int64_t matrix, int64_t member, int64_t /*end*/) const {
    double* const a = factors + matrix * (side * side + side + 1);
    const auto own = static_cast<int>(member);
    for (int place = own; place <= side * side + side; place += members)
      a[place] = place < side * side ? matrices[matrix * side * side + place] : 0;
    for (int column = 0; column < side; ++column) {
      meet(members);
      if (is_cholesky ? cholesky_column(a, column, own) : lu_column(a, column, own)) continue;
      if (own == 0) a[side * side + side] = column + 1;
      return;
    }
  }

  /// Zero if no digit of a sum has survived, given the sum of its terms' magnitudes. Unlike a bound on pivots, that
  /// doesn't depend on how rows and columns are scaled.
  [[nodiscard]] TENON_HOST_DEVICE double significant(double total, double magnitude) const {
    return std::fabs(total) < least_share() * magnitude ? 0 : total;
  }
  [[nodiscard]] TENON_HOST_DEVICE double least_share() const { return static_cast<double>(side) * 0x1p-52; }

  /// A cell, less the products of the first `count` cells of its row and its column.
  [[nodiscard]] TENON_HOST_DEVICE double rest_of(const double* a, int row, int column, int count) const {
    double rest = a[row * side + column];
    double magnitude = std::fabs(rest);
    for (int k = 0; k < count; ++k) {
      const double term = a[row * side + k] * a[k * side + column];
      rest -= term;
      magnitude += std::fabs(term);
    }
    return significant(rest, magnitude);
  }

  TENON_HOST_DEVICE void down_column(double* a, int column, int own) const {
    if constexpr (!std::is_void_v<Vectors>) {
      if (column >= least_terms) return Vectors::down_column(*this, a, column);
    }
    for (int row = column + own; row < side; row += members) a[row * side + column] = rest_of(a, row, column, column);
  }

  /// It keeps the factor's transpose above the diagonal.
  TENON_HOST_DEVICE bool cholesky_column(double* a, int column, int own) const {
    down_column(a, column, own);
    meet(members);
    const double square = a[column * side + column];
    if (!(square > 0)) return false;
    meet(members);
    const double root = std::sqrt(square);
    for (int row = column + own; row < side; row += members)
      a[column * side + row] = a[row * side + column] = row == column ? root : a[row * side + column] / root;
    return true;
  }

  /// Doolittle's method, with partial pivoting.
  TENON_HOST_DEVICE bool lu_column(double* a, int column, int own) const {
    down_column(a, column, own);
    meet(members);
    int best = column;
    double pivot = a[column * side + column];
    for (int row = column + 1; row < side; ++row) {
      const double other = a[row * side + column];
      if (std::fabs(other) > std::fabs(pivot)) best = row, pivot = other;
    }
    if (pivot == 0) return false;
    meet(members);
    if (own == 0) a[side * side + column] = best;
    for (int k = own; k < side && best != column; k += members) {
      const double kept = a[column * side + k];
      a[column * side + k] = a[best * side + k];
      a[best * side + k] = kept;
    }
    meet(members);
    for (int other = column + 1 + own; other < side; other += members) {
      a[other * side + column] /= pivot;
      if (std::is_void_v<Vectors> || column < least_terms) a[column * side + other] = rest_of(a, column, other, column);
    }
    if constexpr (!std::is_void_v<Vectors>) {
      if (column >= least_terms) Vectors::along_row(*this, a, column);
    }
    return true;
  }

  static constexpr int least_terms = 4;  ///< for the vectors

  int side;
  int members;
  bool is_cholesky;
  const T* matrices = nullptr;
  double* factors = nullptr;
};

/// An item is a column of the right side, or if there are `members`, a team shares one. With P a = L U, the transpose
/// of a is U' L' P.
template <class T, class Team, class Vectors>
struct substitute_columns {
  void bind(const buffers& data) {
    b = data.input<T>(0);
    factors = data.input<double>(2);
    x = data.output<T>();
    work = static_cast<double*>(data.workspace);
  }

  TENON_HOST_DEVICE void operator()(int64_t item, int64_t first, int64_t end) const {
    if constexpr (!std::is_same_v<Team, alone>) {
      if (members > 1) return solve(item / columns, item % columns, item % columns + 1, Team{first, members});
    }
    solve(item, first, end, alone{});
  }

  template <class Those>
  TENON_HOST_DEVICE void solve(int64_t matrix, int64_t first, int64_t end, Those team) const {
    const double* const lu = factors + matrix * (side * side + side + 1);
    const int64_t base = matrix * side * columns;
    double* const y = work + base;
    const auto each_cell = [&](auto action) {
      meet(team.size);
      for (int64_t row = team.own; row < side; row += team.size) {
        for (int64_t column = first; column < end; ++column) action(row * columns + column);
      }
      meet(team.size);
    };
    const auto exchange = [&](int64_t row) {
      const auto other = static_cast<int64_t>(lu[side * side + row]);
      for (int64_t column = first; column < end && other != row && team.own == 0; ++column) {
        const double kept = y[row * columns + column];
        y[row * columns + column] = y[other * columns + column];
        y[other * columns + column] = kept;
      }
    };
    // Takes off what the rows from `low` to `high` contribute.
    const auto eliminate = [&](int64_t row, int64_t low, int64_t high, bool divides) {
      const double* const factors_of_row = lu + (transposes ? row : row * side);
      const int64_t pace = transposes ? side : 1;
      const auto take_off = [&]<int Width>(double* own) {
        double rest[Width];
        for (int lane = 0; lane < Width; ++lane) rest[lane] = team.own == 0 ? own[row * columns + lane] : 0;
        for (int64_t k = low + team.own; k < high; k += team.size) {
          for (int lane = 0; lane < Width; ++lane) rest[lane] -= factors_of_row[k * pace] * own[k * columns + lane];
        }
        for (int lane = 0; lane < Width; ++lane) rest[lane] = team.sum(rest[lane]);
        for (int lane = 0; lane < Width && divides; ++lane) rest[lane] /= lu[row * side + row];
        for (int lane = 0; lane < Width && team.own == 0; ++lane) own[row * columns + lane] = rest[lane];
      };
      meet(team.size);
      int64_t column = first;
      if constexpr (!std::is_void_v<Vectors>) {
        column += Vectors::take_off(y + row * columns + first, y + low * columns + first, columns, end - first,
                                    factors_of_row + low * pace, pace, high - low, divides ? lu[row * side + row] : 1);
      }
      for (; column + 16 <= end; column += 16) take_off.template operator()<16>(y + column);
      for (; column + 4 <= end; column += 4) take_off.template operator()<4>(y + column);
      for (; column < end; ++column) take_off.template operator()<1>(y + column);
    };
    each_cell([&](int64_t place) { y[place] = b[base + place]; });
    for (int64_t row = 0; row < side && !transposes; ++row) exchange(row);
    for (int64_t row = 0; row < side; ++row) eliminate(row, 0, row, transposes);
    for (int64_t row = side; row-- > 0;) eliminate(row, row + 1, side, !transposes);
    for (int64_t row = side; transposes && row-- > 0;) exchange(row);
    each_cell([&](int64_t place) { x[base + place] = static_cast<T>(y[place]); });
  }

  int64_t side;
  int64_t columns;
  int64_t members;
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
    for (; first < end; ++first) {
      const double cell = factors[matrix * (side * side + side + 1) + first];
      l[matrix * side * side + first] = first % side > first / side ? 0 : static_cast<T>(cell);
    }
  }

  int64_t side;
  const double* factors = nullptr;
  T* l = nullptr;
};

template <class Tag, class Vectors = void>
struct factorise_kernel {
  template <class X>
  static launcher_ptr prepare(const op::factorise& op, const problem& task) {
    const axes& a = task.in[0].extents;
    const int64_t side = a[a.rank - 1];
    const int64_t members = grid<Tag>::is_device && side > 8 ? divide_up(side, 32) * 32 : 1;
    const factorise_matrices<element_t<X>, Vectors> body{static_cast<int>(side), static_cast<int>(members),
                                                         op.is_cholesky};
    return make_portable<Tag>(task, body, {a.product(0, a.rank - 2), members, side * side * side + 1, false, true});
  }
};

template <class Tag, class Vectors = void>
struct substitution_kernel {
  template <class X>
  static launcher_ptr prepare(const op::any_substitution& op, const problem& task) {
    const axes& b = task.in[0].extents;
    const int64_t side = b[b.rank - 2];
    const int64_t lines = b.product() / side;
    const bool shares = grid<Tag>::is_device && side >= 32 && lines <= 1 << 13;
    const substitute_columns<element_t<X>, typename grid<Tag>::team, Vectors> body{side, b[b.rank - 1], shares ? 32 : 1,
                                                                                   op.transposes};
    launcher_ptr made = make_portable<Tag>(task, body,
                                           shares ? grid_extents{lines, body.members, 1, false, true}
                                                  : grid_extents{lines / body.columns, body.columns, 2 * side * side});
    made->workspace_bytes = static_cast<size_t>(b.product()) * sizeof(double);
    return made;
  }
};

template <class Tag>
struct kernel<op::factorise, Tag> : factorise_kernel<Tag> {};

template <class Tag>
struct kernel<op::any_substitution, Tag> : substitution_kernel<Tag> {};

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
