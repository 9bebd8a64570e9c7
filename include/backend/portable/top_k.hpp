#pragma once

#include "../../dsl/ops/indexing/top_k.hpp"
#include "grid.hpp"

namespace tenon::detail {

/// An item takes one line. Its output serves as a heap whose root is the worst index kept, which is sorted at the end.
template <class T>
struct select_top {
  void bind(const buffers& data) {
    x = data.input<T>(0);
    indices = data.output<int64_t>();
  }

  TENON_HOST_DEVICE void operator()(int64_t outer, int64_t first, int64_t end) const {
    for (; first < end; ++first) {
      const T* line = x + outer * length * inner + first;
      int64_t* heap = indices + outer * count * inner + first;
      for (int64_t place = count - 1; place >= 0; --place) sink(line, heap, count, place, place);
      T worst = line[heap[0] * inner];
      for (int64_t index = count, last = length, pitch = inner; index < last; ++index) {
        const T own = line[index * pitch];
        if (!(largest ? math::beats(own, worst) : math::beats(worst, own))) continue;
        sink(line, heap, count, 0, index);
        worst = line[heap[0] * inner];
      }
      for (int64_t size = count - 1; size > 0; --size) {
        const int64_t displaced = heap[size * inner];
        heap[size * inner] = heap[0];
        sink(line, heap, size, 0, displaced);
      }
    }
  }

  TENON_HOST_DEVICE bool precedes(const T* line, int64_t a, int64_t b) const {
    const computed<T> high = line[(largest ? a : b) * inner];
    const computed<T> low = line[(largest ? b : a) * inner];
    return a < b ? !math::beats(low, high) : math::beats(high, low);
  }

  TENON_HOST_DEVICE void sink(const T* line, int64_t* heap, int64_t size, int64_t place, int64_t index) const {
    for (int64_t child = 2 * place + 1; child < size; place = child, child = 2 * place + 1) {
      if (child + 1 < size && precedes(line, heap[child * inner], heap[(child + 1) * inner])) ++child;
      if (!precedes(line, index, heap[child * inner])) break;
      heap[place * inner] = heap[child * inner];
    }
    heap[place * inner] = index;
  }

  int64_t length;
  int64_t inner;
  int64_t count;
  bool largest;
  const T* x = nullptr;
  int64_t* indices = nullptr;
};

template <class T, class Tag>
launcher_ptr plan_heaps(const op::any_top_indices& op, const problem& task) {
  const auto [outer, length, inner] = op.extents_of(task.in[0].extents);
  return make_portable<Tag>(task, select_top<T>{length, inner, lesser(op.count, length), op.largest},
                            {outer, inner, 2 * length});
}

}  // namespace tenon::detail
