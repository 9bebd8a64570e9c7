#pragma once

#include "../../portable/row_norm_terms.hpp"
#include "reduce.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// A row is read from memory once, and then worked on in a thread's spare rows. The rows are cut into parts by their
/// number alone, so that the number of threads doesn't change the result.
template <class T, bool Backward>
class row_norm final : public launcher {
  using number = computed<T>;

 public:
  [[TENON_COLD]] row_norm(const row_norm_terms<T>& terms, const problem& task)
      : terms_(terms),
        threads_(task.options, 2 * task.in[0].size()),
        parts_(terms.rows, greater(static_cast<int64_t>(std::sqrt(terms.rows)), 16)),
        partial_size_(Backward ? 2 * parts_.count * terms.columns : 0) {
    workspace_bytes = static_cast<size_t>(partial_size_ + 2 * terms.columns * threads_.size()) * sizeof(number);
  }

  void run(const buffers& data) override {
    if (terms_.columns == 0) return;
    Backward ? terms_.bind_backward(data) : terms_.bind_forward(data);
    auto* const partial = static_cast<number*>(data.workspace);
    const int64_t pitch = 2 * terms_.columns;
    threads_.share(parts_.count, [&](int64_t part, int member) {
      number* const spare = partial + partial_size_ + member * pitch;
      if constexpr (Backward) std::fill_n(partial + part * pitch, pitch, number{0});
      for (int64_t row = parts_.first(part); row < parts_.end(part); ++row) {
        if constexpr (Backward) {
          differentiate(terms_, row, spare, partial + part * pitch);
        } else {
          normalise(terms_, row, spare);
        }
      }
    });
    for (int64_t place = 0; terms_.partial != nullptr && place < pitch; ++place) {
      double total = 0;
      for (int64_t part = 0; part < parts_.count; ++part) total += partial[part * pitch + place];
      terms_.write_gradient(place, total);
    }
  }

 private:
  static number mean_of(const number* items, int64_t count) {
    return static_cast<number>(sum_run(items, count) / static_cast<double>(count));
  }

  [[gnu::flatten]] static void normalise(const row_norm_terms<T> terms, int64_t row, number* offsets) {
    const int64_t columns = terms.columns;
    const int64_t start = row * columns;
    number* const squares = offsets + columns;
    const auto input = [&]<class V>(V /*zero*/, int64_t column) {
      const V own = load<V>(terms.x + start + column);
      if (terms.term == nullptr) return own;
      if constexpr (ShortFloat<T>) return math::rounded<T>(own + load<V>(terms.term + start + column));
      return own + load<V>(terms.term + start + column);
    };
    const number origin = terms.centres ? input(number{0}, 0) : 0;
    sweep<number>(columns, [&]<class V>(V zero, int64_t column) {
      const V item = input(zero, column);
      if (terms.sum != nullptr) store(item, terms.sum + start + column);
      store(item - V(origin), offsets + column);
    });
    const number mean = terms.centres ? mean_of(offsets, columns) : 0;
    sweep<number>(columns, [&]<class V>(V /*zero*/, int64_t column) {
      const V centred = load<V>(offsets + column) - V(mean);
      store(centred * centred, squares + column);
      // This pass meets no memory, so it asks for what the next ones will.
      __builtin_prefetch(terms.out + start + column, 1);
      __builtin_prefetch(terms.x + start + columns + column);
    });
    const number inverse = 1 / std::sqrt(mean_of(squares, columns) + terms.eps);
    if (terms.statistics != nullptr) terms.statistics[2 * row] = mean, terms.statistics[2 * row + 1] = inverse;
    sweep<number>(columns, [&]<class V>(V zero, int64_t column) {
      const V shift = terms.bias != nullptr ? load<V>(terms.bias + column) : zero;
      store((load<V>(offsets + column) - V(mean)) * V(inverse) * load<V>(terms.weight + column) + shift,
            terms.out + start + column);
    });
  }

  [[gnu::flatten]] static void differentiate(const row_norm_terms<T> terms, int64_t row, number* slopes,
                                             number* partial) {
    const int64_t columns = terms.columns;
    const int64_t start = row * columns;
    number* const products = slopes + columns;
    const number origin = terms.centres ? number(terms.x[start]) : 0;
    const number mean = terms.statistics[2 * row];
    const number inverse = terms.statistics[2 * row + 1];
    const auto normalised = [&]<class V>(V /*zero*/, int64_t column) {
      return (load<V>(terms.x + start + column) - V(origin) - V(mean)) * V(inverse);
    };
    sweep<number>(columns, [&]<class V>(V zero, int64_t column) {
      const V dy = load<V>(terms.dy + start + column);
      const V product = dy * normalised(zero, column);
      store(load<V>(partial + column) + product, partial + column);
      store(load<V>(partial + columns + column) + dy, partial + columns + column);
      store(dy * load<V>(terms.weight + column), slopes + column);
      store(product * load<V>(terms.weight + column), products + column);
    });
    const number shift = terms.centres ? mean_of(slopes, columns) : 0;
    const number scale = mean_of(products, columns);
    sweep<number>(columns, [&]<class V>(V zero, int64_t column) {
      const V other = terms.term != nullptr ? load<V>(terms.term + start + column) : zero;
      store((load<V>(slopes + column) - V(shift) - normalised(zero, column) * V(scale)) * V(inverse) + other,
            terms.out + start + column);
    });
  }

  row_norm_terms<T> terms_;
  team threads_;
  pieces parts_;
  int64_t partial_size_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <bool Centres>
struct kernel<op::row_norm<Centres>, backend::eigen_t> : row_norm_kernel<cpu::row_norm, op::row_norm<Centres>> {};

template <>
struct kernel<op::row_norm_gradient, backend::eigen_t> : row_norm_kernel<cpu::row_norm, op::row_norm_gradient> {};

}  // namespace tenon::detail
