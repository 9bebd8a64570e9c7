#pragma once

#include "stream_weights.hpp"

// How a streamed product is shared among blocks and warps.
namespace tenon::detail::gpu {

/// Its buffers are those of `op::streamed_linear`.
template <class T, class W>
class streamed_product : public launcher {
  using op = op::streamed_linear;

 public:
  struct layer {
    int64_t outputs;
    bool is_wide = false;
  };

  [[TENON_COLD]] streamed_product(const op& how, int64_t count, span<const layer> layers, bool is_constant,
                                  device_context& device)
      : device_(device), layer_count_(layers.size()) {
    int64_t tiles = 0;
    for (size_t place = 0; place < op::most_layers; ++place) {
      const layer own = place < layers.size() ? layers[place] : layer{0};
      tiles = how.is_gated ? divide_up(layers[0].outputs, 8) : tiles + divide_up(own.outputs, 16);
      job_.layers[place] = {
          nullptr, nullptr, nullptr, own.is_wide, static_cast<int>(own.outputs), static_cast<int>(tiles)};
    }
    const int64_t depth = how.rows.depth;
    const bool has_columns = ShortFloat<T> && architecture_of(stream_weights<T, W>) >= first_with_tensor_cores;
    const int64_t packets = divide_up(depth, weight_packet<W>::size);
    const int64_t room = attribute_of(device.where.device, cudaDevAttrMaxSharedMemoryPerBlockOptin) - 1024;
    const auto bytes_for = [&](int64_t rows, int64_t warps, int64_t slots) {
      return 16 * warps * (rows * 8 + slots * weight_queue<T, W>::slot_words) + how.staged_bytes(rows, sizeof(T));
    };
    int64_t each = has_columns ? lesser(count, 8) : 1;
    while (each > 1 && bytes_for(each, 8, packets_ahead<W>) > room) each = divide_up(each, 2);
    const int64_t parts = divide_up(count, each);
    // Two smaller blocks on a multiprocessor fill each other's pauses.
    int64_t most_warps = tiles * parts > device.multiprocessors() ? streaming_warps / 2 : streaming_warps;
    while (most_warps > 1 && bytes_for(each, most_warps, packets_ahead<W>) > room) most_warps /= 2;
    const int64_t steps = greater(divide_up(packets, 4 * most_warps), 2);
    const int64_t warps = divide_up(packets, 4 * steps);
    const int64_t side_by_side = lesser((parts > 1 ? 2 * streaming_warps : streaming_warps) / warps,
                                        room / bytes_for(each, warps, packets_ahead<W>));
    const int64_t turns = divide_up(tiles, greater(device.multiprocessors() * greater(side_by_side, 1) / parts, 1));
    const int64_t slots = lesser(turns * steps, packets_ahead<W>);

    job_.input = {static_cast<int>(warps * warp_threads),
                  static_cast<int>(depth / widest_packet<T>),
                  static_cast<int>(each),
                  static_cast<int>(how.staged_pitch(sizeof(T)) / 16),
                  how.norm,
                  static_cast<float>(how.eps),
                  1 / static_cast<float>(depth)};
    job_.rows = how.rows;
    job_.activation = how.activation;
    job_.is_gated = how.is_gated;
    job_.is_constant = is_constant;
    job_.count = static_cast<int>(count);
    job_.each = static_cast<int>(each);
    job_.tiles = static_cast<int>(tiles);
    job_.packets = static_cast<int>(packets);
    job_.steps = static_cast<int>(steps);
    job_.slots = static_cast<int>(slots);
    shape_ = {divide_up(tiles, turns), static_cast<int>((warps + 1) * warp_threads),
              static_cast<size_t>(bytes_for(each, warps, slots)), static_cast<int>(parts)};
    check(
        cudaFuncSetAttribute(stream_weights<T, W>, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(room)),
        "cudaFuncSetAttribute");
    prefer_shared_memory(stream_weights<T, W>);
    if constexpr (!std::is_same_v<T, W>) note = text({"weights in ", bits_of(format_of<W>), " bits"});
  }

  void run(const buffers& data) override {
    job_.input.x = data.input<T>(op::x);
    job_.input.weight = data.input<float>(op::norm_weight);
    job_.input.bias = data.input<float>(op::norm_bias);
    job_.term = data.input<T>(op::term);
    for (size_t place = 0; place < layer_count_; ++place) {
      job_.layers[place].weights = data.input<std::byte>(op::weights + 2 * place);
      job_.layers[place].bias = data.input<T>(op::bias + 2 * place);
      job_.layers[place].y = job_.is_gated && place > 0 ? nullptr : data.out[place];
    }
    launch(stream_weights<T, W>, shape_, device_.stream(), job_);
  }

 private:
  device_context& device_;
  size_t layer_count_;
  streamed_job<T> job_{};
  launch_shape shape_{};
};

template <class T, class W>
[[TENON_COLD]] launcher_ptr plan_streamed(const op::streamed_linear& how, const problem& task) {
  vector<typename streamed_product<T, W>::layer> layers;
  bool is_constant = true;
  for (size_t input = how.weights; input < task.in.size(); input += 2) {
    const size_t output = task.in.size() + (how.is_gated ? 0 : layers.size());
    layers.push_back({task.in[input].extents[0], task.elements[output] == kind_of<float>});
    is_constant &= task.is_constant(input);
  }
  return new streamed_product<T, W>(how, task.in[how.x].size() / how.rows.depth, layers, is_constant,
                                    device_context::of(task));
}

}  // namespace tenon::detail::gpu
