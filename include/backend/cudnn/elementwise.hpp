#pragma once

#include "../../dsl/ops/elementwise.hpp"
#include "../loop_nest.hpp"
#include "launch.hpp"

namespace tenon::detail {
namespace gpu {

/// A loop nest as a kernel's argument. Operand 0 is the target.
template <size_t Count>
struct strided_operands {
  explicit strided_operands(span<const geometry* const> layouts) : size(layouts[0]->size()) {
    axes steps[Count];
    const axes loops = loop_nest::build(layouts, steps);
    rank = loops.rank;
    for (int loop = 0; loop < rank; ++loop) {
      extents[loop] = loops[loop];
      for (size_t operand = 0; operand < Count; ++operand) strides[loop][operand] = steps[operand][loop];
    }
  }

  void* data[Count]{};
  int64_t size;
  int rank = 0;
  int64_t extents[max_rank]{};
  int64_t strides[max_rank][Count]{};
};

/// One element of each operand.
template <size_t Count>
struct element_source {
  template <class T>
  using lanes_of = T;

  template <size_t Index, class T>
  TENON_HOST_DEVICE T load() const {
    return static_cast<const T*>(data[Index + 1])[offsets[Index + 1]];
  }

  void* const* data;
  int64_t offsets[Count];
};

/// Does nothing if `skip` points to a flag that is set.
template <class Formula, size_t Count>
__global__ void map_elements(const __grid_constant__ strided_operands<Count> operands, const Formula formula,
                             const int* skip) {
  if (skip != nullptr && *skip != 0) return;
  for (int64_t element = grid_position(); element < operands.size; element += grid_size()) {
    element_source<Count> source{operands.data, {}};
    int64_t rest = element;
#pragma unroll 1
    for (int loop = 0; loop < operands.rank; ++loop) {
      const int64_t index = loop + 1 < operands.rank ? peel(rest, operands.extents[loop]) : rest;
#pragma unroll
      for (size_t operand = 0; operand < Count; ++operand) {
        source.offsets[operand] += index * operands.strides[loop][operand];
      }
    }
    static_cast<typename Formula::type*>(operands.data[0])[source.offsets[0]] = formula(source);
  }
}

template <class Formula, size_t Count>
class elementwise final : public launcher {
 public:
  elementwise(const Formula& formula, span<const geometry* const> layouts, device_context& device,
              const int* skip = nullptr)
      : formula_(formula), operands_(layouts), device_(device), skip_(skip) {}

  void run(const buffers& data) override {
    operands_.data[0] = data.out[0];
    std::copy_n(data.in, Count - 1, operands_.data + 1);
    launch(map_elements<Formula, Count>, {blocks_for(operands_.size)}, device_.stream(), operands_, formula_, skip_);
  }

 private:
  Formula formula_;
  strided_operands<Count> operands_;
  device_context& device_;
  const int* skip_;
};

}  // namespace gpu

template <class Formula>
struct kernel<op::elementwise<Formula>, backend::cudnn_t> : elementwise_arrangement {
  template <class... Operands>
  static launcher_ptr prepare(const op::elementwise<Formula>& op, const problem& task) {
    const geometry* layouts[1 + sizeof...(Operands)] = {task.out.data()};
    for (size_t input = 0; input < sizeof...(Operands); ++input) layouts[input + 1] = &task.in[input];
    return new gpu::elementwise<Formula, 1 + sizeof...(Operands)>(op.body, layouts, gpu::device_context::of(task));
  }

  /// Outside a program: one kernel, on the stream of the first view that names one, and complete on return.
  template <class... Regions>
  static void evaluate(const op::elementwise<Formula>& op, const region& target, const Regions&... in) {
    constexpr size_t count = 1 + sizeof...(in);
    const region* all[] = {&target, &in...};
    const geometry* layouts[] = {&target.layout, &in.layout...};
    gpu::strided_operands<count> operands(layouts);
    const gpu::device_scope scope(target.where.device);
    cudaStream_t stream = nullptr;
    for (size_t operand = 0; operand < count; ++operand) {
      operands.data[operand] = all[operand]->data;
      cudaStream_t own = all[operand]->where.stream;
      if (stream == nullptr) stream = own;
      if (own != nullptr && own != stream) gpu::check(cudaStreamSynchronize(own), "cudaStreamSynchronize");
    }
    gpu::launch(gpu::map_elements<Formula, count>, {gpu::blocks_for(operands.size)}, stream, operands, op.body,
                nullptr);
    gpu::check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }
};

}  // namespace tenon::detail
