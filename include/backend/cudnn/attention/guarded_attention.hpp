#pragma once

#include "../../../dsl/runtime/arena.hpp"
#include "staged_attention.hpp"

// cuDNN's fused attention is right only while the logarithms of the softmax's divisors are moderate. It keeps each in
// one `float`, and rounds a score differently in the two directions, so its weights are off by a factor that grows with
// exp(logarithm / 2^23). And where a tile has room to spare, its gradient takes exp(0 - logarithm), which may overflow.
// So the heads with other logarithms are marked after it has run, and Tenon's kernels do those again.
namespace tenon::detail::gpu {

inline constexpr float largest_fused_logarithm = 4096;  ///< up to here the error is within the rounding of 16 bits
inline constexpr float lowest_fused_gradient_logarithm = -64;

/// A block for each of the keys' heads. Forward, it also notes that the logarithms have no remainders.
template <class T>
__global__ void mark_extreme_heads(const __grid_constant__ attention_terms<T> terms, bool* marks) {
  await_inputs();
  const float lowest = terms.backward ? lowest_fused_gradient_logarithm : -largest_fused_logarithm;
  const int64_t count = terms.group * terms.queries;
  for (int64_t head = blockIdx.x; head * count < terms.query_count(); head += gridDim.x) {
    float* const logarithms = terms.statistics + head * count;
    bool is_moderate = true;
    for (int64_t query = threadIdx.x; query < count; query += blockDim.x) {
      is_moderate &= logarithms[query] >= lowest && logarithms[query] <= largest_fused_logarithm;
      if (!terms.backward) logarithms[terms.query_count() + query] = 0;
    }
    const bool is_extreme = __syncthreads_and(is_moderate) == 0;
    if (threadIdx.x == 0) marks[head] = is_extreme;
  }
}

/// The workspace has the marks, the statistics if the step doesn't want them, and then that of either kernel.
template <class T, bool Backward>
class guarded_attention final : public launcher {
 public:
  guarded_attention(launcher_ptr fused, const attention_terms<T>& terms, device_context& device)
      : fused_(std::move(fused)),
        own_(terms, device),
        terms_(terms),
        device_(device),
        key_heads_(terms.batch * terms.heads / terms.group),
        statistics_offset_(round_up(key_heads_, arena_alignment)),
        rest_offset_(statistics_offset_ +
                     (Backward ? 0 : round_up(2 * terms.query_count() * int64_t{sizeof(float)}, arena_alignment))) {
    workspace_bytes = static_cast<size_t>(rest_offset_) + std::max(fused_->workspace_bytes, own_.workspace_bytes);
  }

  void run(const buffers& data) override {
    auto* const start = static_cast<std::byte*>(data.workspace);
    auto* const marks = static_cast<bool*>(data.workspace);
    void* const results[] = {data.out[0], data.out[1] != nullptr ? data.out[1] : start + statistics_offset_};
    const buffers inner{data.in, Backward ? data.out : results, start + rest_offset_};
    fused_->run(inner);
    terms_.bind(inner);
    launch(mark_extreme_heads<T>, {blocks_for(key_heads_, 1)}, device_.stream(), terms_, marks);
    own_.run_marked(inner, marks);
  }

 private:
  launcher_ptr fused_;
  staged_attention<T, Backward> own_;
  attention_terms<T> terms_;
  device_context& device_;
  int64_t key_heads_;
  int64_t statistics_offset_;
  int64_t rest_offset_;
};

}  // namespace tenon::detail::gpu
