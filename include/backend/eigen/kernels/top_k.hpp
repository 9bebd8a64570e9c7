#pragma once

#include "../../portable/top_k.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {
namespace cpu {

/// Keeps the best so far in order. For a few, shifting them costs less than the unforeseeable branches of a heap.
template <class T>
struct insert_top : select_top<T> {
  static constexpr int64_t most = 128;

  void operator()(int64_t outer, int64_t first, int64_t end) const {
    for (; first < end; ++first) {
      const T* const line = this->x + outer * this->length * this->inner + first;
      int64_t* const out = this->indices + outer * this->count * this->inner + first;
      this->largest ? select<true>(line, out) : select<false>(line, out);
    }
  }

  template <bool Largest>
  void select(const T* line, int64_t* out) const {
    struct entry {
      T number;
      int64_t place;
    };
    const auto beats = [](T a, T b) { return Largest ? math::beats(a, b) : math::beats(b, a); };
    const int64_t pitch = this->inner;
    const int64_t last = this->count - 1;
    entry best[most];
    T worst{};
    for (int64_t place = 0, end = this->length; place < end; ++place) {
      const T own = line[place * pitch];
      if (place > last && !beats(own, worst)) continue;
      int64_t rank = lesser(place, last);
      for (; rank > 0 && beats(own, best[rank - 1].number); --rank) best[rank] = best[rank - 1];
      best[rank] = {own, place};
      worst = best[lesser(place, last)].number;
    }
    for (int64_t rank = 0; rank <= last; ++rank) out[rank * pitch] = best[rank].place;
  }
};

}  // namespace cpu

template <>
struct kernel<op::any_top_indices, backend::eigen_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_top_indices& op, const problem& task) {
    using inserting = cpu::insert_top<element_t<X>>;
    const auto [outer, length, inner] = op.extents_of(task.in[0].extents);
    const int64_t count = lesser(op.count, length);
    if (count > inserting::most) return plan_heaps<element_t<X>, backend::eigen_t>(op, task);
    return make_portable<backend::eigen_t>(task, inserting{{length, inner, count, op.largest}},
                                           {outer, inner, 2 * length + 32 * count});
  }
};

}  // namespace tenon::detail
