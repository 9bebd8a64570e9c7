#pragma once

#include "../../portable/row_norm_terms.hpp"
#include "reduce.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// A row is read from memory once, and then worked on in a thread's spare row. The rows are cut into parts by their
/// number alone, so that the number of threads doesn't change the result.
template <class T, bool Backward>
class row_norm final : public launcher {
  using number = computed<T>;

 public:
  [[TENON_COLD]] row_norm(const row_norm_terms<T>& terms, const problem& task)
      : terms_(terms),
        threads_(task.options, 2 * task.in[0].size()),
        parts_(terms.rows, greater(static_cast<int64_t>(std::sqrt(terms.rows)), lesser(divide_up(terms.rows, 2), 16))),
        padded_(round_up(terms.columns, 16)),
        together_(Backward ? 1 : lesser(greater(512 / greater(padded_, 1), 1), most_together)),
        spare_size_(together_ * padded_ + 16),
        partial_size_(Backward ? 2 * parts_.count * padded_ : 0) {
    workspace_bytes = static_cast<size_t>(partial_size_ + spare_size_ * threads_.size()) * sizeof(number);
  }

  void run(const buffers& data) override {
    if (terms_.columns == 0) return;
    Backward ? terms_.bind_backward(data) : terms_.bind_forward(data);
    auto* const partial = static_cast<number*>(data.workspace);
    const int64_t pitch = 2 * padded_;
    threads_.share(parts_.count, [&](int64_t part, int member) {
      number* const spare = partial + partial_size_ + member * spare_size_;
      if constexpr (Backward) std::fill_n(partial + part * pitch, pitch, number{0});
      for (int64_t row = parts_.first(part); row < parts_.end(part); row += together_) {
        if constexpr (Backward) {
          differentiate(terms_, row, spare, partial + part * pitch, partial + part * pitch + padded_);
        } else {
          normalise(terms_, row, lesser(together_, parts_.end(part) - row), spare, padded_);
        }
      }
    });
    constexpr int64_t width = 256;
    for (int64_t first = 0; terms_.partial != nullptr && first < terms_.columns; first += width) {
      for (const int64_t half : {0, 1}) {
        const int64_t count = lesser(width, terms_.columns - first);
        double totals[width] = {};
        sum_columns(partial + half * padded_ + first, parts_.count, pitch, count, totals);
        number* const target = half == 0 ? terms_.dweight : terms_.dbias;
        for (int64_t place = 0; target != nullptr && place < count; ++place)
          target[first + place] = static_cast<number>(totals[place]);
      }
    }
  }

 private:
  using V = lanes<number>;
  static constexpr int64_t most_together = 16;

  static number mean_of(int64_t count, auto term) {
    return static_cast<number>(sum_of<number, true>(count, term) / static_cast<double>(count));
  }

  /// Each pass goes through all of a few short rows, so that none waits for its own sums.
  [[gnu::flatten]] static void normalise(const row_norm_terms<T> terms, int64_t first, int64_t rows, number* spare,
                                         int64_t pitch) {
    const int64_t columns = terms.columns;
    const auto plus_term = [](auto own, auto term) {
      if constexpr (ShortFloat<T>) return math::rounded<T>(own + term);
      return own + term;
    };
    const auto each_row = [&](auto function) {
      for (int64_t row = 0; row < rows; ++row) function(row, (first + row) * columns, spare + row * pitch);
    };
    number means[most_together];
    number spreads[most_together];  // first the moments, and then the inverse deviations
    each_row([&](int64_t row, int64_t start, number* offsets) {
      number origin = terms.centres ? number(terms.x[start]) : 0;
      if (terms.centres && terms.term != nullptr) origin = plus_term(origin, number(terms.term[start]));
      spreads[row] = mean_of(columns, [&](auto part, int64_t column) {
        V item = part.load(terms.x + start + column);
        if (terms.term != nullptr) item = plus_term(item, part.load(terms.term + start + column));
        if (terms.sum != nullptr) part.store(item, terms.sum + start + column);
        item = item - V(origin);
        item.store(offsets + column);
        return terms.centres ? item : item * item;
      });
      means[row] = terms.centres ? spreads[row] : 0;
    });
    each_row([&](int64_t row, int64_t start, const number* offsets) {
      const number variance = !terms.centres ? spreads[row] : mean_of(columns, [&](auto /*part*/, int64_t column) {
        // This pass meets no memory, so it asks for what the next ones will.
        __builtin_prefetch(terms.out + start + column, 1);
        __builtin_prefetch(terms.x + start + rows * columns + column);
        const V centred = V::load(offsets + column) - V(means[row]);
        return centred * centred;
      });
      spreads[row] = 1 / std::sqrt(variance + terms.eps);
    });
    each_row([&](int64_t row, int64_t start, const number* offsets) {
      const number mean = means[row];
      const number inverse = spreads[row];
      if (terms.statistics != nullptr)
        terms.statistics[2 * (first + row)] = mean, terms.statistics[2 * (first + row) + 1] = inverse;
      by_vectors<number>(columns, [&](auto part, int64_t column) {
        const V shift = terms.bias != nullptr ? part.load(terms.bias + column) : V(0);
        part.store((V::load(offsets + column) - V(mean)) * V(inverse) * part.load(terms.weight + column) + shift,
                   terms.out + start + column);
      });
    });
  }

  [[gnu::flatten]] static void differentiate(const row_norm_terms<T> terms, int64_t row, number* slopes,
                                             number* dweight, number* dbias) {
    const int64_t columns = terms.columns;
    const int64_t start = row * columns;
    const number origin = terms.centres ? number(terms.x[start]) : 0;
    const number mean = terms.statistics[2 * row];
    const number inverse = terms.statistics[2 * row + 1];
    const auto normalised = [&](auto part, int64_t column) {
      return (part.load(terms.x + start + column) - V(origin) - V(mean)) * V(inverse);
    };
    const number scale = mean_of(columns, [&](auto part, int64_t column) {
      const V dy = part.load(terms.dy + start + column);
      const V product = dy * normalised(part, column);
      const V weight = part.load(terms.weight + column);
      (V::load(dweight + column) + product).store(dweight + column);
      (V::load(dbias + column) + dy).store(dbias + column);
      (dy * weight).store(slopes + column);
      return product * weight;
    });
    const number shift =
        !terms.centres ? 0 : mean_of(columns, [&](auto /*part*/, int64_t column) { return V::load(slopes + column); });
    by_vectors<number>(columns, [&](auto part, int64_t column) {
      const V other = terms.term != nullptr ? part.load(terms.term + start + column) : V(0);
      part.store((V::load(slopes + column) - V(shift) - normalised(part, column) * V(scale)) * V(inverse) + other,
                 terms.out + start + column);
    });
  }

  row_norm_terms<T> terms_;
  team threads_;
  pieces parts_;
  int64_t padded_;    ///< a row, in whole vectors
  int64_t together_;  ///< rows
  int64_t spare_size_;
  int64_t partial_size_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <bool Centres>
struct kernel<op::row_norm<Centres>, backend::eigen_t> : row_norm_kernel<cpu::row_norm, op::row_norm<Centres>> {};

template <>
struct kernel<op::row_norm_gradient, backend::eigen_t> : row_norm_kernel<cpu::row_norm, op::row_norm_gradient> {};

}  // namespace tenon::detail
