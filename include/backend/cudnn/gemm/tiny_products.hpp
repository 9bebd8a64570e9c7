#pragma once

#include "../../../dsl/ops/algebra/matmul.hpp"
#include "../device/grid.hpp"
#include "../device/packets.hpp"
#include "../device/tensor_cores.hpp"

// A large batch of matrices that are much smaller than the tiles of cuBLASLt, which gives a block to each.
namespace tenon::detail::gpu {

/// An item is an element of y, or a packet of them if b has whole packets along its rows.
template <class T>
struct tiny_product_items {
  static constexpr int lanes = widest_packet<T>;
  using number = computed<T>;

  /// The strides of a batch of matrices.
  struct operand {
    const T* data;
    int64_t step;
    int64_t row;
    int64_t column;
  };

  __device__ void operator()(int64_t line, int64_t place, int64_t /*end*/) const {
    int64_t batch = line;
    const int64_t row = peel(batch, rows);
    const T* const left = a.data + batch * a.step + row * a.row;
    const T* const right = b.data + batch * b.step + place * (packs_columns ? lanes : b.column);
    if (packs_columns) {
      packet<number, lanes> sums{};
      if (adds) sums = converted<number>(load<lanes>(y + line * columns, place));
      for (int term = 0; term < depth; ++term) {
        const number factor = left[term * a.column];
        const auto others = converted<number>(load<lanes>(right + term * b.row, 0));
        for_lanes<lanes>([&](int lane) { sums.items[lane] += factor * others.items[lane]; });
      }
      return store(y + line * columns, place, converted<T>(sums));
    }
    number sum = adds ? number(y[line * columns + place]) : 0;
    for (int run = 0; packs_depth && run < depth / lanes; ++run) {
      const auto factors = converted<number>(load<lanes>(left, run));
      const auto others = converted<number>(load<lanes>(right, run));
      for_lanes<lanes>([&](int lane) { sum += factors.items[lane] * others.items[lane]; });
    }
    for (int term = 0; !packs_depth && term < depth; ++term)
      sum += number(left[term * a.column]) * number(right[term * b.row]);
    y[line * columns + place] = T(sum);
  }

  operand a;
  operand b;
  int64_t rows;
  int64_t columns;
  int depth;
  bool adds;
  bool packs_columns = false;
  bool packs_depth = false;
  T* y = nullptr;
};

/// For 16 bits that `packs_depth`: a warp takes a whole result of up to 16 x 16. The order of the depth is free.
template <class T>
__global__ void multiply_tiny(const __grid_constant__ tiny_product_items<T> job, int64_t batches) {
  constexpr int lanes = widest_packet<T>;
  await_inputs();
  const int group = own_lane() / 4;
  for (int64_t batch = grid_position() / warp_threads; batch < batches; batch += grid_size() / warp_threads) {
    float sums[2][4]{};
    for (int first = 0; first < job.depth; first += 4 * lanes) {
      const int start = first + own_lane() % 4 * lanes;
      words<T, lanes> a[2]{};
      words<T, lanes> b[2]{};
      for_lanes<2>([&](int half) {
        const int line = group + 8 * half;
        if (start < job.depth && line < job.rows)
          a[half] = load_words<lanes>(job.a.data + batch * job.a.step + line * job.a.row + start, 0);
        if (start < job.depth && line < job.columns)
          b[half] = load_words<lanes>(job.b.data + batch * job.b.step + line * job.b.column + start, 0);
      });
      for_lanes<4>([&](int part) {
        const int word = part / 2 * 2;
        multiply_add<T>(sums[part % 2],
                        {a[0].items[word], a[1].items[word], a[0].items[word + 1], a[1].items[word + 1]},
                        b[part % 2].items[word], b[part % 2].items[word + 1]);
      });
    }
    for_lanes<8>([&](int item) {
      const int row = group + item % 4 / 2 * 8;
      const int column = item / 4 * 8 + own_lane() % 4 * 2 + item % 2;
      if (row >= job.rows || column >= job.columns) return;
      T& result = job.y[(batch * job.rows + row) * job.columns + column];
      result = T(sums[item / 4][item % 4] + (job.adds ? float(result) : 0));
    });
  }
}

template <class T>
class tiny_products final : public launcher {
 public:
  static bool suits(const product_layout& layout) {
    return layout.batches >= 64 && layout.depth() > 0 && layout.rows() * layout.depth() * layout.columns() <= 1 << 14;
  }

  [[TENON_COLD]] tiny_products(const product_layout& layout, const problem& task)
      : items_(items_for(layout, task.epilogue.adds)),
        grid_(task, {layout.batches * layout.rows(), layout.columns() / (items_.packs_columns ? lanes : 1)}),
        batches_(layout.batches),
        device_(device_context::of(task)) {
    if constexpr (ShortFloat<T>) {
      by_warps_ = items_.packs_depth && greater(layout.rows(), layout.columns()) <= 16 &&
                  architecture_of(multiply_tiny<T>) >= first_with_tensor_cores;
    }
  }

  void run(const buffers& data) override {
    items_.a.data = data.input<T>(0);
    items_.b.data = data.input<T>(1);
    items_.y = data.output<T>();
    if constexpr (ShortFloat<T>) {
      if (by_warps_)
        return launch(multiply_tiny<T>, {blocks_for(batches_ * warp_threads)}, device_.stream(), items_, batches_);
    }
    grid_(items_);
  }

 private:
  static constexpr int lanes = widest_packet<T>;

  [[TENON_COLD]] static tiny_product_items<T> items_for(const product_layout& layout, bool adds) {
    const axes& a = layout.a.strides;
    const axes& b = layout.b.strides;
    tiny_product_items<T> made{{nullptr, layout.a_step, a[0], a[1]},
                               {nullptr, layout.b_step, b[0], b[1]},
                               layout.rows(),
                               layout.columns(),
                               static_cast<int>(layout.depth()),
                               adds};
    made.packs_columns = b[1] == 1 && (layout.columns() | b[0] | layout.b_step) % lanes == 0;
    made.packs_depth =
        a[1] == 1 && b[0] == 1 && (layout.depth() | a[0] | b[1] | layout.a_step | layout.b_step) % lanes == 0;
    return made;
  }

  tiny_product_items<T> items_;
  grid<backend::cudnn_t> grid_;
  int64_t batches_;
  device_context& device_;
  bool by_warps_ = false;
};

}  // namespace tenon::detail::gpu
