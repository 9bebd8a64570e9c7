#pragma once

#include "rnn_plan.hpp"
#include "stepwise_stack.hpp"

namespace tenon::detail {
namespace gpu {

/// What the three steps of a stack share.
template <class Traits>
class stack_launcher : public launcher {
 public:
  stack_launcher(std::shared_ptr<rnn_plan<Traits>> chosen, const problem& task)
      : plan_(std::move(chosen)), device_(device_context::of(task)) {
    is_many_calls = runs_alone = true;
  }

 protected:
  using call = op::stack_call;

  [[nodiscard]] rnn_memory operands(const buffers& data) const {
    rnn_memory at{plan_->lengths_from(data.in[call::lengths]), data.in[call::packed]};
    at.x = data.in[call::x];
    at.h0 = data.in[call::h0];
    at.c0 = data.in[call::c0];
    return at;
  }

  void* cleared(void* memory, size_t bytes) const {
    check(cudaMemsetAsync(memory, 0, bytes, device_.stream()), "cudaMemsetAsync");
    return memory;
  }

  void copy(void* to, size_t to_offset, const void* from, size_t from_offset, size_t bytes) const {
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + to_offset, static_cast<const std::byte*>(from) + from_offset,
                          bytes, cudaMemcpyDeviceToDevice, device_.stream()),
          "cudaMemcpyAsync");
  }

  std::shared_ptr<rnn_plan<Traits>> plan_;
  device_context& device_;
};

template <class Op, class Traits>
class stack_step;

/// cuDNN always gets both biases, which stay zero in a layer that has none.
template <class Traits>
class stack_step<op::pack_stack, Traits> final : public stack_launcher<Traits> {
 public:
  stack_step(const op::pack_stack& /*op*/, std::shared_ptr<rnn_plan<Traits>> chosen, const problem& task)
      : stack_launcher<Traits>(std::move(chosen), task) {
    this->opaque_output = 0;
    this->opaque_bytes = this->plan_->calls.weight_bytes;
  }

  void run(const buffers& data) override {
    this->cleared(data.out[0], this->opaque_bytes);
    for (const auto& part : this->plan_->pieces) {
      this->copy(data.out[0], part.to, data.in[1 + part.weight], part.from, part.bytes);
    }
  }
};

template <class Traits>
class stack_step<op::recurrent_stack, Traits> final : public stack_launcher<Traits> {
  using Op = op::recurrent_stack;

 public:
  stack_step(const Op& op, std::shared_ptr<rnn_plan<Traits>> chosen, const problem& task)
      : stack_launcher<Traits>(std::move(chosen), task) {
    const rnn_calls<Traits>& calls = this->plan_->calls;
    this->opaque_output = Op::reserve;
    this->opaque_bytes = calls.reserve_bytes;
    this->workspace_bytes = calls.work_bytes;
    this->waits = op.has_lengths;
    this->note = this->plan_->note;
  }

  void run(const buffers& data) override {
    rnn_memory at = this->operands(data);
    at.work = data.workspace;
    at.reserve = data.out[Op::reserve];
    at.y = data.out[Op::y];
    at.h = data.out[Op::h];
    at.c = data.out[Op::c];
    this->plan_->calls.forward(at);
  }
};

template <class Traits>
class stack_step<op::stack_gradient, Traits> final : public stack_launcher<Traits> {
  using Op = op::stack_gradient;

 public:
  stack_step(const Op& op, std::shared_ptr<rnn_plan<Traits>> chosen, const problem& task)
      : stack_launcher<Traits>(std::move(chosen), task), shares_reserve_(op.uses->backward_passes > 1) {
    carver space;
    rnn_memory unused;
    lay_out(space, unused);
    this->workspace_bytes = space.used;
    this->waits = op.has_lengths;
  }

