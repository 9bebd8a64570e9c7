#pragma once

#include "../../../dsl/ops/quantized/compact_weights.hpp"
#include "../device/grid.hpp"
#include "streamed_product.hpp"

// The doors of the ops that read weights as they are stored.
namespace tenon::detail {
namespace gpu {

/// An item is eight elements of a row of the result.
template <class W>
struct widen_packets {
  void bind(const buffers& data) {
    weights = data.input<std::byte>(0);
    indices = how.selects ? data.input<int64_t>(1) : nullptr;
    y = data.output<std::byte>();
  }

  __device__ void operator()(int64_t row, int64_t place, int64_t /*end*/) const {
    const int64_t source = how.selects ? indices[row] : row;
    const int64_t count = lesser(how.rows.depth - 8 * place, 8);
    const packet<float, 8> own = source < 0 ? repeated<8>(0.F) : read(weights + source * how.rows.pitch, place, count);
    const int64_t first = row * how.rows.depth + 8 * place;
    is_float     ? write(own, reinterpret_cast<float*>(y) + first, count)
    : is_float16 ? write(own, reinterpret_cast<float16*>(y) + first, count)
                 : write(own, reinterpret_cast<bfloat16*>(y) + first, count);
  }

  __device__ packet<float, 8> read(const std::byte* row, int64_t place, int64_t count) const {
    if constexpr (Floating<W>) {
      const W* const from = reinterpret_cast<const W*>(row);
      if (how.rows.depth % 8 == 0) return converted<float>(load<8>(from, place));
      packet<float, 8> own{};
      for_lanes<8>([&](int item) { own.items[item] = item < count ? float(from[8 * place + item]) : 0; });
      return own;
    } else {
      constexpr int word_count = 32 / weight_packet<W>::size;
      const packet<unsigned, word_count> words = load<word_count>(reinterpret_cast<const unsigned*>(row), place);
      const weight_packet<W> held{{words.items[0], words.items[word_count - 1]},
                                  reinterpret_cast<const bfloat16*>(row + how.rows.scales)[place / 4].bits};
      packet<float, 8> own;
      for_lanes<8>([&](int item) { own.items[item] = held.item(item); });
      return own;
    }
  }

  template <class T>
  __device__ void write(const packet<float, 8>& own, T* to, int64_t count) const {
    if (how.rows.depth % 8 == 0) return store(to, 0, converted<T>(own));
    for_lanes<8>([&](int item) {
      if (item < count) to[item] = T(own.items[item]);
    });
  }

  op::widened_rows how;
  bool is_float;  ///< the result
  bool is_float16;
  const std::byte* weights = nullptr;
  const int64_t* indices = nullptr;
  std::byte* y = nullptr;
};

}  // namespace gpu

template <std::same_as<op::widened_rows> Op>
struct kernel<Op, backend::cudnn_t> {
  static void arrange(const Op& op, span<geometry> in, span<geometry> /*out*/) {
    if (op.selects) in[1] = laid_out<row_major>(in[1].extents);
  }

  static launcher_ptr prepare(const Op& op, const problem& task) {
    return gpu::with_format(op.rows.format, [&]<class W>(W /*format*/) {
      const gpu::widen_packets<W> body{op, task.elements[2] == kind_of<float>, task.elements[2] == kind_of<float16>};
      launcher_ptr made = make_portable<backend::cudnn_t>(
          task, body, {task.out[0].size() / op.rows.depth, divide_up(op.rows.depth, 8)});
      made->note = text({"weights in ", bits_of(op.rows.format), " bits"});
      return made;
    });
  }
};

/// Over weights of the input's type.
template <>
struct kernel<op::streamed_linear, backend::cudnn_t> {
  template <class X>
  static launcher_ptr prepare(const op::streamed_linear& op, const problem& task) {
    return gpu::plan_streamed<element_t<X>, element_t<X>>(op, task);
  }
};

/// Over others: groups, or 16 bits for an input in `float`.
template <std::same_as<op::streamed_compact> Op>
struct kernel<Op, backend::cudnn_t> {
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return gpu::with_format(op.rows.format, [&]<class W>(W /*format*/) {
      if constexpr (!Floating<W>) {
        if (task.elements[0] == kind_of<float16>) return gpu::plan_streamed<float16, W>(op, task);
        if (task.elements[0] == kind_of<bfloat16>) return gpu::plan_streamed<bfloat16, W>(op, task);
      }
      return gpu::plan_streamed<float, W>(op, task);
    });
  }
};

}  // namespace tenon::detail
