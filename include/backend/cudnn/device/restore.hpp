#pragma once

#include "device_context.hpp"
#include "launch.hpp"

namespace tenon::detail::gpu {

template <class Byte>
__global__ void restore_bytes(Byte* target, const Byte* source, int64_t count, const int* fault) {
  await_inputs();
  if (*fault == 0) return;
  for (int64_t place = grid_position(); place < count; place += grid_size()) target[place] = source[place];
}

/// Copies, in a call that has met bad data.
class restorer final : public launcher {
 public:
  restorer(device_context& device, int64_t bytes)
      : device_(device), bytes_(bytes), fault_(device.faults().in_this_call) {}

  void run(const buffers& data) override {
    launch(restore_bytes<std::byte>, {blocks_for(lesser(bytes_, most_threads))}, device_.stream(),
           data.output<std::byte>(), data.input<std::byte>(0), bytes_, fault_);
  }

 private:
  /// Few, since they nearly always have nothing to do.
  static constexpr int64_t most_threads = 16384;

  device_context& device_;
  int64_t bytes_;
  const int* fault_;
};

}  // namespace tenon::detail::gpu
