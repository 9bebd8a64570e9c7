#pragma once

#include <bit>

#include "../../dsl/ops/gather.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// Where the cells of a gather lie, by their place in its result. That has one more axis than the indices if they stand
/// for rows, and one of extent 1 is added if its last axis is the gathered one.
struct gather_layout {
  gather_layout(const gathering& how, const geometry& x, const axes& indices, const axes& y)
      : extents(how.rows ? axes_of(indices.product(), x.extents[1]) : y),
        axis(resolve_axis(how.axis, x.rank())),
        step(x.strides[axis]),
        in(x.strides),
        index(how.rows ? axes_of(1, 0) : laid_out<row_major>(y).strides),
        out(laid_out<row_major>(extents).strides),
        last(axis + 1 == extents.rank ? -1 : extents.rank - 1) {
    in[axis] = 0;
  }

  struct place {
    int64_t in = 0;
    int64_t index = 0;
    int64_t out = 0;
  };

  /// Where a position counted through all axes but `last`, and perhaps but `axis`, begins.
  [[nodiscard]] TENON_HOST_DEVICE place start(int64_t position, bool with_axis) const {
    place found;
    for (int own = extents.rank - 1; own >= 0; --own) {
      if (own == last || (own == axis && !with_axis)) continue;
      found = moved(found, own, position % extents[own]);
      position /= extents[own];
    }
    return found;
  }

  [[nodiscard]] TENON_HOST_DEVICE place moved(const place& from, int along, int64_t cells) const {
    return along < 0
               ? from
               : place{from.in + cells * in[along], from.index + cells * index[along], from.out + cells * out[along]};
  }

  [[nodiscard]] int64_t inner() const { return last < 0 ? 1 : extents[last]; }

  axes extents;
  int axis;
  int64_t step;  ///< along the axis, in x
  axes in;
  axes index;
  axes out;
  int last;  ///< the axis of the inner loop, or -1
};

template <class T>
struct take_cells {
  void bind(const buffers& data) {
    x = data.input<T>(0);
    indices = data.input<int64_t>(1);
    y = data.output<T>();
  }

  TENON_HOST_DEVICE void operator()(int64_t outer, int64_t first, int64_t end) const {
    const gather_layout::place start = layout.start(outer, true);
    for (; first < end; ++first) {
      const gather_layout::place at = layout.moved(start, layout.last, first);
      y[at.out] =
          indices[at.index] < 0 || indices[at.index] == frozen ? T{} : x[at.in + indices[at.index] * layout.step];
    }
  }

  gather_layout layout;
  int64_t frozen;
  const T* x = nullptr;
  const int64_t* indices = nullptr;
  T* y = nullptr;
};

/// An item walks one line along the axis, and adds the cells whose index falls in its part. No two items write to one
/// cell, so there are no atomics and the order of the sums is fixed.
template <class T>
struct return_cells {
  void bind(const buffers& data) {
    dy = data.input<T>(0);
    indices = data.input<int64_t>(1);
    dx = data.output<T>();
  }

  TENON_HOST_DEVICE void operator()(int64_t outer, int64_t first, int64_t end) const {
    const gather_layout::place line = layout.start(outer / parts, false);
    const int64_t part = outer % parts;
    for (int64_t cell = 0; cell < layout.extents[layout.axis]; ++cell) {
      const gather_layout::place start = layout.moved(line, layout.axis, cell);
      for (int64_t column = first; column < end; ++column) {
        const gather_layout::place at = layout.moved(start, layout.last, column);
        const int64_t index = indices[at.index];
        if (index >= 0 && index != frozen && (index & (parts - 1)) == part) {
          dx[at.in + index * layout.step] += dy[at.out];
        }
      }
    }
  }

  gather_layout layout;
  int64_t frozen;
  int64_t parts;  ///< a power of two
  const T* dy = nullptr;
  const int64_t* indices = nullptr;
  T* dx = nullptr;
};

template <class T>
struct clear_output {
  void bind(const buffers& data) { out = data.output<T>(); }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    for (; first < end; ++first) out[first] = 0;
  }

  T* out = nullptr;
};

struct mark_labels {
  void bind(const buffers& data) {
    labels = data.input<int64_t>(0);
    y = data.output<int64_t>();
  }

  TENON_HOST_DEVICE void operator()(int64_t outer, int64_t first, int64_t end) const {
    for (; first < end; ++first) y[outer * classes + first] = labels[outer] == first ? 1 : 0;
  }

  int64_t classes;
  const int64_t* labels = nullptr;
  int64_t* y = nullptr;
};

template <class T, class Tag>
launcher_ptr plan_gather(const gathering& how, int64_t frozen, const problem& task) {
  const gather_layout layout(how, task.in[0], task.in[1].extents, task.out[0].extents);
  return make_portable<Tag>(task, take_cells<T>{layout, frozen},
                            {task.out[0].size() / layout.inner(), layout.inner(), 2});
}

template <class Tag>
struct kernel<op::any_gather, Tag> {
  static void arrange(span<geometry> in, span<geometry> /*out*/) { in[1] = laid_out<row_major>(in[1].extents); }

  template <class X>
  static launcher_ptr prepare(const op::any_gather& op, const problem& task) {
    static_cast<void>(op.how.frozen(task.in[0].extents[0]));
    return plan_gather<element_t<X>, Tag>(op.how, -1, task);
  }
};

template <class T, class Tag>
launcher_ptr plan_gather_gradient(const gathering& how, const problem& task) {
  launcher_ptr clear = make_portable<Tag>(task, clear_output<T>{}, {1, task.out[0].size()});
  if (task.in[0].size() == 0) return clear;
  const gather_layout layout(how, task.out[0], task.in[1].extents, task.in[0].extents);
  const int64_t length = layout.extents[layout.axis];
  const int64_t lines = task.in[0].size() / length;
  const int64_t wanted = greater(lesser(grid<Tag>::filling_items / lines, length / 8), 1);
  const auto parts = static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(wanted)));
  return new in_turn(
      clear, make_portable<Tag>(task, return_cells<T>{layout, how.frozen(task.out[0].extents[layout.axis]), parts},
                                {lines / layout.inner() * parts, layout.inner(), length}));
}

template <class Tag>
struct kernel<op::gather_gradient<true>, Tag> {
  template <class X, class... Rest>
  static launcher_ptr prepare(const op::gather_gradient<true>& op, const problem& task) {
    return plan_gather<element_t<X>, Tag>(op.how, op.how.frozen(task.in[0].extents[0]), task);
  }
};

template <class Tag>
struct kernel<op::gather_gradient<false>, Tag> {
  template <class Gradient>
  static launcher_ptr prepare(const op::gather_gradient<false>& op, const problem& task) {
    return plan_gather_gradient<element_t<Gradient>, Tag>(op.how, task);
  }
};

template <class Tag>
struct kernel<op::any_one_hot, Tag> {
  static launcher_ptr prepare(const op::any_one_hot& op, const problem& task) {
    return make_portable<Tag>(task, mark_labels{op.classes}, {task.in[0].size(), op.classes});
  }
};

}  // namespace tenon::detail