  void run(const buffers& data) override {
    const rnn_plan<Traits>& plan = *this->plan_;
    rnn_memory at = this->operands(data);
    at.reserve = data.in[Op::reserve];
    carver space(data.workspace);
    lay_out(space, at);
    if (shares_reserve_) this->copy(at.reserve, 0, data.in[Op::reserve], 0, plan.calls.reserve_bytes);
    at.y = data.in[Op::y];
    at.dy = data.in[Op::dy] != nullptr ? data.in[Op::dy] : this->cleared(at.dy, plan.y_bytes());
    at.dh = data.in[Op::dh];
    at.dc = data.in[Op::dc];
    at.dx = this->waits ? this->cleared(data.out[Op::dx], plan.x_bytes()) : data.out[Op::dx];
    at.dh0 = data.out[Op::dh0];
    at.dc0 = data.out[Op::dc0];
    void* const* const slopes = data.out + Op::first_weight;
    const bool trains = std::any_of(plan.pieces.begin(), plan.pieces.end(),
                                    [&](const auto& part) { return slopes[part.weight] != nullptr; });
    at.d_weights = trains ? this->cleared(at.d_weights, plan.calls.weight_bytes) : nullptr;
    plan.calls.backward(at);
    for (const auto& part : plan.pieces) {
      if (slopes[part.weight] != nullptr) this->copy(slopes[part.weight], part.from, at.d_weights, part.to, part.bytes);
    }
  }

 private:
  void lay_out(carver& space, rnn_memory& at) const {
    at.work = space.take(this->plan_->calls.work_bytes);
    at.d_weights = space.take(this->plan_->calls.weight_bytes);
    at.dy = space.take(this->plan_->y_bytes());
    if (shares_reserve_) at.reserve = space.take(this->plan_->calls.reserve_bytes);
  }

  bool shares_reserve_;  ///< with the pass of another loss, and cuDNN writes to it
};

/// With no samples only the gradients of the weights have elements, and those are zero.
class empty_stack final : public launcher {
 public:
  empty_stack(const problem& task, size_t element_size, size_t first_cleared) : device_(device_context::of(task)) {
    for (const geometry& layout : task.out) {
      bytes_.push_back(bytes_.size() < first_cleared ? 0 : static_cast<size_t>(layout.size()) * element_size);
    }
  }

  void run(const buffers& data) override {
    for (size_t output = 0; output < bytes_.size(); ++output) {
      if (data.out[output] != nullptr && bytes_[output] > 0) {
        check(cudaMemsetAsync(data.out[output], 0, bytes_[output], device_.stream()), "cudaMemsetAsync");
      }
    }
  }

 private:
  std::vector<size_t> bytes_;
  device_context& device_;
};

}  // namespace gpu

template <std::derived_from<op::stack_call> Op>
struct kernel<Op, backend::cudnn_t> {
  /// The persistent algorithms take only sequences whose steps are outermost.
  static void arrange(span<geometry> in, span<geometry> out) {
    arranged<row_major>::arrange(in, out);
    const auto step_major = [](geometry& layout) { layout = packed(layout.extents, axes_of(1, 0, 2)); };
    if constexpr (!std::is_same_v<Op, op::pack_stack>) step_major(in[Op::x]), step_major(out[0]);
    if constexpr (std::is_same_v<Op, op::stack_gradient>) step_major(in[Op::y]), step_major(in[Op::dy]);
  }

  template <class T, class Traits = cudnn::header_traits>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    if (task.in[0].size() == 0) {
      return new gpu::empty_stack(task, sizeof(T), std::is_same_v<Op, op::stack_gradient> ? 0 : task.out.size());
    }
    const cudnn::rnn_algorithm asked = task.options.rnn;
    if (task.in[0].extents[1] > Traits::most_rnn_steps &&
        (asked == cudnn::rnn_algorithm::automatic || asked == cudnn::rnn_algorithm::standard)) {
      return new gpu::stepwise::stack<Op, T>(op, task);
    }
    return new gpu::stack_step<Op, Traits>(
        op, gpu::rnn_planner<Traits>(op, cudnn::data_type_of<T>, cudnn::compute_type_of<T>, task).plan(), task);
  }
};

}  // namespace tenon::detail
