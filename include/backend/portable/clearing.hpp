#pragma once

#include <cstring>

#include "grid.hpp"

namespace tenon::detail {

/// An item is 16 bytes.
struct clear_output {
  struct alignas(16) word {
    std::uint64_t halves[2];
  };

  void bind(const buffers& data) { out = data.output<std::uint8_t>(); }

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
#ifdef __CUDA_ARCH__
    if (16 * end <= bytes) return void(reinterpret_cast<word*>(out)[first] = {});
#endif
    memset(out + 16 * first, 0, static_cast<size_t>(lesser(16 * end, bytes) - 16 * first));
  }

  int64_t bytes;
  std::uint8_t* out = nullptr;
};

/// Writes zeros to the first output, or to so many bytes from its start.
template <class Tag>
launcher_ptr plan_clearing(const problem& task, int64_t bytes = -1) {
  if (bytes < 0) bytes = task.out[0].size() * task.elements[task.in.size()].size;
  return make_portable<Tag>(task, clear_output{bytes}, {1, divide_up(bytes, 16), 4});
}

}  // namespace tenon::detail
