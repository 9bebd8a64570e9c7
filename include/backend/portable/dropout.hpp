#pragma once

#include "../../dsl/ops/dropout.hpp"
#include "grid.hpp"

namespace tenon::detail {

struct draw_mask {
  void bind(const buffers& data) {
    key = data.input<std::uint64_t>(0);
    kept = data.output<bool>();
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    const thinning own = how;
    const std::uint64_t start = own.start(*key);
    bool* const mask = kept;
    for (; first < end; ++first) mask[first] = own.keeps(start, first);
  }

  thinning how;
  const std::uint64_t* key = nullptr;
  bool* kept = nullptr;
};

template <bool ByChannel, class Tag>
struct kernel<op::keep_mask<ByChannel>, Tag> {
  using takes_short_floats = void;

  static void arrange(span<geometry> in, span<geometry> out) { out[0] = packed(out[0].extents, in[1].order()); }

  template <class... Operands>
  static launcher_ptr prepare(const op::keep_mask<ByChannel>& op, const problem& task) {
    return make_portable<Tag>(task, draw_mask{op.how}, {1, task.out[0].size(), 4});
  }
};

}  // namespace tenon::detail
