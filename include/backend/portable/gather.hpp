#pragma once

#include <bit>

#include "../../dsl/ops/indexing/gather.hpp"
#include "clearing.hpp"

namespace tenon::detail {

/// Where the cells of a gather lie, by their place in its result. There the axes of whole indices count as one.
struct gather_layout {
  /// Unless the loops `keep_lines`, the gathered axis may be the inner one.
  [[TENON_COLD]] gather_layout(const gathering& how, const geometry& x, const axes& indices, bool keep_lines)
      : extents(how.whole ? x.extents : indices),
        axis(resolve_axis(how.axis, x.rank())),
        step(x.strides[axis]),
        bound(x.extents[axis]),
        in(x.strides) {
    if (how.whole) extents[axis] = indices.product();
    out = laid_out<row_major>(extents).strides;
    index = how.whole ? axes{extents.rank} : out;
    if (how.whole) index[axis] = 1;
    in[axis] = 0;
    last = keep_lines && axis + 1 == extents.rank ? -1 : extents.rank - 1;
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
      if (position < extents[own]) return moved(found, own, position);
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

  [[nodiscard]] TENON_HOST_DEVICE bool holds(int64_t found) const {
    return static_cast<std::uint64_t>(found) < static_cast<std::uint64_t>(bound);
  }

  [[nodiscard]] int64_t inner() const { return last < 0 ? 1 : extents[last]; }

  axes extents;
  int axis;
  int64_t step;   ///< along the axis, in x
  int64_t bound;  ///< of the indices
  axes in;
  axes index;
  axes out;
  int last = -1;  ///< the axis of the inner loop, or -1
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
    const gather_layout::place pitch = layout.moved({}, layout.last, 1);
    const int64_t step = layout.step;
    const T* const from = x + start.in;
    T* const to = y + start.out;
    if (const int64_t only = indices[start.index]; pitch.index == 0 && layout.holds(only) && only != frozen) {
      for (; first < end; ++first) to[first] = from[first * pitch.in + only * step];
    }
    for (const int64_t* const line = indices + start.index; first < end; ++first) {
      const int64_t index = line[first * pitch.index];
      to[first] = !layout.holds(index) || index == frozen ? T{} : from[first * pitch.in + index * step];
    }
  }

  gather_layout layout;
  int64_t frozen;
  const T* x = nullptr;
  const int64_t* indices = nullptr;
  T* y = nullptr;
};

/// With `parts`, an item walks one line along the axis, and adds the cells whose index falls in its part. No two items
/// then write to one cell, so the order of the sums is fixed. Without, an item is one cell.
template <class T>
struct return_cells {
  void bind(const buffers& data) {
    dy = data.input<T>(0);
    indices = data.input<int64_t>(1);
    dx = data.output<T>();
  }

  TENON_HOST_DEVICE void operator()(int64_t outer, int64_t first, int64_t end) const {
    const gather_layout::place pitch = layout.moved({}, layout.last, 1);
    const gather_layout::place line = parts == 0 ? layout.start(outer, true) : layout.start(outer / parts, false);
    const int64_t part = parts == 0 ? 0 : outer % parts;
    const auto is_own = [&](int64_t index) {
      return layout.holds(index) && index != frozen && (parts == 0 || (index & (parts - 1)) == part);
    };
    if (parts == 1 && layout.last < 0) return along_last_axis(line);
    for (int64_t cell = 0; cell < (parts == 0 ? 1 : layout.extents[layout.axis]); ++cell) {
      const gather_layout::place start = layout.moved(line, layout.axis, cell);
      const T* const from = dy + start.out;
      if (pitch.index == 0 && !keeps_largest) {
        if (!is_own(indices[start.index])) continue;
        T* const to = dx + start.in + indices[start.index] * layout.step;
        add_run(to + first, from + first, end - first, parts == 0);
        continue;
      }
      for (int64_t column = first; column < end; ++column) {
        const int64_t index = indices[start.index + column * pitch.index];
        if (is_own(index)) put(dx[start.in + column * pitch.in + index * layout.step], from[column]);
      }
    }
  }

