#pragma once

#include <algorithm>

#include "../../../dsl/ops/reductions/reduce.hpp"
#include "../fusion/compiled_bodies.hpp"
#include "../simd/transposing.hpp"
#include "../threads/thread_pool.hpp"
#include "search.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

template <class T>
using total_of = std::conditional_t<Floating<T>, double, int64_t>;

template <class T>
total_of<T> sum_run(const T* x, int64_t count) {
  total_of<T> total = 0;
  int64_t position = 0;
  if constexpr (Floating<T>) {
    using V = lanes<computed<T>>;
    while (position + 2 * V::width <= count) {
      V even(0);
      V odd(0);
      for (int64_t term = 0; term < sum_block && position + 2 * V::width <= count; ++term, position += 2 * V::width) {
        even = even + V::load(x + position);
        odd = odd + V::load(x + position + V::width);
      }
      total += (even + odd).sum();
    }
    if (count - position > 4)
      return total +
             sum_of<computed<T>>(count - position, [&](auto part, int64_t at) { return part.load(x + position + at); });
  }
  if constexpr (!Floating<T>) {
    // Runs of a fixed length are vectorised at -O2 too.
    for (; position + sum_block <= count; position += sum_block) {
      std::conditional_t<sizeof(T) == 1, std::int32_t, std::uint64_t> some = 0;
      for (int64_t term = 0; term < sum_block; ++term) some += static_cast<decltype(some)>(x[position + term]);
      total += static_cast<int64_t>(some);
    }
  }
  for (; position < count; ++position) total += x[position];
  return total;
}

/// The sum of each row, over a divisor. Short rows are transposed, so that each ends up in a lane.
template <class T, class Result>
[[gnu::flatten]] void sum_each_row(const T* x, int64_t rows, int64_t length, int64_t divisor, Result* out) {
  if constexpr (Floating<T>) {
    using number = computed<T>;
    using V = lanes<number>;
    if (length <= V::width) {
      const first_lanes<number> along(length);
      alignas(64) number square[V::width * V::width];
      for (; rows > 0; rows -= V::width, x += V::width * length, out += V::width) {
        for (int64_t row = 0; row < V::width; ++row)
          (row < rows ? along.load(x + row * length) : V(0)).store(square + row * V::width);
        transpose_square(square, V::width, square, V::width);
        V total(0);
        for (int64_t column = 0; column < length; ++column) total = total + V::load(square + column * V::width);
        first_lanes<number>(rows).store(total / V(divisor), out);
      }
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    const total_of<T> total = sum_run(x + row * length, length);
    out[row] = static_cast<Result>(divisor == 1 ? total : total / static_cast<total_of<T>>(divisor));
  }
}

/// Adds `rows` rows, which start `pitch` apart, to `totals`, which has room for whole vectors.
template <class T>
void sum_columns(const T* x, int64_t rows, int64_t pitch, int64_t columns, total_of<T>* totals) {
  for (int64_t first = 0; first < rows; first += sum_block) {
    const int64_t end = lesser(rows, first + sum_block);
    if constexpr (Floating<T>) {
      using V = lanes<computed<T>>;
      by_vectors<computed<T>>(columns, [&](auto part, int64_t column) {
        V block(0);
        for (int64_t row = first; row < end; ++row) block = block + part.load(x + row * pitch + column);
        computed<T> items[V::width];
        block.store(items);
        for (int64_t lane = 0; lane < V::width; ++lane) totals[column + lane] += items[lane];
      });
    } else {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = first; row < end; ++row) totals[column] += x[row * pitch + column];
      }
    }
  }
}

