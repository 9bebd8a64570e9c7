#pragma once

#include <vector>

#include "../../interface/tape.hpp"
#include "../kernels/elementwise.hpp"

namespace tenon::detail {

/// Each step is a kernel, and each slot an array like the target. A thread keeps its lists, and its arrays if they are
/// small.
TENON_RUNTIME void tape::run(backend::cudnn_t /*tag*/) const {
  constexpr size_t most_kept = 16 << 20;
  thread_local shared<block> kept;
  thread_local std::vector<int64_t> starts;
  thread_local std::vector<const geometry*> layouts;
  thread_local std::vector<void*> data;
  const region& target = *regions[0];
  const geometry whole = packed(target.layout.extents, target.layout.order());
  const geometry one{};
  const step& last = steps[steps.size() - 1];
  starts.assign(slot_count + 1, 0);
  for (const step& each : span<const step>(steps.data(), steps.size() - 1)) {
    const int64_t room = round_up((each.body != nullptr ? whole.size() : 1) * each.size, 256);
    starts[each.slot + 1] = greater(starts[each.slot + 1], room);
  }
  for (size_t slot = 0; slot < slot_count; ++slot) starts[slot + 1] += starts[slot];
  const auto bytes = static_cast<size_t>(starts.back());
  shared<block> scratch = kept;
  if (bytes > 0 && (!kept || kept->bytes < bytes || kept->where.device != target.where.device)) {
    scratch = new block(bytes, target.where);
    if (bytes <= most_kept) kept = scratch;
  }
  const auto memory_of = [&](const step& own) -> void* {
    return &own == &last ? target.data : static_cast<std::byte*>(scratch->data) + starts[own.slot];
  };

  const gpu::device_scope scope(target.where.device);
  cudaStream_t stream = gpu::stream_for(regions);
  for (const step& next : steps) {
    if (next.body == nullptr) {
      gpu::check(
          cudaMemcpyAsync(memory_of(next), &next.bits, static_cast<size_t>(next.size), cudaMemcpyDefault, stream),
          "cudaMemcpyAsync");
      continue;
    }
    layouts.assign(1, &next == &last ? &target.layout : &whole);
    data.assign(1, memory_of(next));
    for (const size_t value : next.operands) {
      const step* const source = value < input_count() ? nullptr : &steps[value - input_count()];
      layouts.push_back(source == nullptr ? &regions[1 + value]->layout : source->body != nullptr ? &whole : &one);
      data.push_back(source == nullptr ? regions[1 + value]->data : memory_of(*source));
    }
    static_cast<const gpu::map_body*>(next.body)->launch(next.functor, layouts, data.data(), stream);
  }
  gpu::check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

}  // namespace tenon::detail
