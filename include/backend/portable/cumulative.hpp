#pragma once

#include "../../dsl/ops/reductions/cumulative.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Over [outer, length, inner]. An item is one chunk of a line, and goes through `Width` neighbouring lines at a time.
/// With several chunks, a first pass finds their totals, and those are accumulated in place before the second.
template <class T, int Width>
struct accumulate_chunks {
  using total_type = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

  void bind(const buffers& data) {
    y = input_at < 0 ? data.output<T>() : static_cast<T*>(data.workspace) + input_at;
    b = input_at < 0 ? data.input<T>(0) : y;
    a = has_factors ? data.input<T>(1) : nullptr;
    totals = static_cast<total_type*>(data.workspace) + totals_at;
  }

  TENON_HOST_DEVICE void operator()(int64_t item, int64_t first, int64_t end) const {
    for (; first + Width <= end; first += Width) go_through<Width>(item, first);
    for (; Width > 1 && first < end; ++first) go_through<1>(item, first);
  }

  template <int Lanes>
  TENON_HOST_DEVICE void go_through(int64_t item, int64_t first) const {
    const int64_t start = chunks == 1 ? 0 : item % chunks * span;
    const int64_t end = lesser(start + span, size.length);
    const int64_t pace = reverse ? -size.inner : size.inner;
    int64_t place = ((chunks == 1 ? item : item / chunks) * size.length + (reverse ? size.length - 1 - start : start)) *
                        size.inner +
                    first;
    total_type running[Lanes]{};
    for (int lane = 0; lane < Lanes && start > 0 && !finds_totals; ++lane)
      running[lane] = totals[(item - 1) * size.inner + first + lane];
    for (int64_t step = start; step < end; ++step, place += pace) {
      for (int lane = 0; lane < Lanes && a != nullptr && step > 0; ++lane)
        running[lane] *= static_cast<total_type>(a[place + lane + (reverse ? size.inner : 0)]);
      for (int lane = 0; lane < Lanes; ++lane) running[lane] += static_cast<total_type>(b[place + lane]);
      for (int lane = 0; lane < Lanes && !finds_totals; ++lane) y[place + lane] = static_cast<T>(running[lane]);
    }
    for (int lane = 0; lane < Lanes && finds_totals; ++lane) totals[item * size.inner + first + lane] = running[lane];
  }

  reduction_extents size;
  bool reverse = false;
  bool has_factors = false;
  int64_t input_at = -1;  ///< in the workspace, if it is the totals of a longer line
  int64_t totals_at = 0;
  int64_t chunks = 1;
  int64_t span = 0;  ///< of a chunk
  bool finds_totals = false;
  const T* b = nullptr;
  const T* a = nullptr;
  T* y = nullptr;
  total_type* totals = nullptr;
};

/// An item is a line of [outer, length, inner].
template <class T>
struct multiply_lines {
  using total_type = typename accumulate_chunks<T, 1>::total_type;

  void bind(const buffers& data) {
    x = data.input<T>(0);
    y = data.output<T>();
  }

  TENON_HOST_DEVICE void operator()(int64_t outer, int64_t first, int64_t end) const {
#ifndef __CUDA_ARCH__
    for (; first + 8 <= end; first += 8) multiply<0, 1, 2, 3, 4, 5, 6, 7>(outer, first);
#endif
    for (; first < end; ++first) multiply<0>(outer, first);
  }

  /// Each product waits for the one before, so the host takes several lines side by side.
  template <int... Line>
  TENON_HOST_DEVICE void multiply(int64_t outer, int64_t first) const {
    const int64_t pitch = size.inner == 1 ? size.length : 1;
    const T* const lines = x + outer * size.length * size.inner + first * pitch;
    total_type totals[] = {(static_cast<void>(Line), total_type{1})...};
    const auto at = [&](int64_t line, int64_t place) {
      return static_cast<total_type>(lines[line * pitch + place * size.inner]);
    };
    int64_t place = 0;
    // The product of four floats is well within the range of a double, so those can be multiplied apart.
    for (; std::is_same_v<T, float> && place + 4 <= size.length; place += 4)
      ((totals[Line] *= (at(Line, place) * at(Line, place + 1)) * (at(Line, place + 2) * at(Line, place + 3))), ...);
    for (; place < size.length; ++place) ((totals[Line] *= at(Line, place)), ...);
    ((y[outer * size.inner + first + Line] = static_cast<T>(totals[Line])), ...);
  }

  reduction_extents size;
  const T* x = nullptr;
  T* y = nullptr;
};

template <class Tag>
struct kernel<op::any_line_product, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::any_line_product& op, const problem& task) {
    const axes& x = task.in[0].extents;
    const reduction_extents size{x.product(0, op.axis), x[op.axis], x.product(op.axis + 1, x.rank)};
    const bool by_rows = size.inner == 1;
    return make_portable<Tag>(task, multiply_lines<element_t<X>>{size},
                              {by_rows ? 1 : size.outer, by_rows ? size.outer : size.inner, size.length + 1});
  }
};

template <class Tag>
struct accumulation_kernel {
  static constexpr int width = grid<Tag>::is_device ? 1 : 16;

  static reduction_extents extents_of(const op::any_accumulation& op, const problem& task) {
    return split_at(task.in[0], {1U << resolve_axis(op.axis, task.in[0].rank())});
  }

  template <class X>
  static launcher_ptr prepare(const op::any_accumulation& op, const problem& task) {
    return in_chunks<element_t<X>>({extents_of(op, task), op.reverse, task.in.size() > 1}, task);
  }

  /// Products go in one chunk, since that of a chunk alone could overflow where the running one doesn't.
  template <class T>
  [[TENON_COLD]] static launcher_ptr in_chunks(accumulate_chunks<T, width> body, const problem& task) {
    const auto [outer, length, inner] = body.size;
    body.span = body.has_factors || outer * inner >= grid<Tag>::filling_items || length <= 32 ? length : 16;
    body.chunks = divide_up(length, body.span);
    const grid_extents work{outer * body.chunks, inner, 2 * body.span};
    launcher_ptr whole = make_portable<Tag>(task, body, work);
    if constexpr (grid<Tag>::is_device) {
      if (body.chunks == 1) return whole;
      body.finds_totals = true;
      const int64_t end = body.totals_at + work.outer * inner;
      const launcher_ptr above = in_chunks<typename decltype(body)::total_type>(
          {{outer, body.chunks, inner}, false, false, body.totals_at, end}, task);
      const auto bytes = static_cast<size_t>(greater(end * 8, static_cast<int64_t>(above->workspace_bytes)));
      whole = new in_turn(new in_turn(make_portable<Tag>(task, body, work), above), whole, bytes);
    }
    return whole;
  }
};

}  // namespace tenon::detail