/// A few long sums are cut into parts, by their extents alone, so that the number of threads doesn't change the result.
/// With several `slabs`, the data is [slabs, outer, length], and those are the parts.
template <class T, class Result>
class sum final : public launcher {
 public:
  [[TENON_COLD]] sum(int64_t slabs, const reduction_extents& size, bool mean, const program_options& options)
      : slabs_(slabs),
        size_(size),
        divisor_(mean ? slabs * size.length : 1),
        threads_(options, slabs * size.outer * size.length * size.inner / 2),
        columns_(size.inner, most_columns) {
    if (slabs > 1) {
      lines_ = pieces(slabs * size.outer, team::least_work / size.length);
      workspace_bytes = static_cast<size_t>(lines_.total) * sizeof(total_of<T>);
      return;
    }
    const int64_t lines = size.outer * columns_.count;
    const int64_t wanted = lesser(divide_up(most_parts, lines), size.length * columns_.length / team::least_work);
    rows_ = pieces(size.length, divide_up(size.length, greater(wanted, 1)));
    lines_ = pieces(lines, team::least_work / greater(size.length * columns_.length, 1));
    if (rows_.count > 1) {
      workspace_bytes = static_cast<size_t>(rows_.count * size.outer * size.inner) * sizeof(total_of<T>);
    }
  }

  void run(const buffers& data) override {
    const int64_t parts = greater(rows_.count, slabs_);
    threads_.share(lines_.count * parts / slabs_, [&](int64_t item, int /*member*/) {
      if (size_.inner == 1 && parts == slabs_) return add_rows(data, lines_.first(item), lines_.end(item));
      for (int64_t line = lines_.first(item / parts); line < lines_.end(item / parts); ++line) {
        add(data, line, item % parts);
      }
    });
    if (parts == 1) return;
    const int64_t results = size_.outer * size_.inner;
    for (int64_t place = 0; place < results; ++place) {
      total_of<T> total = 0;
      for (int64_t part = 0; part < parts; ++part) {
        total += static_cast<total_of<T>*>(data.workspace)[part * results + place];
      }
      data.output<Result>()[place] = finish(total);
    }
  }

 private:
  static constexpr int64_t most_columns = 256;
  static constexpr int64_t most_parts = 64;

  [[nodiscard]] Result finish(total_of<T> total) const {
    return static_cast<Result>(divisor_ == 1 ? total : total / static_cast<total_of<T>>(divisor_));
  }

  void add_rows(const buffers& data, int64_t row, int64_t end) const {
    const T* const x = data.input<T>(0);
    const int64_t length = size_.length;
    if (slabs_ == 1) return sum_each_row(x + row * length, end - row, length, divisor_, data.output<Result>() + row);
    for (; row < end; ++row) static_cast<total_of<T>*>(data.workspace)[row] = sum_run(x + row * length, length);
  }

  void add(const buffers& data, int64_t line, int64_t part) const {
    const int64_t outer = line / columns_.count;
    const int64_t column = columns_.first(line % columns_.count);
    const int64_t width = columns_.size(line % columns_.count);
    const T* x = data.input<T>(0) + (outer * size_.length + rows_.first(part)) * size_.inner + column;
    if constexpr (Floating<T>) {
      if (size_.length <= sum_block && rows_.count == 1) {
        using V = lanes<computed<T>>;
        return by_vectors<computed<T>>(width, [&, rows = size_.length, pitch = size_.inner](auto some, int64_t own) {
          V all(0);
          for (int64_t row = 0; row < rows; ++row) all = all + some.load(x + row * pitch + own);
          some.store(all / V(divisor_), data.output<Result>() + outer * pitch + column + own);
        });
      }
    }
    total_of<T> totals[most_columns];
    std::fill_n(totals, round_up(width, 16), 0);
    if (size_.inner == 1) {
      totals[0] = sum_run(x, rows_.size(part));
    } else {
      sum_columns(x, rows_.size(part), size_.inner, width, totals);
    }
    const int64_t place = outer * size_.inner + column;
    if (rows_.count > 1) {
      std::copy_n(totals, width, static_cast<total_of<T>*>(data.workspace) + part * size_.outer * size_.inner + place);
    } else {
      for (int64_t lane = 0; lane < width; ++lane) data.output<Result>()[place + lane] = finish(totals[lane]);
    }
  }

  int64_t slabs_;
  reduction_extents size_;
  int64_t divisor_;
  team threads_;
  pieces columns_;
  pieces rows_;
  pieces lines_;
};

