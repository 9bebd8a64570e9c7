#pragma once

#include "../../../dsl/ops/quantized/compact_weights.hpp"
#include "../threads/grid.hpp"

namespace tenon::detail {

/// An item is a row of the result.
template <bool Selects>
struct widen_rows {
  void bind(const buffers& data) {
    words = data.input<std::uint32_t>(0);
    if (Selects) indices = data.input<int64_t>(1);
    y = data.output<float>();
  }

  void operator()(int64_t row, int64_t /*first*/, int64_t /*end*/) const {
    layout.widen(words, Selects ? indices[row] : row, y + row * layout.depth);
  }

  compact_layout layout;
  const std::uint32_t* words = nullptr;
  const int64_t* indices = nullptr;
  float* y = nullptr;
};

template <bool Selects>
struct kernel<op::compact_rows<Selects>, backend::eigen_t> {
  static launcher_ptr prepare(const op::compact_rows<Selects>& op, const problem& task) {
    return make_portable<backend::eigen_t>(task, widen_rows<Selects>{op.layout},
                                           {task.out[0].size() / op.layout.depth, 1, 4 * op.layout.depth});
  }
};

}  // namespace tenon::detail
