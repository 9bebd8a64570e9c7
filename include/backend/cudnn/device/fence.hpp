#pragma once

#include <atomic>

#include "../../../dsl/ops/indexing/indices.hpp"
#include "memory.hpp"

namespace tenon::detail::gpu {

/// The first bad index that no wait has reported yet. It is in host memory that kernels can write.
struct fault_record {
  const index_wording* wording;
  int64_t index;
  int64_t position;
  int64_t bound;
  int filled;
};

/// Where kernels report bad data.
struct fault_site {
  int* in_this_call;  ///< on the device; effects are skipped while it is set
  fault_record* record;
};

/// The end of the last call that a program queued. Tensors that the call wrote share it, so it may outlive the program.
class stream_fence final : public fence {
 public:
  [[nodiscard]] cudaEvent_t event() const { return event_.get(); }

  fault_record* record() {
    if (!record_) record_ = mapped_to_devices<fault_record>();
    return record_.get();
  }

  void finish() override {
    const device_scope scope(event_.get_deleter().device);
    check(cudaEventSynchronize(event()), "cudaEventSynchronize");
  }

  void wait() override {
    finish();
    if (!record_ || std::atomic_ref(record_->filled).load() == 0) return;
    const fault_record found = *record_;
    if (std::atomic_ref(record_->filled).exchange(0) != 0) {
      found.wording->raise(found.index, found.position, found.bound);
    }
  }

 private:
  gpu::event event_ = make_event(cudaEventDisableTiming);
  mapped<fault_record> record_;
};

}  // namespace tenon::detail::gpu
