#pragma once

#include <optional>

#include "candidate.hpp"
#include "conv_problem.hpp"
#include "graph_api.hpp"

namespace tenon::detail::gpu::graph {

/// The ids of the tensors: first those in memory, then those that only pass between operations.
inline constexpr int64_t x_id = 1, w_id = 2, y_id = 3, bias_id = 4, product_id = 5, biased_id = 6;

/// Builds the operations of a problem: the convolution, and then its bias and ReLU.
template <class Traits>
class conv_builder {
  using node = object<Traits>;

 public:
  explicit conv_builder(const conv_problem& task) : task_(task), subject_(to_string(task)) {}

  /// Nothing if cuDNN has no such graph.
  [[nodiscard]] std::optional<node> build(cudnnHandle_t library) const {
    const bool relu = task_.finish == epilogue::relu;
    node result = task_.has_tail() ? between(product_id) : tensor(y_id, task_.y);
    std::vector<node> operations{convolution(result)};
    const auto follow = [&](pointwise_mode mode, const node& next) {
      operations.push_back(pointwise(mode, result, next));
      result = next;
    };
    if (task_.bias) follow(pointwise_mode::add, relu ? between(biased_id) : tensor(y_id, task_.y));
    if (relu) follow(pointwise_mode::relu, tensor(y_id, task_.y));
    node whole(kind::operation_graph, subject_);
    whole.set(attribute::graph_handle, type::handle, library).set(attribute::graph_operations, operations);
    return whole.try_finalize() ? std::optional(whole) : std::nullopt;
  }

 private:
  /// All operands start on a multiple of this, in the arena and in a variable.
  static constexpr int64_t alignment = 16;

  [[nodiscard]] node tensor(int64_t id, const cudnn::tensor_descriptor& layout) const {
    return node(kind::tensor, subject_)
        .set(attribute::tensor_type, type::data_type, layout.type)
        .set(attribute::tensor_extents, layout.extents)
        .set(attribute::tensor_strides, layout.strides)
        .set(attribute::tensor_id, type::int64, id)
        .set(attribute::tensor_alignment, type::int64, alignment)
        .set(attribute::tensor_virtual, type::boolean, id >= product_id)
        .finalize();
  }

  [[nodiscard]] node between(int64_t id) const {
    return tensor(id, {task_.conv.compute_type, task_.y.format, task_.y.extents, task_.y.strides});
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
    scale(own.beta, task_.finish == epilogue::add ? 1 : 0);
    const node w = tensor(w_id, describe_tensor(task_.w.type, task_.w.format, task_.w.extents));
    return operation.set(own.conv, window()).set(own.x, tensor(x_id, task_.x)).set(own.w, w).set(own.y, y).finalize();
  }

  [[nodiscard]] node pointwise(pointwise_mode mode, const node& x, const node& y) const {
    node function(kind::pointwise, subject_);
    function.set(attribute::pointwise_mode, type::pointwise_mode, mode)
        .set(attribute::pointwise_precision, type::data_type, task_.conv.compute_type);
    if (mode == pointwise_mode::relu) {
      function.set(attribute::pointwise_nan, type::nan_propagation, CUDNN_PROPAGATE_NAN);
    }
    node operation(kind::pointwise_operation, subject_);
    operation.set(attribute::operation_pointwise, function.finalize())
        .set(attribute::operation_x, x)
        .set(attribute::operation_y, y);
    if (mode == pointwise_mode::add) operation.set(attribute::operation_b, tensor(bias_id, task_.bias_layout()));
    return operation.finalize();
  }

  conv_problem task_;
  std::string subject_;
};

/// A finalized plan. Its addresses are bound on the first run, and again only if they change.
template <class Traits>
class conv final : public launcher {
 public:
  conv(cudnnHandle_t library, const conv_problem& task, object<Traits> plan)
      : library_(library), task_(task), plan_(std::move(plan)) {
    workspace_bytes = static_cast<size_t>(plan_.template get<int64_t>(attribute::plan_workspace, type::int64).at(0));
  }

