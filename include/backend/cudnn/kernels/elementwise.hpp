#pragma once

#include "../../../dsl/ops/elementwise/elementwise.hpp"
#include "../../interface/loop_nest.hpp"
#include "../device/packets.hpp"
#include "../legacy/legacy_activation.hpp"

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

  /// Whether threads can take `lanes` elements of the innermost loop at once. `sizes` are those of the elements.
  [[nodiscard]] bool suits(int lanes, const int (&sizes)[Count]) const {
    bool fits = extents[0] % lanes == 0 && strides[0][0] == 1;
    for (size_t operand = 0; operand < Count; ++operand) {
      if (strides[0][operand] == 0) continue;
      fits &= strides[0][operand] == 1 &&
              reinterpret_cast<std::uintptr_t>(data[operand]) % static_cast<size_t>(lanes * sizes[operand]) == 0;
      for (int loop = 1; loop < rank; ++loop) fits &= strides[loop][operand] % lanes == 0;
    }
    return fits;
  }

  void* data[Count]{};
  int64_t size;
  int rank = 0;
  int64_t extents[max_rank]{};
  int64_t strides[max_rank][Count]{};
};

/// One lane of each operand's packet.
template <class Packets>
struct lane_source {
  template <class T>
  using lanes_of = computed<T>;

  template <size_t Index, class T>
  TENON_HOST_DEVICE computed<T> load() const {
    return item_at<Index>(packets).items[lane];
  }

  const Packets& packets;
  int lane;
};

template <int Lanes, class T>
__device__ packet<T, Lanes> load_packet(const T* from, int64_t stride) {
  return Lanes > 1 && stride != 0 ? *reinterpret_cast<const packet<T, Lanes>*>(from) : repeated<Lanes>(*from);
}

/// Computes one packet. `Operands` is a pack of their element types.
template <class Formula, int Lanes, class Operands>
struct mapping;

template <class Formula, int Lanes, size_t... Place, class... T>
struct mapping<Formula, Lanes, slots<std::index_sequence<Place...>, T...>> {
  using result = typename Formula::type;
  static constexpr size_t count = 1 + sizeof...(T);

  __device__ static void run(const strided_operands<count>& operands, const Formula& formula, int64_t rest) {
    int64_t offsets[count]{};
#pragma unroll 1
    for (int loop = 0; loop < operands.rank; ++loop) {
      const int64_t index = loop + 1 < operands.rank ? peel(rest, operands.extents[loop]) : rest;
#pragma unroll
      for (size_t operand = 0; operand < count; ++operand) offsets[operand] += index * operands.strides[loop][operand];
    }
    using packets = pack<packet<T, Lanes>...>;
    const packets in{{load_packet<Lanes>(static_cast<const T*>(operands.data[Place + 1]) + offsets[Place + 1],
                                         operands.strides[0][Place + 1])}...};
    packet<result, Lanes> out;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      out.items[lane] = static_cast<result>(formula(lane_source<packets>{in, lane}));
    }
    *reinterpret_cast<packet<result, Lanes>*>(static_cast<result*>(operands.data[0]) + offsets[0]) = out;
  }
};

/// Does nothing if `skip` points to a flag that is set.
template <class Formula, int Lanes, class... T>
__global__ void map_elements(const __grid_constant__ strided_operands<1 + sizeof...(T)> operands, const Formula formula,
                             const int* skip) {
  await_inputs();
  if (skip != nullptr && *skip != 0) return;
  for (int64_t element = grid_position() * Lanes; element < operands.size; element += grid_size() * Lanes) {
    mapping<Formula, Lanes, pack<T...>>::run(operands, formula, element);
  }
}

template <class Formula, class... T>
void launch_map(const strided_operands<1 + sizeof...(T)>& operands, const Formula& formula, cudaStream_t stream,
                const int* skip) {
  using result = typename Formula::type;
  constexpr int lanes = sizeof(result) == sizeof(double) ? 1 : sizeof(result) == 2 ? 8 : 4;
  const bool wide = operands.suits(lanes, {sizeof(result), sizeof(T)...});
  launch(wide ? map_elements<Formula, lanes, T...> : map_elements<Formula, 1, T...>,
         {blocks_for(operands.size / (wide ? lanes : 1))}, stream, operands, formula, skip);
}

template <class Formula, class... T>
class elementwise final : public launcher {
 public:
  elementwise(const Formula& formula, span<const geometry* const> layouts, device_context& device,
              const int* skip = nullptr)
      : formula_(formula), operands_(layouts), device_(device), skip_(skip) {}

  void run(const buffers& data) override {
    operands_.data[0] = data.out[0];
    std::copy_n(data.in, sizeof...(T), operands_.data + 1);
    launch_map<Formula, T...>(operands_, formula_, device_.stream(), skip_);
  }

 private:
  Formula formula_;
  strided_operands<1 + sizeof...(T)> operands_;
  device_context& device_;
  const int* skip_;
};

/// What a tape calls. Operand 0 is the target.
struct map_body {
  void (*launch)(const void* op, span<const geometry* const> layouts, void* const* data, cudaStream_t stream);
};

/// Outside a program: the stream of the first view that names one, once the others have done their work.
inline cudaStream_t stream_for(span<const region* const> operands) {
  cudaStream_t stream = nullptr;
  for (const region* each : operands) {
    cudaStream_t own = each->where.stream;
    if (stream == nullptr) stream = own;
    if (own != nullptr && own != stream) check(cudaStreamSynchronize(own), "cudaStreamSynchronize");
  }
  return stream;
}

template <class Formula, class... T>
void launch_over(span<const geometry* const> layouts, void* const* data, const Formula& formula, cudaStream_t stream) {
  strided_operands<1 + sizeof...(T)> operands(layouts);
  std::copy_n(data, layouts.size(), operands.data);
  launch_map<Formula, T...>(operands, formula, stream, nullptr);
}

}  // namespace gpu

template <class Functor, class T, class Operand, size_t... Place>
struct kernel<op::map<Functor, T, Operand, Place...>, backend::cudnn_t> {
  using applied = op::map<Functor, T, Operand, Place...>;

  template <class...>
  static const gpu::map_body* body() {
    static constexpr gpu::map_body table{&launch};
    return &table;
  }

  static launcher_ptr prepare(const applied& op, const problem& task) {
    if (launcher_ptr call = gpu::legacy_activation(op.call(), task)) return call;
    const geometry* layouts[] = {task.out.data(), &task.in[Place]...};
    return new gpu::elementwise<typename applied::call_type, std::conditional_t<true, Operand, decltype(Place)>...>(
        op.call(), layouts, gpu::device_context::of(task));
  }

 private:
  static void launch(const void* op, span<const geometry* const> layouts, void* const* data, cudaStream_t stream) {
    gpu::launch_over<typename applied::call_type, std::conditional_t<true, Operand, decltype(Place)>...>(
        layouts, data, static_cast<const applied*>(op)->call(), stream);
  }
};

template <class Formula>
struct kernel<op::elementwise<Formula>, backend::cudnn_t> {
  /// Outside a program: one kernel, which is complete on return.
  template <class... T, class... Regions>
  static void evaluate(const op::elementwise<Formula>& op, const region& target, const Regions&... in) {
    const region* all[] = {&target, &in...};
    const geometry* layouts[] = {&target.layout, &in.layout...};
    void* const data[] = {target.data, in.data...};
    const gpu::device_scope scope(target.where.device);
    cudaStream_t stream = gpu::stream_for(all);
    gpu::launch_over<Formula, T...>(layouts, data, op.body, stream);
    gpu::check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }
};

}  // namespace tenon::detail
