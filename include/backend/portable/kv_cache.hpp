#pragma once

#include "../../dsl/nn/kv_cache.hpp"
#include "attention_terms.hpp"
#include "positions.hpp"

namespace tenon::detail {

/// An item is one feature of one new key and its value.
template <class T>
struct append_rows {
  void bind(const buffers& data) {
    for (size_t part = 0; part < 2; ++part) {
      kept[part].data = data.output<T>(part);
      fresh[part].data = data.input<T>(3 + part);
    }
    length = data.output<int64_t>(2);
    new_length = data.input<int64_t>(5);
  }

  TENON_HOST_DEVICE void operator()(int64_t outer, int64_t first, int64_t end) const {
    const int64_t sample = outer / rows / heads;
    const int64_t own = counts_each_sample ? sample : 0;
    if (outer == own * heads * rows && first == 0) length[own] = new_length[own];
    const int64_t head = outer / rows % heads;
    for (int part = 0; part < 2; ++part) {
      const T* const from = fresh[part].at(sample, head, outer % rows);
      T* const to = kept[part].at(sample, head, new_length[own] - rows + outer % rows);
      // A length that was set below zero must not lead outside the cache.
      if (new_length[own] < rows) continue;
#ifdef __CUDA_ARCH__
      for (int64_t feature = first; feature < end; ++feature) to[feature] = from[feature];
#else
      std::memcpy(to + first, from + first, static_cast<size_t>(end - first) * sizeof(T));
#endif
    }
  }

  int64_t heads;
  int64_t rows;
  bool counts_each_sample;
  head_rows<T> kept[2];
  head_rows<const T> fresh[2];
  int64_t* length = nullptr;
  const int64_t* new_length = nullptr;
};

template <class T, class Tag>
struct kernel<op::cache_append<T>, Tag> {
  static void arrange(span<geometry> in, span<geometry> /*out*/) {
    for (const size_t fresh : {3U, 4U}) keep_features_together(in[fresh]);
  }

  template <class... Operands>
  static launcher_ptr prepare(const op::cache_append<T>& /*op*/, const problem& task) {
    const axes& size = task.in[3].extents;
    const append_rows<T> body{size[1],
                              size[2],
                              task.out[2].rank() > 0,
                              {head_rows<T>::of(task.out[0]), head_rows<T>::of(task.out[1])},
                              {head_rows<const T>::of(task.in[3]), head_rows<const T>::of(task.in[4])}};
    return make_portable<Tag>(task, body, {size.product(0, 3), size[3], 2, true});
  }
};

}  // namespace tenon::detail