  void run(const buffers& data) override {
    const auto [x, w, y] = task_.roles(data);
    const std::array<void*, 5> addresses{x, w, y, task_.bias ? data.in[2] : nullptr, data.workspace};
    if (!pack_ || addresses != bound_) {
      const axes ids = task_.bias ? axes_of(x_id, w_id, y_id, bias_id) : axes_of(x_id, w_id, y_id);
      pack_ = object<Traits>(kind::variant_pack, to_string(task_))
                  .set(attribute::pack_ids, ids)
                  .template set_all<void*>(attribute::pack_pointers, type::pointer,
                                           {addresses.data(), static_cast<size_t>(ids.rank)})
                  .set(attribute::pack_workspace, type::pointer, data.workspace)
                  .finalize();
      bound_ = addresses;
    }
    plan_.execute(library_, *pack_);
  }

 private:
  cudnnHandle_t library_;
  conv_problem task_;
  object<Traits> plan_;
  std::optional<object<Traits>> pack_;
  std::array<void*, 5> bound_{};
};

/// Whether an engine computes what the options promise. The note STRICT_NAN_PROP is not asked for: only the slowest
/// engine has it, while the others' ReLU passes NaN on too, as the pointwise descriptor tells it to.
inline bool is_faithful(const std::vector<numerical_note>& notes, const conv_problem& task,
                        const program_options& options) {
  const auto noted = [&](numerical_note note) { return std::find(notes.begin(), notes.end(), note) != notes.end(); };
  const bool rounds = task.x.type == cudnn::data_type::float32 && noted(numerical_note::tensor_core);
  const bool inexact = noted(numerical_note::down_converts_inputs) ||
                       noted(numerical_note::reduced_precision_reduction) || noted(numerical_note::fft) ||
                       noted(numerical_note::winograd_tile_6) || noted(numerical_note::winograd_tile_13);
  return !inexact && (options.tf32 || !rounds) && !(options.deterministic && noted(numerical_note::nondeterministic));
}

template <class Traits>
std::string name_of(const object<Traits>& config, const object<Traits>& engine) {
  constexpr size_t most_knobs = 64;
  std::vector<std::pair<int, int64_t>> knobs;
  for (const object<Traits>& knob : config.get(attribute::config_knobs, kind::knob_choice, most_knobs)) {
    knobs.emplace_back(knob.template get<int>(attribute::knob_type, type::knob_type).at(0),
                       knob.template get<int64_t>(attribute::knob_value, type::int64).at(0));
  }
  std::sort(knobs.begin(), knobs.end());
  std::string name = text({"engine ", engine.template get<int64_t>(attribute::engine_index, type::int64).at(0)});
  for (const auto& [knob, setting] : knobs) name += text({" k", knob, "=", setting});
  return name;
}

/// The engines that cuDNN suggests. Those compiled at run time are left out: each takes up to seconds to plan.
template <class Traits = cudnn::header_traits>
candidates conv_candidates(cudnnHandle_t library, const conv_problem& task, const program_options& options,
                           heuristics_mode mode) {
  constexpr size_t most_notes = 32;
  const std::string subject = to_string(task);
  const std::optional<object<Traits>> operations = conv_builder<Traits>(task).build(library);
  if (!operations) return {};
  object<Traits> heuristics(kind::heuristics, subject);
  if (!heuristics.set(attribute::heuristics_graph, *operations)
           .set(attribute::heuristics_mode, type::heuristics_mode, mode)
           .try_finalize()) {
    return {};
  }

  candidates result;
  const size_t count = heuristics.count(attribute::heuristics_results);
  if (count == 0) return result;
  for (const object<Traits>& config : heuristics.get(attribute::heuristics_results, kind::engine_config, count)) {
    const object<Traits> engine = config.get(attribute::config_engine, kind::engine, 1).at(0);
    const auto habits =
        engine.template get<behaviour_note>(attribute::engine_behaviour_notes, type::behaviour_note, most_notes);
    if (std::find(habits.begin(), habits.end(), behaviour_note::runtime_compilation) != habits.end()) continue;
    if (!is_faithful(
            engine.template get<numerical_note>(attribute::engine_numerical_notes, type::numerical_note, most_notes),
            task, options)) {
      continue;
    }
    result.push_back({text({task.has_tail() ? "fused " : "", name_of(config, engine)}), [=]() -> launcher_ptr {
                        object<Traits> plan(kind::plan, subject);
                        plan.set(attribute::plan_handle, type::handle, library).set(attribute::plan_config, config);
                        // An engine may refuse with any status; the next one is then tried.
                        if (plan.finalize_quietly() != CUDNN_STATUS_SUCCESS) return nullptr;
                        return new conv<Traits>(library, task, plan);
                      }});
  }
  return result;
}

}  // namespace tenon::detail::gpu::graph
