#pragma once

#include "../../../dsl/graph/graph.hpp"
#include "../gemm/product_launcher.hpp"
#include "../tuning/choice.hpp"
#include "narrowing.hpp"

namespace tenon::detail::gpu {

/// From a [rows, depth] and b [columns, depth] in 8 bits, perhaps a bias, and the scales of a and b.
struct fp8_product {
  static constexpr op_traits traits{.name = "fp8_product"};

  static void infer(span<const geometry> /*in*/, span<geometry> /*out*/) {}

  [[nodiscard, TENON_COLD]] launcher_ptr prepare(const problem& task) const {
    const geometry& b = task.in[1];
    const product_layout layout{task.in[0], {axes_of(b.extents[1], b.extents[0]), axes_of(1, b.extents[1])}};
    const auto on = std::make_shared<const product_descriptors>(
        layout,
        task.elements[task.in.size()] == kind_of<float16> ? cudnn::data_type::float16 : cudnn::data_type::bfloat16,
        task.in.size() > 4, false, task, &operands);
    return choice(task, on->subject, {{[&] { return product_candidates(on, device_context::of(task)); }}}).make();
  }

  fp8_operands operands;
};

/// Under `.fp8`, a large 16-bit product takes 8-bit copies of its operands. The tensor cores want both along the depth,
/// so the backward pass needs transposes. One node makes both forms of a matrix, for all the products that read it.
class fp8_rewriting {
 public:
  explicit fp8_rewriting(detail::graph& subject) : graph_(subject) {}

  [[TENON_COLD]] void rewrite(node& current) {
    constexpr int64_t least_extent = 128;
    if (!current.is("linear, matmul") || current.outputs.size() > 1 || !current.outputs[0].element.is_short() ||
        current.fused.size() != (current.epilogue.adds ? 1U : 0U))
      return;
    const product_layout layout = product_layout::of(current.arranged, current.is("linear"));
    const geometry sides[] = {
        layout.a, {axes_of(layout.columns(), layout.depth()), axes_of(layout.b.strides[1], layout.b.strides[0])}};
    const auto is_gradient = [&](size_t input) { return current.inputs[input].base().source->from.backward; };
    bool fits = layout.batches == 1 && !(is_gradient(0) && is_gradient(1));
    for (const geometry& side : sides) {
      const int64_t pitch = greater(side.strides[0], side.strides[1]);
      fits &= lesser(side.strides[0], side.strides[1]) == 1 && pitch % 8 == 0 && pitch < 1 << 30;
      for (const int64_t extent : side.extents) fits &= extent >= least_extent && extent % 16 == 0 && extent < 1 << 30;
    }
    if (!fits) return;
    current.op = erased<void>(fp8_product{
        {is_gradient(0) ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3, is_gradient(1) ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3}});
    const size_t scales = current.inputs.size() - current.reused_count();
    for (const size_t input : {0U, 1U}) {
      current.inputs[input] = narrowed(current.inputs[input], sides[input], is_gradient(input));
      current.inputs.insert(scales + input, {current.inputs[input].source, 0});
    }
    current.arranged = {};
  }

 private:
  /// `side` is [rows or columns, depth].
  [[TENON_COLD]] edge narrowed(const edge& given, const geometry& side, bool is_gradient) {
    const bool is_turned = side.strides[1] != 1;
    const narrowing how{side.extents[is_turned ? 1 : 0], side.extents[is_turned ? 0 : 1],
                        side.strides[is_turned ? 1 : 0], is_gradient ? 5 : 4};
    const operation op = erased<void>(how);
    for (const node_ptr& each : known_) {
      const edge& read = each->inputs[0];
      if (read.base() == given.base() && read->offset == given->offset && each->op.equals(op))
        return {each, is_turned ? 2U : 1U};
    }
    const element_kind kinds[] = {kind_of<float>, kind_of<std::uint8_t>, kind_of<std::uint8_t>};
    const node_ptr made =
        known_.push_back(graph_.add(make_node(op, {given}, kinds), axes_of(1), given.base().source->from).source);
    made->outputs[1].layout = laid_out<row_major>(axes_of(how.rows, how.columns));
    made->outputs[2].layout = laid_out<row_major>(axes_of(how.columns, how.rows));
    return {made, is_turned ? 2U : 1U};
  }

  detail::graph& graph_;
  vector<node_ptr> known_;
};

[[TENON_COLD]] inline void multiply_in_fp8(detail::graph& subject, const planning& context) {
  if (!context.options.fp8) return;
  auto& device = static_cast<device_context&>(context.device);
  if (device.installed.capability < 89 || !can_generate(device))
    return device.remark("products stay in 16 bits: fp8 needs NVRTC, and compute capability 8.9 or more");
  fp8_rewriting rewriting(subject);
  subject.rewrite([&](node& current) { rewriting.rewrite(current); });
}

}  // namespace tenon::detail::gpu