  TENON_HOST_DEVICE void along_last_axis(const gather_layout::place& line) const {
    const int64_t count = layout.extents[layout.axis];
    const int64_t step = layout.step;
    for (int64_t cell = 0; cell < count; ++cell) {
      const int64_t index = indices[line.index + cell];
      if (layout.holds(index) && index != frozen) put(dx[line.in + index * step], dy[line.out + cell]);
    }
  }

  /// Runs of a fixed length are vectorised at -O2 too.
  TENON_HOST_DEVICE static void add_run(T* __restrict to, const T* __restrict from, int64_t count, bool is_shared) {
    constexpr int run = 8;
    for (; count >= run; count -= run, to += run, from += run) {
      for (int lane = 0; lane < run; ++lane) add_to(to[lane], from[lane], is_shared);
    }
    for (int lane = 0; lane < count; ++lane) add_to(to[lane], from[lane], is_shared);
  }

  TENON_HOST_DEVICE void put(T& cell, T term) const {
    if (!keeps_largest) return add_to(cell, term, parts == 0);
#ifdef __CUDA_ARCH__
    if constexpr (std::is_integral_v<T>) atomicMax(reinterpret_cast<long long*>(&cell), static_cast<long long>(term));
#else
    if (cell < term) cell = term;
#endif
  }

  gather_layout layout;
  int64_t frozen;
  int64_t parts;  ///< a power of two, or 0
  bool keeps_largest;
  const T* dy = nullptr;
  const int64_t* indices = nullptr;
  T* dx = nullptr;
};

struct mark_labels {
  void bind(const buffers& data) {
    labels = data.input<int64_t>(0);
    y = data.output<int64_t>();
  }

  TENON_HOST_DEVICE void operator()(int64_t outer, int64_t first, int64_t end) const {
    int64_t* const row = y + outer * classes;
    const int64_t label = labels[outer];
    for (int64_t place = first; place < end; ++place) row[place] = 0;
    if (first <= label && label < end) row[label] = 1;
  }

  int64_t classes;
  const int64_t* labels = nullptr;
  int64_t* y = nullptr;
};

template <class T, class Tag>
launcher_ptr plan_gather(const gathering& how, int64_t frozen, const problem& task) {
  const gather_layout layout(how, task.in[0], task.in[1].extents, false);
  return make_portable<Tag>(task, take_cells<T>{layout, frozen},
                            {task.out[0].size() / layout.inner(), layout.inner(), 2});
}

template <class Tag>
struct gather_kernel {
  static void arrange(span<geometry> in, span<geometry> /*out*/) { in[1] = laid_out<row_major>(in[1].extents); }

  template <class X>
  static launcher_ptr prepare(const op::any_gather& op, const problem& task) {
    static_cast<void>(op.how.frozen(task.in[0].extents[0]));
    return plan_gather<element_t<X>, Tag>(op.how, -1, task);
  }
};

/// It adds to what the output holds.
template <class T, class Tag>
launcher_ptr plan_returns(const gathering& how, const problem& task) {
  const bool by_lines = !grid<Tag>::is_device || task.options.deterministic;
  const gather_layout layout(how, task.out[0], task.in[1].extents, by_lines);
  const int64_t length = by_lines ? layout.extents[layout.axis] : 1;
  const int64_t lines = task.in[0].size() / length;
  const int64_t wanted = greater(lesser(grid<Tag>::filling_items / lines, length / 8), 1);
  const auto parts = static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(wanted)));
  const return_cells<T> body{layout, how.frozen(task.out[0].extents[layout.axis]), by_lines ? parts : 0,
                             how.keeps_largest};
  return make_portable<Tag>(task, body, {lines / layout.inner() * parts, layout.inner(), length});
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
    const launcher_ptr clear = plan_clearing<Tag>(task);
    return task.in[0].size() == 0 ? clear : new in_turn(clear, plan_returns<element_t<Gradient>, Tag>(op.how, task));
  }
};

template <class Tag>
struct kernel<op::any_one_hot, Tag> {
  static launcher_ptr prepare(const op::any_one_hot& op, const problem& task) {
    return make_portable<Tag>(task, mark_labels{op.classes}, {task.in[0].size(), op.classes});
  }
};

}  // namespace tenon::detail
