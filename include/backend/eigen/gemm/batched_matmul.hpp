#pragma once

#include "../../../dsl/ops/algebra/matmul.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail::cpu {

/// Runs one product's launcher over a batch, packing each right operand as it comes to it.
class batched_matmul final : public launcher {
 public:
  using maker = launcher_ptr (*)(const product_layout&, bool has_bias, const problem&, bool may_pack_late);

  /// The threads share out the batch if it is long enough, and else each product.
  [[TENON_COLD]] batched_matmul(maker make, const product_layout& layout, int element_size, const problem& task)
      : layout_(layout),
        element_size_(element_size),
        threads_(task.options, task.out[0].size() * (1 + layout.depth() / 16)) {
    program_options options = task.options;
    if (layout.batches < 2 * int64_t{threads_.size()}) threads_ = {};
    if (threads_.size() > 1) options.threads = 1;
    one_ = make(layout, false, {task.in, task.out, task.epilogue, options, task.device}, false);
    packed_pitch_ = round_up(static_cast<int64_t>(one_->packed_bytes), 64);
    workspace_bytes = static_cast<size_t>(packed_pitch_ * threads_.size());
    note = one_->note;
  }

  void run(const buffers& data) override {
    threads_.share(layout_.batches, [&](int64_t batch, int member) {
      const auto matrix = [&](void* first, int64_t step) -> void* {
        return static_cast<std::byte*>(first) + batch * step * element_size_;
      };
      void* const right = matrix(data.in[1], layout_.b_step);
      void* const in[] = {matrix(data.in[0], layout_.a_step),
                          static_cast<std::byte*>(data.workspace) + member * packed_pitch_};
      void* const out = matrix(data.out[0], layout_.rows() * layout_.columns());
      one_->pack({&right, &in[1], nullptr});
      one_->run({in, &out, nullptr});
    });
  }

 private:
  product_layout layout_;
  int element_size_;
  team threads_;
  launcher_ptr one_;
  int64_t packed_pitch_ = 0;
};

}  // namespace tenon::detail::cpu
