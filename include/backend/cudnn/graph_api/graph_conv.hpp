#pragma once

#include "../conv/conv_problem.hpp"
#include "graph_engines.hpp"

namespace tenon::detail::gpu::graph {

/// The ids of the tensors: first those in memory, then those that only pass between operations.
inline constexpr int64_t x_id = 1, w_id = 2, y_id = 3, bias_id = 4, scale_id = 5, side_id = 6, side_scale_id = 7,
                         product_id = 8;

/// Builds the operations of a problem: the convolution, and then its tail.
template <class Traits>
class conv_builder {
  using node = object<Traits>;

 public:
  explicit conv_builder(const conv_problem& task) : task_(task), subject_(to_string(task)) {}

  /// Nothing if cuDNN has no such graph.
  [[nodiscard]] std::optional<node> build(cudnnHandle_t library) const {
    const bool clamps = task_.epilogue.clamps();
    int64_t id = product_id;
    const auto next = [&](bool more) { return more ? between(id++) : tensor(y_id, task_.y); };
    node result = next(task_.has_epilogue());
    std::vector<node> operations{convolution(result)};
    const auto add = [&](const node& operand, bool more) {
      const node sum = next(more);
      operations.push_back(pointwise(pointwise_mode::add, std::exchange(result, sum), operand, sum));
    };
    // In the other order only engines that are compiled at run time would match.
    if (task_.term) add(tensor(side_id, task_.y), task_.bias || clamps);
    if (task_.bias) add(tensor(bias_id, task_.bias_layout()), clamps);
    if (clamps)
      operations.push_back(clamp(result, next(false), 0, task_.epilogue.clamp == activation::relu6 ? 6 : INFINITY));
    return whole(library, operations);
  }

  [[nodiscard]] std::optional<node> whole(cudnnHandle_t library, const std::vector<node>& operations) const {
    return whole_graph(library, operations, subject_);
  }

  [[nodiscard]] node tensor(int64_t id, const cudnn::tensor_descriptor& layout) const {
    return tensor_of<Traits>(id, layout.type, {layout.extents, layout.strides}, id >= product_id, subject_).finalize();
  }

  [[nodiscard]] node between(int64_t id) const {
    return tensor(id, {precision(), task_.y.format, task_.y.extents, task_.y.strides});
  }

  [[nodiscard]] node window() const {
    const cudnn::convolution_descriptor& conv = task_.conv;
    return node(kind::convolution, subject_)
        .set(attribute::conv_compute_type, type::data_type, conv.compute_type)
        .set(attribute::conv_mode, type::convolution_mode,
             conv.flip_kernel ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION)
        .set(attribute::conv_rank, type::int64, int64_t{conv.stride.rank})
        .set(attribute::conv_padding_before, conv.padding_before)
        .set(attribute::conv_padding_after, conv.padding_after)
        .set(attribute::conv_stride, conv.stride)
        .set(attribute::conv_dilation, conv.dilation)
        .finalize();
  }

  [[nodiscard]] node convolution(const node& y) const {
    struct names {
      kind operation;
      attribute alpha, beta, conv, w, x, y;
    };
    using a = attribute;
    constexpr names passes[] = {
        {kind::forward_operation, a::forward_alpha, a::forward_beta, a::forward_conv, a::forward_w, a::forward_x,
         a::forward_y},
        {kind::backward_data_operation, a::data_alpha, a::data_beta, a::data_conv, a::data_w, a::data_dx, a::data_dy},
        {kind::backward_filter_operation, a::filter_alpha, a::filter_beta, a::filter_conv, a::filter_dw, a::filter_x,
         a::filter_dy}};
    const names& own = passes[static_cast<int>(task_.pass)];
    node operation(own.operation, subject_);
    const auto scale = [&](attribute name, float factor) {
      task_.x.type == cudnn::data_type::float64 ? operation.set(name, type::float64, double{factor})
                                                : operation.set(name, type::float32, factor);
    };
    scale(own.alpha, 1);
    scale(own.beta, task_.epilogue.adds ? 1 : 0);
    const node w = tensor(w_id, describe_tensor(task_.w.type, task_.w.format, task_.w.extents));
    return operation.set(own.conv, window()).set(own.x, tensor(x_id, task_.x)).set(own.w, w).set(own.y, y).finalize();
  }

  [[nodiscard]] node pointwise(pointwise_mode mode, const node& x, const node& b, const node& y) const {
    return applied(function(mode), x, y).set(attribute::operation_b, b).finalize();
  }

  /// ReLU, unless it is given other bounds.
  [[nodiscard]] node clamp(const node& x, const node& y, double low = 0, double high = INFINITY) const {
    node relu = function(pointwise_mode::relu);
    relu.set(attribute::pointwise_nan, type::nan_propagation, CUDNN_PROPAGATE_NAN);
    if (low != 0) relu.set(attribute::pointwise_low, type::float64, low);
    if (high < INFINITY) relu.set(attribute::pointwise_high, type::float64, high);
    return applied(relu, x, y).finalize();
  }

 private:
  /// Of what follows the convolution.
  [[nodiscard]] cudnn::data_type precision() const {
    return task_.conv.compute_type == cudnn::data_type::int32 ? cudnn::data_type::float32 : task_.conv.compute_type;
  }

  [[nodiscard]] node function(pointwise_mode mode) const {
    return pointwise_function<Traits>(mode, precision(), subject_);
  }

  [[nodiscard]] node applied(node what, const node& x, const node& y) const {
    return node(kind::pointwise_operation, subject_)
        .set(attribute::operation_pointwise, what.finalize())
        .set(attribute::operation_x, x)
        .set(attribute::operation_y, y);
  }

  conv_problem task_;
  std::string subject_;
};

template <class Traits = cudnn::header_traits>
candidates conv_candidates(cudnnHandle_t library, const conv_problem& task, const program_options& options,
                           heuristics_mode mode, std::span<const int64_t> faulty_engines) {
  const auto find = [task](const buffers& data) {
    const auto [x, w, y] = task.roles(data);
    return operand_addresses{
        x, w, y, task.bias ? data.in[2] : nullptr, nullptr, task.term ? data.in[task.bias ? 3 : 2] : nullptr};
  };
  return engines_for<Traits>(
      library, conv_builder<Traits>(task).build(library),
      {to_string(task), task.has_epilogue() ? "fused " : "", task.x.type, find, nullptr, 0, faulty_engines}, options,
      mode);
}

}  // namespace tenon::detail::gpu::graph
