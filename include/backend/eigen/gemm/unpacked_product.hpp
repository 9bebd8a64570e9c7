#pragma once

#include "../../../dsl/ops/algebra/matmul.hpp"
#include "../simd/some_lanes.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Reads both operands where they lie, for products that would not repay packing one or would leave a tile empty.
template <class T>
class unpacked_product final : public launcher {
  using V = lanes<T>;

 public:
  static bool suits(const product_layout& layout, bool has_constant_weights) {
    const bool is_dense = has_dense_depth(layout) || layout.b.strides[1] == 1;
    return (layout.batches > 1 && layout.rows() * layout.depth() * layout.columns() <= 128) ||
           (layout.columns() == 1 && has_dense_depth(layout)) ||
           (layout.rows() <= 2 && is_dense && !has_constant_weights);
  }

  [[TENON_COLD]] unpacked_product(const product_layout& layout, bool has_bias, const problem& task)
      : layout_(layout),
        has_bias_(has_bias),
        epilogue_(task.epilogue),
        threads_(task.options, task.out[0].size() * (4 + layout.depth() / 4)),
        columns_(layout.columns(), lesser(most_columns, greater(layout.columns() / threads_.size(), 64)), V::width),
        rows_(layout.batches * layout.rows(), team::least_work / (columns_.length * (4 + layout.depth() / 4))) {
    note = "unpacked";
  }

  void run(const buffers& data) override {
    threads_.share(rows_.count * columns_.count, [&](int64_t item, int /*member*/) {
      multiply(data, rows_.first(item / columns_.count), rows_.end(item / columns_.count), item % columns_.count);
    });
  }

 private:
  static constexpr int64_t most_columns = 1024;
  static constexpr int64_t slab = 512;  ///< terms that are added by themselves, so that a long sum doesn't stall

  static bool has_dense_depth(const product_layout& layout) {
    return layout.depth() >= V::width && layout.a.strides[1] == 1 && layout.b.strides[0] == 1;
  }

  [[gnu::flatten]] void multiply(const buffers& data, int64_t row, int64_t end, int64_t piece) const {
    const product_layout own = layout_;
    const int64_t first = columns_.first(piece);
    const int64_t width = columns_.size(piece);
    const T* const bias = has_bias_ ? data.input<T>(2) + first : nullptr;
    const T ceiling = epilogue_.clamp == activation::relu6 ? 6 : std::numeric_limits<T>::infinity();
    for (int64_t batch = row / own.rows(), inside = row % own.rows(); row < end; ++row) {
      const T* const a = data.input<T>(0) + batch * own.a_step + inside * own.a.strides[0];
      const T* const b = data.input<T>(1) + batch * own.b_step + first * own.b.strides[1];
      T* const y = data.output<T>() + row * own.columns() + first;
      if (++inside == own.rows()) inside = 0, ++batch;
      const auto put = [&](int64_t column, T sum) {
        if (bias != nullptr) sum += bias[column];
        if (epilogue_.adds) sum += y[column];
        y[column] = !epilogue_.clamps() ? sum : sum <= 0 ? 0 : sum > ceiling ? ceiling : sum;
      };
      if (has_dense_depth(own)) {
        for (int64_t column = 0; column < width; ++column) put(column, along_depth(a, b + column * own.b.strides[1]));
      } else if (own.b.strides[1] == 1 && width >= V::width) {
        T sums[most_columns];
        add_rows(a, b, width, sums);
        for (int64_t column = 0; column < width; ++column) put(column, sums[column]);
      } else {
        for (int64_t column = 0; column < width; ++column) {
          double sum = 0;
          for (int64_t term = 0; term < own.depth(); ++term)
            sum += a[term * own.a.strides[1]] * b[term * own.b.strides[0] + column * own.b.strides[1]];
          put(column, static_cast<T>(sum));
        }
      }
    }
  }

  [[nodiscard]] T along_depth(const T* a, const T* b) const {
    double total = 0;
    int64_t left = layout_.depth();
    while (left >= 4 * V::width) {
      V sums[] = {V(0), V(0), V(0), V(0)};
      for (int64_t round = 0; round < slab && left >= 4 * V::width; ++round, left -= 4 * V::width) {
        const auto add = [&](V& sum) { sum = V::load(a).times_plus(V::load(b), sum), a += V::width, b += V::width; };
        add(sums[0]), add(sums[1]), add(sums[2]), add(sums[3]);
      }
      total += (sums[0] + sums[1] + sums[2] + sums[3]).sum();
    }
    return static_cast<T>(left > 0 ? total + dot(a, b, left) : total);
  }

  /// The sum of the rows of b, each times its element of a.
  [[gnu::noinline]] void add_rows(const T* a, const T* b, int64_t width, T* totals) const {
    const int64_t step = layout_.a.strides[1];
    const int64_t pitch = layout_.b.strides[0];
    std::fill_n(totals, width, T{0});
    for (int64_t first = 0; first < layout_.depth(); first += 8) {
      const int64_t count = lesser(8, layout_.depth() - first);
      sweep<T>(width, [&]<class Lanes>(Lanes sum, int64_t column) {
        for (int64_t term = first; term < first + count; ++term)
          sum = sum + Lanes(a[term * step]) * load<Lanes>(b + term * pitch + column);
        store(sum + load<Lanes>(totals + column), totals + column);
      });
    }
  }

  product_layout layout_;
  bool has_bias_;
  epilogue epilogue_;
  team threads_;
  pieces columns_;
  pieces rows_;  ///< of all matrices
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
