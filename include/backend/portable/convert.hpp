#pragma once

#include "../../dsl/ops/elementwise/convert.hpp"
#include "grid.hpp"

namespace tenon::detail {

struct convert_numbers {
  void bind(const buffers& data) {
    x = data.in[0];
    y = data.out[0];
  }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
#ifndef __CUDA_ARCH__
    // The types are looked up once for each run.
    constexpr int64_t run = 64;
    for (double numbers[run]; first + run <= end; first += run) {
      with_type(from, [&](auto zero) {
        const auto* const own = static_cast<const decltype(zero)*>(x) + first;
        for (int64_t place = 0; place < run; ++place) numbers[place] = static_cast<double>(own[place]);
      });
      with_type(to, [&](auto zero) {
        auto* const own = static_cast<decltype(zero)*>(y) + first;
        for (int64_t place = 0; place < run; ++place) own[place] = static_cast<decltype(zero)>(numbers[place]);
      });
    }
#endif
    for (; first < end; ++first) write_number(y, to, first, read_number(x, from, first));
  }

  element_kind from;
  element_kind to;
  const void* x = nullptr;
  void* y = nullptr;
};

template <class Tag>
struct kernel<op::convert_any, Tag> {
  static launcher_ptr prepare(const op::convert_any& /*op*/, const problem& task) {
    return make_portable<Tag>(task, convert_numbers{task.elements[0], task.elements[1]}, {1, task.out[0].size(), 4});
  }
};

}  // namespace tenon::detail