/// For fused regions.
template <class T>
struct sums_of_blocks {
  using number = computed<T>;

  static void along_rows(const void* x, int64_t rows, int64_t columns, int64_t divisor, void* out) {
    sum_each_row(static_cast<const T*>(x), rows, columns, divisor, static_cast<T*>(out));
  }

  static void add_rows(const void* x, int64_t rows, int64_t columns, void* partial) {
    auto* const totals = static_cast<number*>(partial);
    by_vectors<number>(columns, [&](auto part, int64_t column) {
      auto total = part.load(totals + column);
      for (int64_t row = 0; row < rows; ++row)
        total = total + part.load(static_cast<const T*>(x) + row * columns + column);
      part.store(total, totals + column);
    });
  }

  static void add_parts(const void* partial, int64_t parts, int64_t columns, int64_t divisor, bool to_one, void* out) {
    const auto* const x = static_cast<const number*>(partial);
    if (to_one)
      return void(*static_cast<T*>(out) = static_cast<T>(sum_run(x, parts * columns) / static_cast<double>(divisor)));
    constexpr int64_t width = 256;
    for (int64_t first = 0; first < columns; first += width) {
      double totals[width] = {};
      sum_columns(x + first, parts, columns, lesser(width, columns - first), totals);
      for (int64_t column = first; column < lesser(first + width, columns); ++column) {
        static_cast<T*>(out)[column] = static_cast<T>(totals[column - first] / static_cast<double>(divisor));
      }
    }
  }

  static constexpr reduction_body table{&along_rows, &add_rows, &add_parts};
};

}  // namespace TENON_DETAIL_SIMD

/// If dense data is [reduced, kept, reduced], as row-major images are for a sum of each channel, and the last runs are
/// long: the first of those extents. Otherwise 1.
[[TENON_COLD]] inline int64_t slabs_of(const geometry& x, axis_mask reduced) {
  int64_t runs[] = {1, 1, 1, 1};
  int run = 0;
  for (const int64_t axis : x.order()) {
    const int64_t extent = x.extents[static_cast<int>(axis)];
    if (extent != 1 && run < 3 && reduced.has(axis) != (run % 2 == 0)) ++run;
    runs[run] *= extent;
  }
  return run == 2 && runs[2] >= 32 && x.size() > 0 ? runs[0] : 1;
}

}  // namespace cpu

template <reducer Kind>
requires(Kind != reducer::variance) struct kernel<op::any_reduction<Kind>, backend::eigen_t> {
  static void arrange(const op::any_reduction<Kind>& op, span<geometry> in, span<geometry> out) {
    const geometry dense = packed(in[0].extents, in[0].order());
    reduction_arrangement<Kind>::arrange(op, in, out);
    if (!is_search(Kind) && cpu::slabs_of(dense, op.reduced(dense.extents, out[0].extents)) > 1) in[0] = dense;
  }

  template <class X>
  requires(Floating<element_t<X>> && !gives_index(Kind)) static constexpr const cpu::reduction_body* body() {
    return &std::conditional_t<is_search(Kind), cpu::extremes_of_blocks<element_t<X>, seeks_largest(Kind)>,
                               cpu::sums_of_blocks<element_t<X>>>::table;
  }

  template <class X>
  static launcher_ptr prepare(const op::any_reduction<Kind>& op, const problem& task) {
    using T = element_t<X>;
    const reduction_extents size = op.extents_of(task);
    if constexpr (is_search(Kind)) {
      return new cpu::search<T, Kind>(size, task.options);
    } else {
      const int64_t slabs = cpu::slabs_of(task.in[0], op.reduced(task.in[0].extents, task.out[0].extents));
      return launcher_ptr(new cpu::sum<T, reduced_type<Kind, T>>(
          slabs, slabs > 1 ? reduction_extents{size.inner, size.length / slabs} : size, Kind == reducer::mean,
          task.options));
    }
  }
};

}  // namespace tenon::detail
